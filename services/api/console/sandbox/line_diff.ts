// Compares two texts, line by line.

export interface Line {
  /** The last stands for lines that are the same, and far from any change. */
  sign: "+" | "-" | " " | "⋯";
  text: string;
}

const CONTEXT_LINES = 3;
/** Beyond this many pairs of lines, all between the first change and the last counts as replaced. */
const PAIRS_MAX = 4_000_000;

function linesOf(text: string): string[] {
  return text ? text.replace(/\n$/, "").split("\n") : [];
}

function signed(sign: Line["sign"], texts: string[]): Line[] {
  return texts.map((text) => ({ sign, text }));
}

/** By the longest common subsequence. */
function align(before: string[], after: string[]): Line[] {
  if (before.length * after.length > PAIRS_MAX) return [...signed("-", before), ...signed("+", after)];
  const width = after.length + 1;
  const lengths = new Uint16Array((before.length + 1) * width);
  const common = (i: number, j: number) => lengths[i * width + j] ?? 0;
  for (let i = before.length - 1; i >= 0; i--) {
    for (let j = after.length - 1; j >= 0; j--) {
      lengths[i * width + j] = before[i] === after[j]
        ? common(i + 1, j + 1) + 1
        : Math.max(common(i + 1, j), common(i, j + 1));
    }
  }

  const lines: Line[] = [];
  for (let i = 0, j = 0; i < before.length || j < after.length;) {
    const removes = j === after.length || (i < before.length && common(i + 1, j) >= common(i, j + 1));
    const sign = before[i] === after[j] ? " " : removes ? "-" : "+";
    lines.push({ sign, text: (sign === "+" ? after[j] : before[i]) ?? "" });
    if (sign !== "+") i++;
    if (sign !== "-") j++;
  }
  return lines;
}

function abridge(lines: Line[]): Line[] {
  const isShown = lines.map((_, at) =>
    lines.slice(Math.max(0, at - CONTEXT_LINES), at + CONTEXT_LINES + 1).some(({ sign }) => sign !== " ")
  );
  return lines.flatMap((line, at) => isShown[at] ? line : isShown[at + 1] ? signed("⋯", [""]) : []);
}

/** Empty if no line differs. */
export function compareLines(beforeText: string, afterText: string): Line[] {
  const before = linesOf(beforeText);
  const after = linesOf(afterText);
  const shorter = Math.min(before.length, after.length);
  let head = 0;
  let tail = 0;
  while (head < shorter && before[head] === after[head]) head++;
  while (head + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  return abridge([
    ...signed(" ", before.slice(0, head)),
    ...align(before.slice(head, before.length - tail), after.slice(head, after.length - tail)),
    ...signed(" ", before.slice(before.length - tail)),
  ]);
}
