// Follows a sandbox's audit log. EventSource cannot send a key in a header, so this reads the stream itself.

import type { AuditPage, AuditRecord } from "schemas";
import { get, send } from "./client";

/** How far back the log is read. */
export const RECORDS_READ = 1000;
const RETRY_MS = 2000;

async function readStream(response: Response, take: (records: AuditRecord[]) => void): Promise<void> {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let part = await reader?.read(); part && !part.done; part = await reader?.read()) {
    const lines = (unfinished + part.value).split("\n");
    unfinished = lines.pop() ?? "";
    const events: AuditRecord[] = lines.filter((line) => line.startsWith("data:")).map((l) => JSON.parse(l.slice(5)));
    // The others are errors, after which the stream ends.
    take(events.filter((event) => event.seq));
  }
}

/** Gives the latest records and then each new one, oldest first, until the signal. It resumes after a failure. */
export async function followAudit(
  sandboxId: string,
  signal: AbortSignal,
  take: (records: AuditRecord[]) => void,
  fail: (error: unknown) => void,
): Promise<void> {
  const path = `/sandboxes/${sandboxId}/audit`;
  let last: number | undefined;
  while (!signal.aborted) {
    try {
      last ??= Math.max(0, (await get<AuditPage>(path, { limit: 1 })).seal.last_seq - RECORDS_READ);
      const headers = { "Accept": "text/event-stream", "Last-Event-ID": String(last) };
      const response = await send("GET", path, { headers, signal });
      take([]);
      await readStream(response, (records) => {
        last = records.at(-1)?.seq ?? last;
        take(records);
      });
    } catch (error) {
      fail(error);
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
