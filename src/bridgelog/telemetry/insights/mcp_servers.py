"""Detects an MCP server that takes most of the tools' time, or most of the calls."""

from collections import Counter
from collections.abc import Iterator

from bridgelog.telemetry.insights.finding import Finding, Impact, most_common
from bridgelog.telemetry.insights.survey import Survey, total

_LEAST_SHARE = 0.6
_FEWEST_SLOW_CALLS, _LEAST_MS = 10, 120_000
_FEWEST_CALLS = 50
# The bridge's time is that of the remote work itself, which is what the agent came to do.
_EXCLUDED_SERVERS = {None, "bridgelog"}


def detect(survey: Survey) -> Iterator[Finding]:
    # A subagent's call lasts as long as all the calls inside it.
    tools = [row for row in survey.tools if row["tool_type"] != "agent"]
    all_calls, all_ms = total(tools, "tool_calls"), total(tools, "tool_ms")
    for server in {row["mcp_server"] for row in tools} - _EXCLUDED_SERVERS:
        own = [row for row in tools if row["mcp_server"] == server]
        calls, ms = total(own, "tool_calls"), total(own, "tool_ms")
        is_slow = calls >= _FEWEST_SLOW_CALLS and ms >= max(_LEAST_MS, _LEAST_SHARE * all_ms)
        if not is_slow and calls < max(_FEWEST_CALLS, _LEAST_SHARE * all_calls):
            continue
        busiest: Counter[str] = Counter()
        for row in own:
            busiest[row["tool"] or "unnamed"] += row["tool_calls"]
        of_time = f" and {ms / all_ms:.0%} of the tools' time" if ms else ""
        yield Finding(
            "dominant_server",
            server,
            f"The {server} MCP server dominates",
            f"It took {calls / all_calls:.0%} of the calls{of_time}, mostly in {most_common(busiest)}.",
            "Have the agent ask it for less in each call, or keep what it has fetched in a file."
            if is_slow
            else "Have the agent use its search or batch tools in place of many small calls.",
            Impact(ms / 1000) if is_slow else survey.impact_with_requests(ms / 1000, calls),
            survey.sessions_using(own),
            {"calls": calls, "all_calls": all_calls, "tool_ms": ms, "all_tool_ms": all_ms},
        )
