// The commands that a sandbox was given, and its changes of state.

import type { AuditRecord } from "schemas";
import { badge, card, cardHead, code } from "../ui/controls";
import { type Child, h } from "../ui/dom";
import { empty } from "../ui/notice";
import { auditTable } from "./log";

/** As a shell would take it, so that the bounds of each argument show. */
function quoted(argument: string): string {
  return /^[\w@%+=:,./-]+$/.test(argument) ? argument : `'${argument.replaceAll("'", "'\\''")}'`;
}

function whatCell({ command, action, error, truncated, user }: AuditRecord): HTMLElement {
  if (command) {
    const line = code(command.map(quoted).join(" ") + (truncated ? " …" : ""));
    return h("div", "named", line, user && h("small", "", `as ${user}`));
  }
  return h("div", "named", h("strong", "", action), error && h("small", "", error));
}

export function activityTab(id: string, signal: AbortSignal): Child[] {
  const log = auditTable(id, signal, {
    shows: ({ kind }) => kind === "exec" || kind === "lifecycle",
    columns: [
      { title: "What", cell: whatCell, look: "widest" },
      { title: "State", cell: (record) => record.state && badge(record.state) },
    ],
    whenEmpty: empty("Nothing lately", "Run ", code("berth audit"), " for the whole log."),
  });
  return [card(cardHead("Commands and changes of state"), log.element)];
}
