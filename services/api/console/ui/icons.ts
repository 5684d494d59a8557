// Line icons, on a grid of 16.

import { svg } from "./dom";

const PATHS = {
  berth: "M2 5v9h12V5M6 2h4v8H6z",
  sandboxes: "M8 1.5l6 3v7l-6 3-6-3v-7zM2 4.5l6 3 6-3M8 7.5v7",
  snapshots: "M1 8h4m6 0h4M11 8a3 3 0 1 1-6 0 3 3 0 0 1 6 0",
  templates: "M8 2l6.5 3.5L8 9 1.5 5.5zM1.5 10L8 13.5 14.5 10",
  secrets: "M3 7h10v7H3zM5 7V5a3 3 0 0 1 6 0v2",
  usage: "M3 14V9m5 5V2m5 12V6",
  hosts: "M2 2.5h12v4.5H2zM2 9h12v4.5H2zM4.5 4.75h.01M4.5 11.25h.01",
  directory: "M1.5 3h5l1.5 2h6.5v8h-13z",
  file: "M3.5 1.5h6l3 3v10h-9zM9.5 1.5v3h3",
  symlink: "M3 13V9a3 3 0 0 1 3-3h7m-3-3l3 3-3 3",
  other: "M3.5 3.5h9v9h-9z",
};

export type IconName = keyof typeof PATHS;

export function icon(name: IconName): SVGElement {
  return svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
