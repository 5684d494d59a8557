// Tables of things.

import { type Child, h } from "./dom";
import { redraw } from "./redraw";

export interface Column<Item> {
  /** "" for a column of buttons. */
  title: string;
  cell: (item: Item) => Child;
  look?: string;
}

export interface Table<Item> {
  element: HTMLElement;
  draw: (items: Item[], whenEmpty: HTMLElement) => void;
}

export function table<Item>(columns: Column<Item>[], keyOf: (item: Item) => string): Table<Item> {
  const lookOf = (column: Column<Item>) => column.title ? column.look ?? "" : "actions";
  const titles = columns.map((column) => h("th", lookOf(column), column.title || h("span", "unseen", "Actions")));
  const body = h("tbody", "");
  const grid = h("table", { hidden: true }, h("thead", "", h("tr", "", ...titles)), body);
  const note = h("div", "");

  function rowOf(item: Item): HTMLElement {
    return h("tr", { "data-key": keyOf(item) }, ...columns.map((column) => h("td", lookOf(column), column.cell(item))));
  }

  return {
    element: h("div", "table", grid, note),
    draw(items, whenEmpty) {
      grid.hidden = items.length === 0;
      redraw(body, items.map(rowOf));
      redraw(note, grid.hidden ? [whenEmpty] : []);
    },
  };
}
