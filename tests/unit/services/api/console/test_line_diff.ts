import assert from "node:assert/strict";
import { compareLines } from "../../../../../services/api/console/sandbox/line_diff.ts";

/** Each character is a line. */
function compare(before: string, after: string): string[] {
  return compareLines([...before].join("\n"), [...after].join("\n")).map(({ sign, text }) => sign + text);
}

function textsUpTo(length: number): string[] {
  return length === 0 ? [""] : ["", ...textsUpTo(length - 1).flatMap((rest) => [..."abc"].map((one) => one + rest))];
}

Deno.test("every diff of short texts leads from the one to the other", () => {
  for (const before of textsUpTo(3)) {
    for (const after of textsUpTo(3)) {
      const lines = compare(before, after);
      const without = (sign: string) => lines.filter((line) => line[0] !== sign).map((line) => line[1]).join("");
      assert.deepEqual([without("+"), without("-")], before === after ? ["", ""] : [before, after]);
    }
  }
});

Deno.test("what is the same is kept, and left out where it is far from a change", () => {
  assert.deepEqual(compare("xabcy", "abzc"), ["-x", " a", " b", "+z", " c", "-y"]);
  assert.deepEqual(compare("x1234567y", "1234567"), ["-x", " 1", " 2", " 3", "⋯", " 5", " 6", " 7", "-y"]);
});

Deno.test("texts too long to align are shown as replaced", () => {
  assert.equal(compare("a".repeat(100_000), "b".repeat(100_000)).length, 200_000);
});
