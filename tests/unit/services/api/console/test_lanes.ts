import assert from "node:assert/strict";
import { lanesOf } from "../../../../../services/api/console/sandbox/lanes.ts";

function member(id: string, sandbox: object | null, children: object[] = [], snapshots: object[] = []) {
  return { id, sandbox, children, snapshots };
}

Deno.test("each lane starts where it branched off, and the latest branch lies nearest", () => {
  const fork = (id: string, created_at: string, ...children: object[]) =>
    member(id, { parent_id: "p", created_at }, children);
  const copy = member("copy", { snapshot_id: "kept", created_at: "9" });
  const children = [fork("twin", "2"), copy, fork("late", "4"), fork("first", "1", fork("grandchild", "5"))];
  const lanes = lanesOf(member("deleted", null, children, [{ id: "kept", created_at: "3" }]));
  assert.deepEqual(lanes.map(({ member, source, end }) => [member.id, source?.row, source?.column, end.column]), [
    ["deleted", undefined, undefined, 3],
    ["late", 0, 2, 3],
    ["copy", 0, 1, 2],
    ["first", 0, 0, 2],
    ["grandchild", 3, 1, 2],
    ["twin", 0, 0, 1],
  ]);
});
