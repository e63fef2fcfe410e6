import { useServices } from "../../model/services";
import type { Figures, LedgerEvent, Usage } from "../../model/types";
import { count, duration } from "../../text/format";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const DOLLARS = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
const CENTS = new Intl.NumberFormat("en", {
  style: "currency",
  currency: "USD",
  maximumSignificantDigits: 2,
});

const named = (names: Record<string, string>) => (name: string) =>
  (Object.hasOwn(names, name) && names[name]) || name;

/** Returns the function that gives an agent CLI's title for its name in the ledger. */
export function useAgentName() {
  const clis = useServices().store.state.value.agent_clis;
  return named(Object.fromEntries(clis.map((cli) => [cli.agent_tool, cli.title])));
}

export const TOOL_TYPES = {
  builtin: "Built-in",
  bash: "Shell",
  mcp: "MCP",
  skill: "Skill",
  agent: "Subagent",
};
export const toolTypeName = named(TOOL_TYPES);
export const FIGURE_NAMES = {
  prompts: "Prompts",
  tool_calls: "Tool calls",
  failed: "Failed calls",
  denied: "Denied calls",
  unknown_outcomes: "Unknown outcomes",
  usage: "Tokens and cost",
  requests: "Model requests",
  unpriced_requests: "Unpriced requests",
  request_errors: "Failed requests",
  skill_activations: "Skill activations",
  subagents: "Subagents",
};
export const figureName = named(FIGURE_NAMES);
const kindName = named({
  session_start: "Session began",
  session_end: "Session ended",
  prompt: "Prompt",
  stop: "Turn ended",
  request: "Model",
  request_error: "Model",
  usage: "Usage metrics",
  permission: "Permission asked",
  skill: "Skill activated",
  subagent: "Subagent began",
  compaction: "Context compacted",
});

export const whole = (amount: number) => amount.toLocaleString("en");
export const compact = (amount: number) => COMPACT.format(amount);
export const dollars = (amount: number) => (amount > 0 && amount < 0.1 ? CENTS : DOLLARS).format(amount);
export const roundedDuration = (ms: number) => duration(Math.round(ms));
export const moment = (at: number) => new Date(at * 1000).toISOString();
export const percent = (share: number) =>
  share > 0 && share < 0.001 ? "<0.1%" : `${(share * 100).toFixed(share && share < 0.1 ? 1 : 0)}%`;
/** Codex's ids begin with the time, so their ends tell them apart. */
export const shortId = (session: string) => session.slice(-8);
export const unpriced = (requests: number) => count(requests, "unpriced request");

export function tokensOf(usage: Partial<Usage>): number | null {
  const known = [
    usage.input_tokens,
    usage.cache_read_tokens,
    usage.cache_write_tokens,
    usage.output_tokens,
  ].filter((amount) => amount != null);
  return known.length ? known.reduce((sum, amount) => sum + amount) : null;
}

/** Of the calls that ran. With unknown outcomes it is a lower bound. */
export function failureRate({ failed, denied, tool_calls }: Figures): number | null {
  const ran = (tool_calls ?? 0) - (denied ?? 0);
  return failed === null || !ran ? null : failed / ran;
}

export const atLeast = (isBound: unknown, format: (value: number) => string) => (value: number) =>
  `${isBound ? "≥ " : ""}${format(value)}`;

/** What sort of event it is, and which one of that sort. */
export function eventName(event: LedgerEvent): [sort: string, name: string] {
  const { kind, tool, mcp_server, tool_type } = event;
  if (kind !== "tool") {
    const name = { skill: event.skill, subagent: event.subagent_type }[kind] ?? event.model;
    return [kindName(kind), name ?? ""];
  }
  const name = { bash: event.bash_cli, skill: event.skill, agent: event.subagent_type }[tool_type ?? ""];
  return [toolTypeName(tool_type ?? "Tool"), name ?? [mcp_server, tool].filter(Boolean).join(" · ")];
}
