import type { Part, Query, TimeSplit as Split } from "../../model/types";
import { Section } from "../../ui/Page";
import { Figure } from "./Figure";
import { percent, roundedDuration } from "./wording";

const PARTS: { part: Part; label: string; figure?: string }[] = [
  { part: "model", label: "Model", figure: "requests" },
  { part: "tools", label: "Tools", figure: "tool_calls" },
  { part: "retries", label: "Retries", figure: "request_errors" },
  { part: "waiting", label: "Waiting for the human" },
  { part: "unaccounted", label: "Unaccounted" },
];

export function SplitBar({ time }: { time: Split }) {
  return (
    <span class="split-bar" aria-hidden="true">
      {PARTS.filter(({ part }) => time[part]).map(({ part, label }) => (
        <span
          key={part}
          class={`part-${part}`}
          style={{ flexGrow: time[part] }}
          title={`${label}: ${roundedDuration(time[part] ?? 0)}`}
        />
      ))}
    </span>
  );
}

interface Props {
  time: Split;
  betweenTurnsMs: number;
  eventsHref(narrower: Query): string;
}

export function TimeSplit({ time, betweenTurnsMs, eventsHref }: Props) {
  const idle = betweenTurnsMs ? `, and ${roundedDuration(betweenTurnsMs)} between them` : "";
  const unknown = PARTS.filter(({ part }) => time[part] === null).map(({ label }) => label.toLowerCase());
  return (
    <Section title="Where the time went" note={`${roundedDuration(time.total)} in turns${idle}`}>
      <div class="panel time-split">
        <SplitBar time={time} />
        <dl class="session-figures">
          {PARTS.map(({ part, label, figure = "" }) => (
            <div key={part}>
              <dt>
                <span class={`swatch part-${part}`} />
                {label}
              </dt>
              <dd>
                <Figure value={time[part]} format={roundedDuration} href={eventsHref({ figure })} />{" "}
                {Boolean(time[part]) && (
                  <small class="muted">{percent((time[part] ?? 0) / time.total)}</small>
                )}
              </dd>
            </div>
          ))}
        </dl>
        {unknown.length > 0 && (
          <p class="muted">
            Not timed by this session's sources, and so counted under another heading: {unknown.join(", ")}.
          </p>
        )}
      </div>
    </Section>
  );
}
