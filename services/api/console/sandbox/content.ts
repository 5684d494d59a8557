// The start of a file, as text.

import { ApiError, type Query, send } from "../api/client";
import { h, visible } from "../ui/dom";

export const CONTENT_MAX_BYTES = 256 * 1024;

/** Null if it is not UTF-8 text. */
export async function readText(route: string, query: Query): Promise<string | null> {
  try {
    const response = await send("GET", route, { query, headers: { Range: `bytes=0-${CONTENT_MAX_BYTES - 1}` } });
    const bytes = new Uint8Array(await response.arrayBuffer());
    return bytes.includes(0) ? null : decode(bytes);
  } catch (error) {
    // An empty file has no range.
    if (error instanceof ApiError && error.status === 416) return "";
    throw error;
  }
}

function decode(bytes: Uint8Array): string | null {
  try {
    // The range may end in the middle of a character.
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes, { stream: bytes.length === CONTENT_MAX_BYTES });
  } catch {
    return null;
  }
}

export function sourceText(text: string): Text {
  return new Text(visible(text.replaceAll("\r\n", "\n"), "\n\t"));
}

export function sourceBlock(...lines: Node[]): HTMLElement {
  const block = h("pre", { class: "source", tabindex: 0 });
  for (const line of lines) block.append(line);
  return block;
}
