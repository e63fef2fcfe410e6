import { useMemo, useState } from "preact/hooks";
import { Exact } from "../approvals/Exact";
import { changedWords, type DiffLine, parseDiff } from "../text/diff";
import { count } from "../text/format";

const BRIEF_LINES = 12;
// More at once would stall a phone.
const LINES_AT_ONCE = 1000;
const SIGNS = { context: "", removed: "−", added: "+" };

export function Diff({ diff, brief }: { diff: string; brief?: boolean }) {
  const lines = useMemo(() => parseDiff(diff), [diff]);
  const [shown, setShown] = useState(brief ? BRIEF_LINES : LINES_AT_ONCE);
  const left = lines.length - shown;
  const digits = lines.reduce((most, line) => Math.max(most, String(line.number ?? 0).length), 2);
  return (
    <section class="effect-box diff" aria-label="Diff" style={{ "--digits": digits }}>
      {lines
        .slice(0, shown)
        .map((line, index) =>
          line.kind === "file" ? <FileName lines={lines} at={index} /> : <Line line={line} />,
        )}
      {left > 0 && (
        <button type="button" class="effect-more" onClick={() => setShown(shown + LINES_AT_ONCE)}>
          Show more ({count(left, "line")} not shown)
        </button>
      )}
    </section>
  );
}

function FileName({ lines, at }: { lines: DiffLine[]; at: number }) {
  const totals: Partial<Record<DiffLine["kind"], number>> = {};
  for (let index = at + 1, line = lines[index]; line && line.kind !== "file"; line = lines[++index]) {
    totals[line.kind] = (totals[line.kind] ?? 0) + 1;
  }
  const { text = "", fileStatus } = lines[at] ?? {};
  return (
    <header>
      <b class="mono">
        <Exact text={text} />
      </b>
      {fileStatus && (
        <span class={fileStatus === "new" ? "badge tone-good" : "badge tone-bad"}>{fileStatus}</span>
      )}
      <span class="diff-totals">
        {totals.added && <span class="tone-good">+{totals.added}</span>}
        {totals.removed && <span class="tone-bad">−{totals.removed}</span>}
      </span>
    </header>
  );
}

function Line({ line: { kind, text, number, partner } }: { line: DiffLine }) {
  if (kind === "hunk") return <p class="diff-gap">⋯</p>;
  if (kind === "note" || kind === "file") {
    return (
      <p class="diff-note">
        <Exact text={text} />
      </p>
    );
  }
  return (
    <p class={`diff-line diff-${kind}`}>
      <span class="diff-number">{number}</span>
      <span class="diff-sign">{SIGNS[kind]}</span>
      {partner === undefined ? <Exact text={text} /> : <ChangedWords text={text} other={partner} />}
    </p>
  );
}

export function ChangedWords({ text, other }: { text: string; other: string }) {
  const spans = useMemo(() => changedWords(text, other), [text, other]);
  return (
    <span class="exact">
      {spans.map(([words, changed], index) => {
        const shown = <Exact text={words} continues={index < spans.length - 1} />;
        return changed ? <mark>{shown}</mark> : shown;
      })}
    </span>
  );
}
