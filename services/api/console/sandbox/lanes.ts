// Lays a family out on a grid. Each sandbox has a lane, along which time runs: its snapshots and forks, and then itself.

import type { Snapshot } from "schemas";
import type { Member } from "./family";

export interface Place {
  column: number;
  row: number;
}

/** A snapshot, or else a moment at which the sandbox was forked. */
export interface Stop extends Place {
  snapshot?: Snapshot;
}

export interface Lane {
  member: Member;
  /** The stop in another lane at which this one starts. */
  source?: Place;
  stops: Stop[];
  end: Place;
}

interface Moment {
  time: string;
  snapshot?: Snapshot;
  children: Member[];
}

/** Forks with no snapshot between them share one. */
function momentsOf({ snapshots, children }: Member): Moment[] {
  const copiesOf = (snapshot: Snapshot) =>
    children.filter(({ sandbox }) => !sandbox?.parent_id && sandbox?.snapshot_id === snapshot.id);
  const all: Moment[] = [
    ...snapshots.map((snapshot) => ({ time: snapshot.created_at, snapshot, children: copiesOf(snapshot) })),
    ...children.flatMap((child) =>
      child.sandbox?.parent_id ? { time: child.sandbox.created_at, children: [child] } : []
    ),
  ];
  const moments: Moment[] = [];
  for (const moment of all.sort((one, other) => one.time.localeCompare(other.time))) {
    const last = moments.at(-1);
    if (last && !last.snapshot && !moment.snapshot) last.children.push(...moment.children);
    else moments.push(moment);
  }
  return moments;
}

function byAge(one: Member, other: Member): number {
  return `${one.sandbox?.created_at}${one.id}`.localeCompare(`${other.sandbox?.created_at}${other.id}`);
}

export function lanesOf(root: Member): Lane[] {
  const lanes: Lane[] = [];
  function add(member: Member, source?: Place): void {
    const row = lanes.length;
    const first = source ? source.column + 1 : 0;
    const stops = momentsOf(member).map((moment, index) => ({ ...moment, column: first + index, row }));
    lanes.push({ member, source, stops, end: { column: first + stops.length, row } });
    // What branched off last lies nearest, so that no lines cross.
    for (const stop of [...stops].reverse()) for (const child of stop.children.sort(byAge)) add(child, stop);
  }
  add(root);
  return lanes;
}
