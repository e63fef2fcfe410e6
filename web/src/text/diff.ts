// Reads the daemon's unified diffs, and finds the words that differ between two texts.

/** A run of text, and whether the other side lacks it. */
export type Span = [text: string, changed: boolean];

export interface DiffLine {
  /** A `hunk` starts each group of lines. A `note` is the daemon's remark, such as that the rest is left out. */
  kind: "file" | "hunk" | "note" | "context" | "removed" | "added";
  text: string;
  /** In the old text for a removed line, and else in the new one. */
  number?: number;
  /** The line that this one replaces, or is replaced by. */
  partner?: string;
  /** For a file. */
  fate?: "new" | "removed";
}

const HUNK = /^@@ -(\d+),(\d+) \+(\d+),(\d+) @@/;
const NO_FILE = "/dev/null";
const WORDS = /[\p{L}\p{M}\p{N}_]+|\s+|./gsu;
// Of the table that compares two texts. Beyond it, all between their common start and end is marked.
const MOST_CELLS = 40_000;

export function parseDiff(diff: string): DiffLine[] {
  const lines: DiffLine[] = [];
  let [oldNumber, oldEnd, newNumber, newEnd, oldName] = [0, 0, 0, 0, ""];
  for (const line of diff.replace(/\n$/, "").split("\n")) {
    const [sign, text] = [line[0], line.slice(1)];
    // The counts say where a hunk ends, since a removed `-- comment` looks like a file's header.
    if (sign !== "\\" && (oldNumber < oldEnd || newNumber < newEnd)) {
      const kind = sign === "-" ? "removed" : sign === "+" ? "added" : "context";
      lines.push({ kind, text, number: sign === "-" ? oldNumber : newNumber });
      if (sign !== "+") oldNumber++;
      if (sign !== "-") newNumber++;
    } else if (HUNK.test(line)) {
      const [, from = 0, length = 0, newFrom = 0, newLength = 0] = (line.match(HUNK) ?? []).map(Number);
      [oldNumber, oldEnd, newNumber, newEnd] = [from, from + length, newFrom, newFrom + newLength];
      if (lines.at(-1)?.kind !== "file") lines.push({ kind: "hunk", text: "" });
    } else if (line.startsWith("--- ")) {
      oldName = line.slice(4);
    } else if (line.startsWith("+++ ")) {
      const name = line.slice(4);
      const fate = name === NO_FILE ? "removed" : oldName === NO_FILE ? "new" : undefined;
      lines.push({ kind: "file", text: fate === "removed" ? oldName : name, fate });
    } else {
      lines.push({ kind: "note", text: line.replace(/^\\ /, "") });
    }
  }
  pairLines(lines);
  return lines;
}

/** Pairs each run of removed lines, in order, with the added lines that follow it. */
function pairLines(lines: DiffLine[]): void {
  let [removed, next]: [DiffLine[], number] = [[], 0];
  for (const line of lines) {
    if (line.kind === "removed") removed.push(line);
    else if (line.kind === "added") {
      const old = removed[next++];
      if (old) [old.partner, line.partner] = [line.text, old.text];
    } else if (line.kind !== "note") [removed, next] = [[], 0];
  }
}

/** Splits `text` into runs, marking the words outside its longest common subsequence with `other`. */
export function changedWords(text: string, other: string): Span[] {
  const [words, others] = [text.match(WORDS) ?? [], other.match(WORDS) ?? []];
  const shorter = Math.min(words.length, others.length);
  let [head, tail] = [0, 0];
  while (head < shorter && words[head] === others[head]) head++;
  while (head + tail < shorter && words.at(-1 - tail) === others.at(-1 - tail)) tail++;
  const kept = commonWords(words.slice(head, words.length - tail), others.slice(head, others.length - tail));
  const spans: Span[] = [];
  words.forEach((word, index) => {
    const changed = index >= head && index < words.length - tail && !kept.has(index - head);
    const last = spans.at(-1);
    if (last?.[1] === changed) last[0] += word;
    else spans.push([word, changed]);
  });
  return spans;
}

function commonWords(words: string[], others: string[]): Set<number> {
  const kept = new Set<number>();
  if (words.length * others.length > MOST_CELLS) return kept;
  const width = others.length + 1;
  const lengths = new Uint16Array((words.length + 1) * width);
  const length = (row: number, column: number) => lengths[row * width + column] ?? 0;
  for (let row = words.length - 1; row >= 0; row--) {
    for (let column = others.length - 1; column >= 0; column--) {
      lengths[row * width + column] =
        words[row] === others[column]
          ? length(row + 1, column + 1) + 1
          : Math.max(length(row + 1, column), length(row, column + 1));
    }
  }
  for (let [row, column] = [0, 0]; row < words.length && column < others.length; ) {
    if (words[row] === others[column]) {
      kept.add(row++);
      column++;
    } else if (length(row + 1, column) >= length(row, column + 1)) row++;
    else column++;
  }
  return kept;
}
