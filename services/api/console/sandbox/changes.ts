// The files that differ between a snapshot and a sandbox as it is now.

import type { Change, Snapshot } from "schemas";
import { get, type Page } from "../api/client";
import { badge, button, card, cardHead } from "../ui/controls";
import { type Child, fill, h } from "../ui/dom";
import { nameOf, size } from "../ui/format";
import { later } from "../ui/live";
import { empty } from "../ui/notice";
import { table } from "../ui/table";
import { CONTENT_MAX_BYTES, readText, sourceBlock, sourceText } from "./content";
import { compareLines } from "./line_diff";

const PAGE_ITEMS = 200;
const LOOKS = { "+": "added", "-": "removed", " ": "", "⋯": "gap" };

async function linesChanged(base: string, snapshot: Snapshot, { path, change }: Change): Promise<Child[]> {
  const [before, after] = await Promise.all([
    change === "added" ? "" : readText(`${base}/snapshot-files/content`, { snapshot: snapshot.id, path }),
    change === "removed" ? "" : readText(`${base}/files/content`, { path }),
  ]);
  if (before === null || after === null) return [empty("This is not text", "Download it from the Files tab.")];
  const lines = compareLines(before, after);
  if (lines.length === 0) {
    return [
      empty("No line differs", `Only the first ${size(CONTENT_MAX_BYTES)} are compared, and no modes or owners.`),
    ];
  }
  return [sourceBlock(...lines.map(({ sign, text }) => h("div", LOOKS[sign], sourceText(`${sign} ${text}`))))];
}

export function changesCard(sandbox: { id: string; name?: string | null }, snapshot: Snapshot): HTMLElement {
  const base = `/sandboxes/${sandbox.id}`;
  const detail = h("div", "");

  function pathCell(change: Change): Child {
    if (change.file_type !== "file") return change.path + (change.file_type === "directory" ? "/" : "");
    return button(change.path, () => {
      fill(detail, card(cardHead(change.path), later(() => linesChanged(base, snapshot, change), "Reading the file…")));
      detail.scrollIntoView({ block: "nearest" });
    }, "link");
  }

  const listing = table<Change>([
    { title: "Change", cell: (change) => badge(change.change) },
    { title: "Path", cell: pathCell, look: "widest mono" },
    { title: "Size", cell: (change) => change.file_type === "file" && size(change.size_bytes), look: "number" },
  ], (change) => change.path);
  const more = h("footer", "pager", button("Show more", load));
  const changes: Change[] = [];
  let cursor: string | null = null;

  async function load(): Promise<Child[]> {
    const page: Page<Change> = await get(`${base}/diff`, { from: snapshot.id, limit: PAGE_ITEMS, cursor });
    changes.push(...page.data);
    cursor = page.next_cursor;
    more.hidden = !cursor;
    listing.draw(changes, empty("No file has changed", "Only the disk is compared, and time stamps do not count."));
    return [h("div", "scroller", listing.element), more];
  }

  const title = `From ${nameOf(snapshot)} to ${nameOf(sandbox)} now`;
  return h("div", "", card(cardHead(title), later(load, "Comparing the two disks…")), detail);
}
