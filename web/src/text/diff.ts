// Reads the daemon's unified diffs, and finds the words that differ between two texts.

import { diffArrays } from "diff";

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
  fileStatus?: "new" | "removed";
}

const HUNK = /^@@ -(\d+),(\d+) \+(\d+),(\d+) @@/;
const NO_FILE = "/dev/null";
const WORDS = /[\p{L}\p{M}\p{N}_]+|\s+|./gsu;
// In words. Two texts that differ by more are marked whole.
const MOST_EDITS = 400;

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
      const fileStatus = name === NO_FILE ? "removed" : oldName === NO_FILE ? "new" : undefined;
      lines.push({ kind: "file", text: fileStatus === "removed" ? oldName : name, fileStatus });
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

/** Splits `text` into runs, marking the words that `other` lacks. */
export function changedWords(text: string, other: string): Span[] {
  const [words, others] = [text.match(WORDS) ?? [], other.match(WORDS) ?? []];
  const parts = diffArrays<string>(others, words, { maxEditLength: MOST_EDITS });
  return (
    parts?.filter((part) => !part.removed).map((part) => [part.value.join(""), part.added]) ?? [[text, true]]
  );
}
