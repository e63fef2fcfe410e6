"""Made-up sessions, each with a known answer. Every question has a project of its own."""

import itertools
import time

from bridgelog.telemetry.ledger.observations import Observation

MINUTE, HOUR, DAY = 60, 3600, 86400


class SampleSession:
    """One session, told step by step. Its clock moves on with each step."""

    def __init__(self, folder, session, ago=20 * MINUTE, agent_tool="claude-code", person=1):
        self.folder, self.session, self.agent_tool, self.person = folder, session, agent_tool, person
        self.now = round(time.time() - ago)
        self.facts = []
        self._numbers = itertools.count()
        self.prompt()

    def prompt(self):
        self.now += 1
        return self._add("prompt", 0, folder=str(self.folder))

    def think(self, seconds=1, cost_usd=0.01, **fields):
        return self._add("request", seconds, model="acme", output_tokens=100, cost_usd=cost_usd, **fields)

    def overloaded(self, times, seconds=5):
        for _ in range(times):
            self._add("request_error", seconds, model="acme", error_class="rate_limit")
        return self.think(attempts=times + 1)

    def call(self, times=1, seconds=1, outcome="ok", same=None, waited=0, **fields):
        """Each has an input of its own, unless `same` names one."""
        for _ in range(times):
            input_hash = same or f"{self.session}-input-{next(self._numbers)}"
            failure = "other" if outcome == "failed" else None
            known = {"outcome": outcome, "error_class": failure, "input_hash": input_hash}
            self._add("tool", waited + seconds, waited_ms=waited * 1000, **known, **fields)
        return self

    def shell(self, program, *arguments, **fields):
        return self.call(*arguments, tool="Bash", tool_type="bash", bash_cli=program, **fields)

    def mcp(self, server, *arguments, **fields):
        return self.call(*arguments, tool="search", tool_type="mcp", mcp_server=server, **fields)

    def edit(self, *arguments, **fields):
        return self.call(*arguments, tool="Edit", tool_type="builtin", edits=True, **fields)

    def _add(self, kind, seconds, **fields):
        key, times = f"{self.session}-{next(self._numbers)}", (self.now, self.now + seconds)
        span = {"started_at": times[0], "ended_at": times[1]} if seconds else {}
        self.facts.append(
            Observation(self.agent_tool, kind, key, "span", self.session, self.now, **span, **fields)
        )
        self.now += seconds
        return self


def sample_sessions(root):
    families = root / "families"
    yield SampleSession(families, "this-morning", ago=5 * HOUR).shell("make", 30, outcome="failed")
    yield (
        SampleSession(families, "just-now")
        .shell("git", 20)
        .shell("npm", 6, outcome="failed")
        .shell("npm", 2)
        .mcp("jira", 4, outcome="failed")
        .edit(2, outcome="failed")
        .shell("rm", 9, outcome="denied")
    )
    yield SampleSession(families, "a-colleagues", person=2).shell("terraform", 40, outcome="failed")

    servers = root / "servers"
    yield SampleSession(servers, "last-week", ago=9 * DAY).mcp("figma", 2).mcp("jira", 50)
    yield SampleSession(servers, "mine").mcp("github", 18).mcp("jira", 2)
    yield SampleSession(servers, "a-later-one", ago=10 * MINUTE).mcp("jira", 30)
    yield SampleSession(servers, "of-codex", ago=5 * MINUTE, agent_tool="codex-cli").mcp("linear", 3)

    traces = root / "traces"
    yield SampleSession(traces, "slow").think().prompt().think().shell("cargo", seconds=300).prompt().think()
    yield SampleSession(traces, "at-lunch", ago=3 * HOUR).think().shell("git", waited=HOUR)
    yield SampleSession(traces, "retrying").overloaded(2).shell("curl", 6, outcome="failed", same="url")
    mending = SampleSession(traces, "mending")
    for _ in range(9):
        mending.shell("pytest", outcome="failed", same="suite").edit()
    yield mending

    spent = root / "spent"
    yield SampleSession(spent, "thinker").think(90).shell("git", 10)
    yield SampleSession(spent, "throttled").overloaded(6, seconds=15).shell("git", 9)
    yield SampleSession(spent, "one-call").think(5).mcp("warehouse", seconds=80).mcp("jira", 15)
    yield SampleSession(spent, "long-tail").think(10).mcp("jira", 90)

    ailing = root / "ailing"
    yield SampleSession(ailing, "bad-model").overloaded(5).shell("git", 20)
    yield SampleSession(ailing, "bad-tools").think().mcp("jira", 8, outcome="failed").shell("git", 10)
    yield (
        SampleSession(ailing, "going-round")
        .think()
        .shell("make", 9, outcome="failed", same="all")
        .shell("git", 10)
    )
    yield SampleSession(ailing, "healthy").think().shell("git", 20).shell("pytest", outcome="failed").edit()

    stuck, working = (
        SampleSession(root / "spend", "stuck", ago=2 * HOUR),
        SampleSession(root / "spend", "working", ago=2 * HOUR),
    )
    for _ in range(40):
        stuck.think(20, cost_usd=0.5).shell("cat", same="log")
        working.think(20, cost_usd=0.6).edit()
    yield from (stuck, working)

    for number in range(24):
        sample = SampleSession(root / "moved", f"change-{number}", ago=(24 - number) * HOUR).think().edit(5)
        failures = 6 + number % 3
        if number < 12:
            yield sample.mcp("jira", failures, outcome="failed").mcp("jira", 10).shell("curl", 10)
        else:
            yield sample.shell("curl", failures, outcome="failed").mcp("jira", 10).shell("curl", 10)

    wide = SampleSession(root / "wide", "wide")
    for number in range(400):
        wide.mcp(f"{number:03}" + "é" * 100)
    yield wide
