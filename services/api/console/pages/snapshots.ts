// Every snapshot, with those whose sandbox is gone.

import type { Snapshot } from "schemas";
import { askToDeleteSnapshot } from "../sandbox/actions";
import { askToCreateFrom } from "../sandbox/create";
import { badge, button, card, code, heading, row, sandboxLink, when } from "../ui/controls";
import type { Child } from "../ui/dom";
import { nameOf, size } from "../ui/format";
import { list } from "../ui/list";
import { empty } from "../ui/notice";

function actions(snapshot: Snapshot): HTMLElement {
  return row(
    button("New sandbox", () => askToCreateFrom(snapshot), "quiet"),
    button("Delete", () => askToDeleteSnapshot(snapshot), "quiet danger"),
  );
}

export function snapshotsPage(signal: AbortSignal): Child[] {
  const snapshots = list<Snapshot>(signal, {
    path: "/snapshots",
    keyOf: (snapshot) => snapshot.id,
    columns: [
      { title: "Snapshot", cell: nameOf, look: "wide strong" },
      { title: "State", cell: (snapshot) => badge(snapshot.state) },
      { title: "Sandbox", cell: (snapshot) => sandboxLink({ id: snapshot.sandbox_id }, "snapshots") },
      { title: "Type", cell: (snapshot) => snapshot.snapshot_type },
      { title: "Added", cell: (snapshot) => size(snapshot.size_bytes), look: "number" },
      { title: "Taken", cell: (snapshot) => when(snapshot.created_at) },
      { title: "", cell: actions },
    ],
    whenEmpty: () =>
      empty("No snapshots yet", "Open a sandbox and choose Snapshot, or run ", code("berth snapshot SANDBOX"), "."),
  });
  return [
    heading("Snapshots", "One that you take stays until you delete it, even without its sandbox."),
    card(snapshots.element),
  ];
}
