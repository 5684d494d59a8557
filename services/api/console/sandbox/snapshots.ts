// The tab with the tree, and what can be done with the snapshot that is chosen in it.

import type { Snapshot } from "schemas";
import { button, card, cardHead, row } from "../ui/controls";
import { type Child, fill, h } from "../ui/dom";
import { age, nameOf, size } from "../ui/format";
import { live } from "../ui/live";
import { redraw } from "../ui/redraw";
import { askToDeleteSnapshot, askToRollBack } from "./actions";
import { changesCard } from "./changes";
import { askToCreateFrom } from "./create";
import { type Family, familyOf, type Member, MEMBERS_MAX, SNAPSHOTS_MAX } from "./family";
import { lanesOf } from "./lanes";
import { treeParts } from "./tree";

const PERIOD_MS = 5000;

function legend(): Child[] {
  return [h("span", "key full", "Memory and disk"), h("span", "key disk", "Disk only")];
}

function chosenBar(snapshot: Snapshot, { id, sandbox }: Member, showDiff: () => void): HTMLElement {
  const kind = snapshot.snapshot_type === "full" ? "Memory and disk" : "Disk";
  const facts = `${kind} of ${nameOf(sandbox ?? { id })} · ${age(snapshot.created_at)} · added ${
    size(snapshot.size_bytes)
  }`;
  return h(
    "footer",
    { class: "chosen", "data-key": snapshot.id },
    h("div", "named", h("strong", "", nameOf(snapshot)), h("small", "", snapshot.failure_reason ?? facts)),
    row(
      sandbox && button("Roll back", () => askToRollBack(sandbox, snapshot)),
      button("Fork from here", () => askToCreateFrom(snapshot)),
      button("Diff", showDiff),
      button("Delete snapshot", () => askToDeleteSnapshot(snapshot), "danger"),
    ),
  );
}

export function snapshotsTab(id: string, signal: AbortSignal): Child[] {
  const tree = h("div", { class: "tree", role: "group", "aria-label": "Snapshot and fork tree" });
  const bar = h("div", "");
  const diff = h("div", "");
  const cut = h(
    "p",
    { class: "hint", hidden: true },
    `Only ${MEMBERS_MAX} sandboxes are drawn, each with its latest ${SNAPSHOTS_MAX} snapshots.`,
  );
  let chosenId: string | undefined;
  // A button outlives the drawing that made it.
  let latest: Family;

  function draw(family: Family): void {
    latest = family;
    const viewed = family.members.find((member) => member.id === id);
    const all = family.members.flatMap((member) => member.snapshots);
    const chosen = all.find((snapshot) => snapshot.id === chosenId) ?? viewed?.snapshots.at(-1) ?? all.at(-1);
    const owner = family.members.find((member) => member.id === chosen?.sandbox_id);

    function choose(snapshot: Snapshot): void {
      chosenId = snapshot.id;
      fill(diff);
      draw(latest);
    }
    function showDiff(snapshot: Snapshot): void {
      fill(diff, changesCard(viewed?.sandbox ?? { id }, snapshot));
      diff.scrollIntoView({ block: "nearest" });
    }
    redraw(tree, treeParts(lanesOf(family.root), { sandboxId: id, snapshotId: chosen?.id, choose }));
    redraw(bar, [
      chosen && owner ? chosenBar(chosen, owner, () => showDiff(chosen)) : h(
        "footer",
        "chosen hint",
        "No snapshots yet. Take one, and you can roll back to it, fork from it, or see what has changed since.",
      ),
    ]);
    cut.hidden = !family.isCut;
  }

  const { status } = live(signal, PERIOD_MS, () => familyOf(id), draw);
  return [card(cardHead("Tree", ...legend()), status, tree, bar), cut, diff];
}
