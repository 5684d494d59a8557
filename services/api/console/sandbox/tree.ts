// The picture of a family: lines in SVG, and over them a button for each snapshot and a link for each sandbox.

import type { Snapshot } from "schemas";
import { badge, sandboxUrl } from "../ui/controls";
import { h, svg } from "../ui/dom";
import { clock, nameOf } from "../ui/format";
import type { Lane, Place } from "./lanes";

const COLUMN_PX = 124;
const ROW_PX = 68;
const LEFT_PX = 84;
const TOP_PX = 56;
const BEND_PX = 18;
/** How far the first lane reaches back, and a sandbox's box reaches on. */
const LEAD_PX = 56;
const BOX_PX = 230;
const COLOURS = 5;

interface Choices {
  sandboxId: string;
  snapshotId?: string;
  choose: (snapshot: Snapshot) => void;
}

const xOf = ({ column }: Place) => LEFT_PX + column * COLUMN_PX;
const yOf = ({ row }: Place) => TOP_PX + row * ROW_PX;
const colourOf = ({ end }: Lane) => `lane-${end.row % COLOURS}`;

function at(place: Place, element: HTMLElement): HTMLElement {
  element.style.left = `${xOf(place)}px`;
  element.style.top = `${yOf(place)}px`;
  return element;
}

function lineOf(lane: Lane): SVGElement {
  const { source, end } = lane;
  const bend = `V${yOf(end) - BEND_PX}q0 ${BEND_PX} ${BEND_PX} ${BEND_PX}`;
  const start = source ? `M${xOf(source)} ${yOf(source)}${bend}` : `M${LEFT_PX - LEAD_PX} ${yOf(end)}`;
  return svg("path", { class: colourOf(lane), d: `${start}H${xOf(end)}` });
}

function snapshotMark(lane: Lane, snapshot: Snapshot, { snapshotId, choose }: Choices): HTMLElement {
  const mark = h("button", {
    type: "button",
    class: `stop ${snapshot.snapshot_type} ${colourOf(lane)}`,
    title: `${nameOf(snapshot)}, ${clock(snapshot.created_at)}`,
    "aria-pressed": String(snapshot.id === snapshotId),
    "data-key": snapshot.id,
  }, h("span", "", nameOf(snapshot)));
  mark.onclick = () => choose(snapshot);
  return mark;
}

function sandboxBox(lane: Lane, { sandboxId }: Choices): HTMLElement {
  const { id, sandbox } = lane.member;
  const attributes = {
    href: sandboxUrl(id, "snapshots"),
    class: `box ${colourOf(lane)}`,
    "aria-current": String(id === sandboxId),
    "data-key": id,
  };
  return h(
    "a",
    attributes,
    h("span", sandbox?.name ? "" : "mono", nameOf(sandbox ?? { id })),
    badge(sandbox?.state ?? "deleted"),
  );
}

/** The children of an element of the class `tree`. */
export function treeParts(lanes: Lane[], choices: Choices): Element[] {
  const width = Math.max(...lanes.map(({ end }) => xOf(end))) + BOX_PX;
  const height = TOP_PX + (lanes.length - 0.35) * ROW_PX;
  const marks = lanes.flatMap((lane) => [
    ...lane.stops.map((stop) =>
      at(
        stop,
        stop.snapshot
          ? snapshotMark(lane, stop.snapshot, choices)
          : h("span", `stop fork ${colourOf(lane)}`, h("span", "", "fork")),
      )
    ),
    at(lane.end, sandboxBox(lane, choices)),
  ]);
  return [svg("svg", { width, height, "aria-hidden": "true" }, ...lanes.map(lineOf).reverse()), ...marks];
}
