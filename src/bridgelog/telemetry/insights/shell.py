"""Work done in the shell that has a better way: a built-in tool, an MCP server, or the bridge."""

from collections import Counter
from collections.abc import Iterator

from bridgelog.core.wording import counted
from bridgelog.telemetry.insights.finding import SESSION, Finding, SessionRef, most_common
from bridgelog.telemetry.insights.survey import Row, Survey, total

_FEWEST_SUBSTITUTED = 15
_FEWEST_REMOTE = 3
_READS, _SEARCHES = ("cat", "head", "tail"), ("grep", "egrep", "rg")
# Codex has no tools for files: the shell is how it reads them.
_BUILT_IN = {
    "claude-code": {"Read": _READS, "Grep": _SEARCHES, "Glob": ("find",)},
    "gemini-cli": {"read_file": _READS, "grep_search": _SEARCHES, "glob": ("find",)},
}
# A program, and a word in the name of the MCP server that does its work.
_SERVED = {
    "gh": "github",
    "glab": "gitlab",
    "docker": "docker",
    "aws": "aws",
    "sqlite3": "sqlite",
    "jira": "jira",
}


def detect_substitutes(survey: Survey) -> Iterator[Finding]:
    for agent_tool in {row["agent_tool"] for row in survey.tools}:
        tools = [row for row in survey.tools if row["agent_tool"] == agent_tool]
        built_in = _BUILT_IN.get(agent_tool, {})
        yield from _substituted(
            survey,
            [row for row in tools if any(row["bash_cli"] in programs for programs in built_in.values())],
            [row for row in tools if row["tool_type"] == "builtin" and row["tool"] in built_in],
            f"its built-in {', '.join(built_in)}",
        )
        for program, word in _SERVED.items():
            if served := [row for row in tools if word in (row["mcp_server"] or "").lower()]:
                by_hand = [row for row in tools if row["bash_cli"] == program]
                yield from _substituted(survey, by_hand, served, f"the {served[0]['mcp_server']} MCP server")


def _substituted(survey: Survey, by_hand: list[Row], proper: list[Row], better: str) -> Iterator[Finding]:
    calls, proper_calls = total(by_hand, "tool_calls"), total(proper, "tool_calls")
    if calls < max(_FEWEST_SUBSTITUTED, proper_calls):
        return
    programs = Counter({row["bash_cli"]: row["tool_calls"] for row in by_hand})
    names, failed = ", ".join(sorted(programs)), total(by_hand, "failed")
    yield Finding(
        "shell_instead_of_tool",
        names,
        f"{by_hand[0]['agent_tool']} uses the shell where it has a tool",
        f"{calls:,} shell calls ran {most_common(programs)}, against {counted(proper_calls, 'call')} of {better}.",
        f"Add a line to the agent's instructions: use {better} rather than {names} in the shell.",
        survey.with_requests(total(by_hand, "tool_ms") / 1000, failed),
        survey.sessions_using(by_hand),
        {"calls": calls, "failed": failed, "tool_calls": proper_calls},
    )


def detect_remote(survey: Survey) -> Iterator[Finding]:
    rows = survey.select(f"{SESSION}, bash_cli, duration_ms, outcome", "remote AND outcome IS NOT 'denied'")
    if len(rows) < _FEWEST_REMOTE:
        return
    programs = Counter(row["bash_cli"] or "other" for row in rows)
    failed = sum(row["outcome"] == "failed" for row in rows)
    yield Finding(
        "round_the_bridge",
        ", ".join(sorted(programs)),
        "Remote work goes round the bridge",
        f"{len(rows):,} shell calls reached a server directly: {most_common(programs)}. They had no guard, "
        "masking or audit record, and used credentials that the agent can read.",
        "Save these targets with `bridgelog add` (`--from ssh-config`, `kubeconfig` or `pgpass` takes over what you "
        "have), and tell the agent to use ssh_exec, db_query and kube_kubectl.",
        survey.with_requests(sum(row["duration_ms"] or 0 for row in rows) / 1000, failed),
        Counter(SessionRef(*row[:4]) for row in rows),
        {"calls": len(rows), "failed": failed},
    )
