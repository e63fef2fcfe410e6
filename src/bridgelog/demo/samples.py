"""Made-up sessions of all three CLIs, for the demo's dashboards. The same seed and time give the same ones."""

import random
import time
import uuid
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from bridgelog.core.calls import OWNER_ID
from bridgelog.host.home import Home
from bridgelog.telemetry.insights import marks
from bridgelog.telemetry.ledger.observations import Kind, Observation
from bridgelog.telemetry.ledger.store import Ledger
from bridgelog.telemetry.queries.scope import SAMPLE

_TRIES = 14
_REQUEST: dict[str, Any] = {
    "model": "claude-sonnet-4-5",
    "input_tokens": 22_000,
    "cache_read_tokens": 140_000,
    "output_tokens": 400,
    "cost_usd": 0.114,
}
_PUSH: dict[str, Any] = {
    "tool": "Bash",
    "tool_type": "bash",
    "bash_cli": "docker",
    "input_hash": "push",
    "outcome": "failed",
    "error_class": "permission",
}


def stuck_session(start: float) -> Iterator[Observation]:
    """Yields a session that pushes an image again and again, with a login that has expired."""

    def event(kind: Kind, offset: float, seconds: float, **fields: Any) -> Observation:
        at = start + offset
        fields |= {"folder": "sample-shop", "started_at": at, "ended_at": at + seconds}
        session = "5ad10095-7c1e-4d0b-9a52-3f6e8b1c04d7"
        return Observation("claude-code", kind, f"stuck-{offset}", "span", session, at, **fields)

    yield event("prompt", 0, 0)
    for offset in range(1, 30 * _TRIES, 30):
        yield event("request", offset, 7, **_REQUEST)
        yield event("tool", offset + 8, 21, **_PUSH)


_HOUR, _DAY = 3600, 86400
_PROJECTS = {"sample-shop": 5, "sample-billing": 3, "sample-infra": 2}


class _Cli(NamedTuple):
    name: str
    # For the main thread, and for subagents.
    models: tuple[str, str]
    # Dollars for a million tokens of input. Cache reads are a tenth of that, and output five times.
    price: float
    shell: str
    # None where the CLI does that in its shell.
    read: str | None
    search: str | None
    edit: str
    delegate: str


class _ToolProfile(NamedTuple):
    weight: float
    seconds: float
    failure_rate: float
    error_class: str


_CLIS = {
    _Cli("claude-code", ("claude-sonnet-4-5", "claude-haiku-4-5"), 3, "Bash", "Read", "Grep", "Edit", "Agent"): 6,
    _Cli(
        "codex-cli", ("gpt-5-codex", "gpt-5-mini"), 1.25,
        "exec_command", None, None, "apply_patch", "spawn_agent",
    ): 3,
    _Cli(
        "gemini-cli", ("gemini-2.5-pro", "gemini-2.5-flash"), 1.25,
        "run_shell_command", "read_file", "grep_search", "replace", "invoke_agent",
    ): 2,
}  # fmt: skip
# By tool type and name. A built-in tool is named by its field of `_Cli`.
_TOOL_PROFILES = {
    ("builtin", "read"): _ToolProfile(20, 0.03, 0.02, "not_found"),
    ("builtin", "search"): _ToolProfile(10, 0.15, 0.01, "not_found"),
    ("builtin", "edit"): _ToolProfile(16, 0.06, 0.05, "not_found"),
    ("bash", "git"): _ToolProfile(12, 0.4, 0.07, "permission"),
    ("bash", "pytest"): _ToolProfile(8, 14, 0.24, "nonzero_exit"),
    ("bash", "npm"): _ToolProfile(5, 9, 0.12, "nonzero_exit"),
    ("bash", "rg"): _ToolProfile(4, 0.1, 0.04, "not_found"),
    ("bash", "docker"): _ToolProfile(2, 18, 0.15, "timeout"),
    ("bash", "kubectl"): _ToolProfile(1.5, 1.2, 0.3, "permission"),
    ("mcp", "bridgelog/ssh_exec"): _ToolProfile(7, 0.9, 0.05, "timeout"),
    ("mcp", "bridgelog/db_query"): _ToolProfile(4, 0.3, 0.04, "permission"),
    ("mcp", "github/get_pull_request"): _ToolProfile(3, 1.1, 0.02, "not_found"),
    ("mcp", "playwright/browser_navigate"): _ToolProfile(2, 4, 0.17, "timeout"),
    ("skill", "deploy"): _ToolProfile(0.8, 0.05, 0.06, "not_found"),
    ("skill", "code-review"): _ToolProfile(1, 0.05, 0, "not_found"),
    ("skill", "write-migration"): _ToolProfile(0.4, 0.05, 0, "not_found"),
    ("agent", "Explore"): _ToolProfile(1.6, 0, 0.03, "timeout"),
    ("agent", "test-runner"): _ToolProfile(0.9, 0, 0.2, "timeout"),
}


def fill(home: Home) -> None:
    """Writes the samples, and marks the ledger so that the pages say what they are."""
    with closing(Ledger(home)) as ledger, ledger.writing():
        ledger.database.execute("REPLACE INTO settings VALUES (?, 'yes')", (SAMPLE,))
        ledger.add(sample_sessions(time.time()), OWNER_ID)
        ledger.add(stuck_session(time.time() - 5 * _HOUR), OWNER_ID)
    marks.add(home, "Shortened the deploy skill", str, OWNER_ID, at=time.time() - 4 * _DAY)


