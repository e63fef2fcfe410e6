// Splits text so that an approval card can show all that is in it, and nothing passes for something else.
import { codePoint } from "./controls";
import { count } from "./format";

interface Piece {
  /** A `sign` stands in for characters that would show as nothing. A `gap` is a folded run of blanks. */
  kind: "plain" | "break" | "space" | "foreign" | "sign" | "gap";
  text: string;
}

// U+2800, the blank Braille cell, is a symbol to Unicode and a space to the eye.
const UNSEEN = String.raw`(?![ \t\n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]`;
const FOREIGN = String.raw`(?!${UNSEEN})\P{ASCII}`;
const NOTABLE = new RegExp(
  [
    String.raw`(?<lines>\n(?:[ \t]*\n){3,})`,
    String.raw`(?<newline>\n)`,
    String.raw`(?<blanks>[ \t]{40,})`,
    String.raw`(?<space>\t| +(?=\n|$))`,
    String.raw`(?<unseen>${UNSEEN})\k<unseen>*`,
    `(?:${FOREIGN})+`,
  ].join("|"),
  "gu",
);
const NAMES: Record<string, string> = { "\0": "NUL", "\b": "BS", "\r": "CR", "\x1b": "ESC", "\x7f": "DEL" };

export function pieces(text: string, continues = false): Piece[] {
  const found: Piece[] = [];
  let end = 0;
  for (const match of text.matchAll(NOTABLE)) {
    if (match.index > end) found.push({ kind: "plain", text: text.slice(end, match.index) });
    end = match.index + match[0].length;
    const isInnerSpace = continues && end === text.length && match.groups?.space?.startsWith(" ");
    if (isInnerSpace) found.push({ kind: "plain", text: match[0] });
    else found.push(...describe(match[0], match.groups ?? {}));
  }
  return [...found, { kind: "plain", text: text.slice(end) }];
}

function describe(text: string, is: Record<string, string | undefined>): Piece[] {
  if (is.lines) {
    const lines = count(occurrences(text, "\n") - 1, "blank line");
    const gap = /[ \t]/.test(text) ? `${lines} with ${blanks(text)}` : lines;
    return [
      { kind: "break", text: "\n" },
      { kind: "gap", text: gap },
      { kind: "plain", text: "\n" },
    ];
  }
  if (is.blanks) return [{ kind: "gap", text: blanks(text) }];
  if (is.unseen) {
    const name = NAMES[is.unseen] ?? codePoint(is.unseen);
    const times = text.length / is.unseen.length;
    return [{ kind: "sign", text: times > 1 ? `${name} ×${times}` : name }];
  }
  return [{ kind: is.newline ? "break" : is.space ? "space" : "foreign", text }];
}

const occurrences = (text: string, character: string) => text.split(character).length - 1;

function blanks(text: string): string {
  const [spaces, tabs] = [occurrences(text, " "), occurrences(text, "\t")];
  return [spaces && count(spaces, "space"), tabs && count(tabs, "tab")].filter(Boolean).join(" and ");
}

export const lineCount = (text: string) => occurrences(text.replace(/\n$/, ""), "\n") + 1;

export const hasUnseen = (text: string) => new RegExp(UNSEEN, "u").test(text);

/** Each visible character outside ASCII, once. */
export const foreignCharacters = (text: string) => [...new Set(text.match(new RegExp(FOREIGN, "gu")))];

export const spell = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value));
