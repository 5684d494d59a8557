// One of the API's lists, kept up to date. Only the page in view is ever fetched or drawn.

import { get, type Page, type Query } from "../api/client";
import { button, row } from "./controls";
import { fill, h } from "./dom";
import { live } from "./live";
import { type Column, table } from "./table";

const PAGE_ITEMS = 50;
const PERIOD_MS = 2000;

interface Listing<Item> {
  path: string;
  filters?: () => Query;
  keyOf: (item: Item) => string;
  columns: Column<Item>[];
  whenEmpty: () => HTMLElement;
}

/** `restart` goes back to the first page, for when the filters have changed. */
export function list<Item>(signal: AbortSignal, listing: Listing<Item>) {
  const items = table(listing.columns, listing.keyOf);
  const place = h("span", "");
  const previous = button("Previous", () => turnTo(cursors.slice(0, -1)));
  const next = button("Next", () => nextCursor && turnTo([...cursors, nextCursor]));
  const pager = h("nav", { class: "pager", "aria-label": "Pages", hidden: true }, place, row(previous, next));
  let cursors: string[] = [];
  let nextCursor: string | null = null;

  const load = () =>
    get<Page<Item>>(listing.path, { ...listing.filters?.(), limit: PAGE_ITEMS, cursor: cursors.at(-1) });
  const { status, refresh } = live(signal, PERIOD_MS, load, (page) => {
    if (page.data.length === 0 && cursors.length > 0) {
      turnTo(cursors.slice(0, -1));
      return;
    }
    const before = cursors.length * PAGE_ITEMS;
    nextCursor = page.next_cursor;
    previous.disabled = cursors.length === 0;
    next.disabled = !nextCursor;
    pager.hidden = previous.disabled && next.disabled;
    fill(place, `${before + 1}–${before + page.data.length}`);
    items.draw(page.data, listing.whenEmpty());
  });

  function turnTo(wanted: string[]): Promise<void> {
    cursors = wanted;
    nextCursor = null;
    scrollTo(0, 0);
    return refresh();
  }

  return { element: h("div", "", status, items.element, pager), restart: () => turnTo([]) };
}
