import "./effect.css";
import type { ComponentChildren } from "preact";
import { Exact, Facts, Sentence } from "../approvals/Exact";
import type { Effect } from "../model/types";
import { byteSize, count } from "../text/format";
import { Icon } from "../ui/Icon";
import { Notice } from "../ui/Notice";
import { Diff } from "./Diff";
import { Rows } from "./Rows";

interface Props {
  effect: Effect;
  warnings?: string[];
  /** Starts with only the first rows or lines, for a list. */
  brief?: boolean;
  /** Stands between the summary and the rows or the diff. */
  children?: ComponentChildren;
}

/** What a write would change, or did: on a card, in a change's record, and before an undo. */
export function EffectView({ effect, warnings = [], brief, children }: Props) {
  const { summary, rows, files, bytes, exact, sample, diff, details = {} } = effect;
  const totals = [
    rows !== undefined && count(rows, "row"),
    files !== undefined && count(files, "file"),
    bytes !== undefined && byteSize(bytes),
  ].filter((total) => total && !`${summary} `.includes(` ${total} `));
  return (
    <div class="effect-view">
      <div class="effect-summary">
        <b>
          <Sentence text={summary} />
        </b>
        {totals.length > 0 && <span class="badge tone-calm">{totals.join(" · ")}</span>}
        {exact === false && <span class="badge tone-warn">not exact</span>}
      </div>
      {warnings.map((warning) => (
        <Notice key={warning} tone="bad">
          <Exact text={warning} />
        </Notice>
      ))}
      {children}
      <Facts facts={Object.entries(details)} />
      {diff && <Diff diff={diff} brief={brief} />}
      {sample && <Rows sample={sample} brief={brief} />}
      {sample && !brief && rows !== undefined && rows > sample.length && (
        <p class="effect-caption">A sample, with {count(rows - sample.length, "more row")} not shown.</p>
      )}
    </div>
  );
}

/** It is labelled and quoted, so that it cannot pass for something that Bridgelog found. */
export function Intent({ text }: { text: string }) {
  return (
    <blockquote class="intent">
      <span>The agent says</span>
      <Exact text={text} />
    </blockquote>
  );
}

export function UndoPromise({ undo, reason }: { undo: boolean; reason: string }) {
  return (
    <p class={undo ? "undo-promise tone-good" : "undo-promise tone-warn"}>
      <Icon name={undo ? "undo" : "alert"} />
      <span>
        <b>{undo ? "Can be undone." : "Cannot be undone."}</b> <Sentence text={reason} />
      </span>
    </p>
  );
}
