// The list of sandboxes.

import type { Sandbox } from "schemas";
import { askToCreate } from "../sandbox/create";
import { badge, button, card, code, heading, sandboxLink, when } from "../ui/controls";
import { select } from "../ui/dialog";
import { type Child, h } from "../ui/dom";
import { machine, shortId } from "../ui/format";
import { list } from "../ui/list";
import { empty } from "../ui/notice";

const STATES = {
  "": "Any state",
  running: "Running",
  paused: "Paused",
  suspended: "Suspended",
  stopped: "Stopped",
  failed: "Failed",
};
const TYPING_PAUSE_MS = 150;

function nameCell(sandbox: Sandbox): HTMLElement {
  const detail = sandbox.parent_id ? `fork of ${shortId(sandbox.parent_id)}` : sandbox.name && shortId(sandbox.id);
  return h("div", "named", sandboxLink(sandbox), detail && h("small", "mono", detail));
}

export function sandboxesPage(signal: AbortSignal): Child[] {
  const search = h("input", {
    type: "search",
    placeholder: "Search by name or ID",
    "aria-label": "Search",
    "aria-keyshortcuts": "/",
  });
  const state = select({ "aria-label": "State" }, STATES);
  const sandboxes = list<Sandbox>(signal, {
    path: "/sandboxes",
    filters: () => ({ search: search.value.trim(), state: state.value }),
    keyOf: (sandbox) => sandbox.id,
    columns: [
      { title: "Sandbox", cell: nameCell, look: "wide" },
      { title: "State", cell: (sandbox) => badge(sandbox.state) },
      { title: "Template", cell: (sandbox) => sandbox.template },
      { title: "Size", cell: (sandbox) => machine(sandbox.allocated) },
      { title: "Host", cell: (sandbox) => sandbox.host },
      { title: "Created", cell: (sandbox) => when(sandbox.created_at) },
    ],
    whenEmpty: () =>
      search.value || state.value
        ? empty("No sandbox matches", "Shorten the search, or choose another state.")
        : empty("No sandboxes yet", "Make one with New sandbox, or run ", code("berth create"), "."),
  });

  let pause = 0;
  state.onchange = sandboxes.restart;
  search.oninput = () => {
    clearTimeout(pause);
    pause = setTimeout(sandboxes.restart, TYPING_PAUSE_MS);
  };
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    search.focus();
  }, { signal });

  return [
    heading("Sandboxes", "Each is a microVM of its own.", button("New sandbox", () => askToCreate(), "primary")),
    card(h("header", "filters", search, state), sandboxes.element),
  ];
}