def sample_sessions(now: float, days: int = 15, per_day: int = 6, seed: int = 0) -> Iterator[Observation]:
    """About `per_day` sessions on each of the last `days`, with about 50 events each. None is later than `now`."""
    rng = random.Random(seed)
    # One is recent, so that even the last hour has something to show.
    starts = [now - _HOUR / 3]
    for day in range(days):
        count = rng.randint(max(per_day // 2, 1), per_day * 3 // 2)
        starts += [now - day * _DAY - rng.uniform(0.5, 15) * _HOUR for _ in range(count)]
    for start in starts:
        yield from (each for each in _SampleSession(rng, start).play() if (each.ended_at or each.at) <= now)


def _pick(rng: random.Random, weights: dict[Any, Any]) -> Any:
    return rng.choices(list(weights), list(weights.values()))[0]


class _SampleSession:
    def __init__(self, rng: random.Random, start: float) -> None:
        self._rng, self._now = rng, start
        self._cli: _Cli = _pick(rng, _CLIS)
        self._project = _pick(rng, _PROJECTS)
        self._id = str(uuid.UUID(int=rng.getrandbits(128), version=4))
        self._context = 14_000
        self._turn: str | None = None
        self._subagent: str | None = None

    def play(self) -> Iterator[Observation]:
        yield self._event("session_start")
        for _ in range(self._rng.randint(1, 5)):
            self._now += self._around(70)
            self._turn = self._new_id()
            yield self._event("prompt")
            yield from self._work(self._rng.randint(2, 9))
            yield self._event("stop")
        yield self._event("session_end")

    def _work(self, steps: int) -> Iterator[Observation]:
        weights = {
            key: each.weight
            for key, each in _TOOL_PROFILES.items()
            if key[0] != "agent" or not self._subagent
        }
        for _ in range(steps):
            yield from self._request()
            yield from self._call(*_pick(self._rng, weights))
        yield from self._request()

    def _request(self) -> Iterator[Observation]:
        rng, model = self._rng, self._cli.models[bool(self._subagent)]
        if retried := rng.random() < 0.03:
            yield self._event(
                "request_error", self._around(6), model=model, outcome="failed", error_class="rate_limit"
            )
        fresh, output = int(self._around(2200)), int(self._around(420))
        price = self._cli.price / (3 if self._subagent else 1) / 1e6
        yield self._event(
            "request",
            1.2 + output / 70,
            model=model,
            input_tokens=fresh,
            cache_read_tokens=self._context,
            cache_write_tokens=0,
            output_tokens=output,
            cost_usd=price * (fresh + self._context / 10 + output * 5),
            attempts=1 + retried,
        )
        self._context += fresh + output

    def _call(self, tool_type: str, name: str) -> Iterator[Observation]:
        rng, profile = self._rng, _TOOL_PROFILES[tool_type, name]
        if tool_type == "builtin" and getattr(self._cli, name) is None:
            tool_type, name = "bash", {"read": "sed", "search": "rg"}[name]
        call = self._names(tool_type, name) | {
            "tool_type": tool_type,
            "input_hash": self._new_id(),
            "outcome": "ok",
        }
        if rng.random() < profile.failure_rate:
            call |= {"outcome": "failed", "error_class": profile.error_class}
        seconds, waited = self._around(profile.seconds), 0.0
        if tool_type == "agent":
            began = self._now
            yield from self._delegate(name)
            seconds, self._now = self._now - began, began
        elif tool_type == "skill":
            yield self._event("skill", skill=name)
        elif tool_type != "builtin" and rng.random() < 0.1:
            yield self._event("permission")
            waited = self._around(15)
            if rng.random() < 0.15:
                seconds, call = 0, call | {"outcome": "denied", "error_class": None}
        yield self._event(
            "tool", waited + seconds, duration_ms=seconds * 1000, waited_ms=waited * 1000, **call
        )

    def _names(self, tool_type: str, name: str) -> dict[str, Any]:
        match tool_type:
            case "builtin":
                return {"tool": getattr(self._cli, name), "edits": name == "edit"}
            case "bash":
                commits = name == "git" and self._rng.random() < 0.2
                return {
                    "tool": self._cli.shell,
                    "bash_cli": name,
                    "commits": commits,
                    "remote": name == "kubectl",
                }
            case "mcp":
                return dict(zip(("mcp_server", "tool"), name.split("/"), strict=True))
            case "skill":
                return {"tool": "Skill", "skill": name}
        return {"tool": self._cli.delegate, "subagent_type": name}

    def _delegate(self, subagent_type: str) -> Iterator[Observation]:
        self._subagent = self._new_id()
        self._now += 0.1
        yield self._event("subagent", subagent_type=subagent_type)
        yield from self._work(self._rng.randint(2, 4))
        self._subagent = None

    def _event(self, kind: Kind, seconds: float | None = None, **fields: Any) -> Observation:
        start = self._now
        self._now += (seconds or 0) + self._around(0.08)
        if seconds is not None:
            fields |= {"started_at": start, "ended_at": start + seconds}
        where: dict[str, Any] = {"folder": self._project, "turn": self._turn, "subagent": self._subagent}
        return Observation(self._cli.name, kind, self._new_id(), "span", self._id, start, **where, **fields)

    def _around(self, median: float) -> float:
        return median * self._rng.lognormvariate(0, 0.6)

    def _new_id(self) -> str:
        return f"{self._rng.getrandbits(64):016x}"
