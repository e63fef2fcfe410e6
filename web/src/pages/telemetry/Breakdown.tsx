import { useState } from "preact/hooks";
import { param } from "../../browser/router";
import type { Field, Figures, Query, Stats } from "../../model/types";
import { Figure } from "./Figure";
import { NumberHeadings } from "./NumberHeadings";
import { isFilteredBy, scopedHref } from "./scope";
import {
  atLeast,
  compact,
  dollars,
  failureRate,
  percent,
  roundedDuration,
  tokensOf,
  useAgentName,
} from "./wording";

interface Kind {
  field: Field;
  title: string;
  /** What a row counts, and the heading for that. */
  counts: ["tool_calls" | "skill_activations" | "subagents" | "requests", string];
  /** It is left out while another tool type is chosen. */
  toolType?: string;
  within?: Query;
}

const CALLS: Kind["counts"] = ["tool_calls", "Calls"];
const BREAKDOWNS: Kind[] = [
  { field: "bash_cli", title: "Shell families", counts: CALLS, toolType: "bash" },
  {
    field: "tool",
    title: "Built-in tools",
    counts: CALLS,
    toolType: "builtin",
    within: { tool_type: "builtin" },
  },
  { field: "agent_tool", title: "Agents", counts: CALLS },
  { field: "mcp_server", title: "MCP servers", counts: CALLS, toolType: "mcp" },
  { field: "skill", title: "Skills", counts: ["skill_activations", "Uses"], toolType: "skill" },
  { field: "subagent_type", title: "Subagents", counts: ["subagents", "Runs"], toolType: "agent" },
  { field: "model", title: "Models", counts: ["requests", "Requests"] },
  { field: "project", title: "Projects", counts: ["requests", "Requests"] },
];
const AT_FIRST = 6;
const HIGH_RATE = 0.1;

/** Those that the filters leave something to say. */
export function breakdownsInScope(): Kind[] {
  return BREAKDOWNS.filter(({ counts, toolType }) =>
    counts[0] === "requests"
      ? !isFilteredBy("tool")
      : !isFilteredBy("model") && (!toolType || ["", toolType].includes(param("tool_type"))),
  );
}

export function Breakdown({ kind, stats }: { kind: Kind; stats: Stats }) {
  const agentName = useAgentName();
  const [showsAll, setShowsAll] = useState(false);
  const { field, title, within } = kind;
  const [counted, heading] = kind.counts;
  const isSpend = counted === "requests";
  // A tool filter leaves the calls that start skills and subagents, and not their own events.
  const figureOf = (row: Figures) => (row[counted] || isSpend ? counted : "tool_calls");
  const size = (row: Figures) => (isSpend ? (row.cost_usd ?? 0) : (row[figureOf(row)] ?? 0));
  const rows = stats.rows.filter((row) => row[field]).sort((a, b) => size(b) - size(a));
  const largest = Math.max(...rows.map(size)) || 1;
  return (
    <section class="panel breakdown" aria-label={title}>
      <table class="ledger-table">
        <thead>
          <tr>
            <th>
              <h2>{title}</h2>
            </th>
            <NumberHeadings
              names={[heading, ...(isSpend ? ["Tokens", "List price"] : ["Failed", "Median", "p95"])]}
            />
          </tr>
        </thead>
        <tbody>
          {(showsAll ? rows : rows.slice(0, AT_FIRST)).map((row) => {
            const name = row[field] ?? "";
            const eventsHref = (figure = "") => scopedHref("/events", { ...within, [field]: name, figure });
            return (
              <tr key={name}>
                <th scope="row">
                  <a
                    class="share clip"
                    href={eventsHref()}
                    style={{ "--share": `${(size(row) / largest) * 100}%` }}
                  >
                    {field === "agent_tool" ? agentName(name) : name}
                  </a>
                </th>
                <td class="number">
                  <Figure value={row[figureOf(row)]} href={eventsHref(figureOf(row))} />
                </td>
                {isSpend ? (
                  <Spend row={row} href={eventsHref("usage")} />
                ) : (
                  <Health row={row} eventsHref={eventsHref} />
                )}
              </tr>
            );
          })}
        </tbody>
      </table>
      {rows.length === 0 && <p class="breakdown-foot muted">None here</p>}
      {rows.length > AT_FIRST && (
        <p class="breakdown-foot">
          <button
            type="button"
            class="button button-quiet button-small"
            onClick={() => setShowsAll(!showsAll)}
          >
            {showsAll ? "Show fewer" : `Show ${stats.truncated ? "the busiest" : "all"} ${rows.length}`}
          </button>
        </p>
      )}
    </section>
  );
}

function Health({ row, eventsHref }: { row: Figures; eventsHref(figure: string): string }) {
  const rate = failureRate(row);
  return (
    <>
      <td class="number">
        <Figure
          value={rate}
          format={atLeast(row.unknown_outcomes, percent)}
          href={eventsHref("failed")}
          bad={(rate ?? 0) >= HIGH_RATE}
        />
      </td>
      {(["p50_ms", "p95_ms"] as const).map((name) => (
        <td key={name} class="number">
          <Figure value={row[name]} format={roundedDuration} href={eventsHref("tool_calls")} />
        </td>
      ))}
    </>
  );
}

export function Spend({ row, href }: { row: Figures; href: string }) {
  return (
    <>
      <td class="number">
        <Figure value={tokensOf(row)} format={compact} href={href} />
      </td>
      <td class="number">
        <Figure value={row.cost_usd} format={atLeast(row.unpriced_requests, dollars)} href={href} />
      </td>
    </>
  );
}
