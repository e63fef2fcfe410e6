import { useState } from "preact/hooks";
import type { Query, Span, Turn } from "../../model/types";
import { count } from "../../text/format";
import { ClockTime } from "../../ui/Time";
import { EventName, Outcome } from "./EventTable";
import { Figure } from "./Figure";
import { between } from "./scope";
import { SplitBar } from "./TimeSplit";
import { atLeast, dollars, moment, roundedDuration } from "./wording";

interface Props {
  turn: Turn;
  startsOpen: boolean;
  eventsHref(narrower: Query): string;
}

/** A turn's waterfall, on a time scale of its own. */
export function TurnPanel({ turn, startsOpen, eventsHref }: Props) {
  const [isOpen, setOpen] = useState(startsOpen);
  // The end of a range is not part of it.
  const own = (figure = "") => eventsHref({ ...between(turn.started_at, turn.ended_at + 0.001), figure });
  return (
    <details class="panel turn" open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <span class="turn-name">
          <b>Turn {turn.number}</b>
          <span class="muted">
            <ClockTime at={moment(turn.started_at)} />
          </span>
        </span>
        <SplitBar time={turn.time} />
        <b class="number">{roundedDuration(turn.time.total)}</b>
      </summary>
      {isOpen && (
        <>
          <ol class="waterfall" aria-label={`Waterfall of turn ${turn.number}`}>
            {turn.spans.map((span) => (
              <SpanRow key={`${span.event.seq} ${span.part}`} span={span} turn={turn} />
            ))}
          </ol>
          <p class="turn-facts">
            <a class="figure" href={own("tool_calls")}>
              {count(turn.tool_calls, "tool call")}
            </a>
            {Boolean(turn.failed) && (
              <Figure value={turn.failed} format={(n) => `${n} failed`} href={own("failed")} bad />
            )}
            {turn.cost_usd !== null && (
              <Figure
                value={turn.cost_usd}
                format={atLeast(turn.unpriced_requests, dollars)}
                href={own("usage")}
              />
            )}
            {turn.spans_left_out > 0 && (
              <a href={own()}>{count(turn.spans_left_out, "short span")} not drawn</a>
            )}
          </p>
        </>
      )}
    </details>
  );
}

function SpanRow({ span: { start, end, part, event }, turn }: { span: Span; turn: Turn }) {
  const share = (seconds: number) => `${(seconds / (turn.ended_at - turn.started_at || 1)) * 100}%`;
  const wentWrong = part !== "waiting" && event.outcome && event.outcome !== "ok";
  return (
    <li>
      <span class={event.subagent ? "clip span-nested" : "clip"}>
        {part === "waiting" && <span class="muted">Waiting: </span>}
        <EventName event={event} /> {wentWrong && <Outcome event={event} />}
      </span>
      <span class="span-track">
        <span
          class={`part-${part}`}
          style={{ left: share(start - turn.started_at), width: share(end - start) }}
        />
      </span>
      <span class="number">
        <Figure value={end > start ? (end - start) * 1000 : event.duration_ms} format={roundedDuration} />
      </span>
    </li>
  );
}
