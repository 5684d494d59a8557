// Finds a sandbox's relatives: all that came from its oldest ancestor, by a fork or through a snapshot.

import type { Sandbox, Snapshot } from "schemas";
import { find, get, type Page } from "../api/client";

export const MEMBERS_MAX = 30;
export const SNAPSHOTS_MAX = 20;

export interface Member {
  id: string;
  /** Null once it has been deleted. */
  sandbox: Sandbox | null;
  /** Oldest first. */
  snapshots: Snapshot[];
  children: Member[];
}

export interface Family {
  root: Member;
  members: Member[];
  /** There are more sandboxes or snapshots than these. */
  isCut: boolean;
}

/** The sandbox and then its ancestors, up to one that is gone. Each has the snapshot, if any, that leads to the last. */
async function lineageOf(id: string): Promise<Member[]> {
  const lineage: Member[] = [];
  let snapshot: Snapshot | null = null;
  for (let next: string | undefined = id; next && lineage.length < MEMBERS_MAX;) {
    const sandbox: Sandbox | null = await find<Sandbox>(`/sandboxes/${next}`);
    lineage.push({ id: next, sandbox, snapshots: snapshot ? [snapshot] : [], children: lineage.slice(-1) });
    snapshot = !sandbox?.parent_id && sandbox?.snapshot_id
      ? await find<Snapshot>(`/snapshots/${sandbox.snapshot_id}`)
      : null;
    next = sandbox?.parent_id ?? snapshot?.sandbox_id;
  }
  return lineage;
}

async function addSnapshots(family: Family, member: Member): Promise<void> {
  const page = await get<Page<Snapshot>>(`/sandboxes/${member.id}/snapshots`, { limit: SNAPSHOTS_MAX });
  const older = member.snapshots.filter(({ id }) => !page.data.some((snapshot) => snapshot.id === id));
  member.snapshots = [...older, ...page.data.reverse()];
  family.isCut ||= page.next_cursor !== null;
}

function originsOf(member: Member): string[] {
  return [member.id, ...member.snapshots.map(({ id }) => id)];
}

/** Returns those that are new. */
async function addChildren(family: Family, parents: Member[]): Promise<Member[]> {
  const page = await get<Page<Sandbox>>("/sandboxes", {
    origin: parents.flatMap(originsOf).join(),
    limit: MEMBERS_MAX,
  });
  const strangers = page.data.filter(({ id }) => !family.members.some((member) => member.id === id));
  const added = strangers.slice(0, MEMBERS_MAX - family.members.length).map((sandbox) => {
    const child: Member = { id: sandbox.id, sandbox, snapshots: [], children: [] };
    parents.find((parent) => originsOf(parent).includes(sandbox.parent_id ?? sandbox.snapshot_id ?? ""))?.children.push(
      child,
    );
    return child;
  });
  family.members.push(...added);
  family.isCut ||= page.next_cursor !== null || added.length < strangers.length;
  return added;
}

/** So many parents' IDs, with their snapshots', fit in the address of one request. */
const PARENTS_AT_ONCE = 8;

export async function familyOf(id: string): Promise<Family> {
  const lineage = await lineageOf(id);
  const family: Family = { root: lineage.at(-1) as Member, members: [...lineage], isCut: false };
  for (const waiting = lineage; waiting.length > 0;) {
    const parents = waiting.splice(0, PARENTS_AT_ONCE);
    await Promise.all(parents.map((parent) => addSnapshots(family, parent)));
    waiting.push(...await addChildren(family, parents));
  }
  return family;
}
