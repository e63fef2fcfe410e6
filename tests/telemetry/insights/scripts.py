"""Sessions written as a few lines each."""

from contextlib import closing

from bridgelog.telemetry.ledger.observations import Observation
from bridgelog.telemetry.ledger.store import Ledger

START = 1_770_000_000


class Script:
    def __init__(self, session, at=START, source="log", price=0.02):
        self.session, self.at, self.source, self.price, self.seen = session, at, source, price, []
        self.event("prompt")

    def event(self, kind, seconds=1, **fields):
        key = f"{self.session}-{len(self.seen)}"
        fields |= {"started_at": self.at, "ended_at": self.at + seconds}
        self.seen.append(Observation("claude-code", kind, key, self.source, self.session, self.at, **fields))
        self.at += seconds + 0.5
        return self

    def call(self, tool, given=None, ok=True, times=1, tool_type="builtin", **fields):
        """Each with the request that made it. With nothing `given`, each has a new input."""
        fields = {"tool": tool, "tool_type": tool_type, "outcome": "ok" if ok else "failed"} | fields
        for _ in range(times):
            self.event("request", model="acme", cost_usd=self.price, subagent=fields.get("subagent"))
            self.event("tool", input_hash=given or str(len(self.seen)), **fields)
        return self

    def shell(self, program, given=None, **fields):
        return self.call("Bash", given, tool_type="bash", bash_cli=program, **fields)

    def mcp(self, server, **fields):
        return self.call("fetch", tool_type="mcp", mcp_server=server, **fields)

    def repeat(self, times, steps):
        for _ in range(times):
            steps(self)
        return self


def record(home, *scripts, person=1):
    with closing(Ledger(home)) as ledger:
        ledger.add([seen for script in scripts for seen in script.seen], person)
