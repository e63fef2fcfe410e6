"""The events behind a figure, newest first."""

import math
import sqlite3
from collections.abc import Iterator
from itertools import islice
from typing import Any

from bridgelog.core.errors import UsageError
from bridgelog.telemetry.ledger.tally import COUNTERS
from bridgelog.telemetry.queries.grouping import Grouping
from bridgelog.telemetry.queries.scope import Scope

_COUNTED = (
    "prompts tool_calls failed denied unknown_outcomes requests unpriced_requests request_errors "
    "skill_activations subagents"
)
# The counters that make up each figure. "usage" is what tokens and cost come from.
BEHIND = {"events": ("events",), "usage": ("requests", "from_metrics")} | {
    name: (name,) for name in _COUNTED.split()
}
SHOWN = (
    "seq, at, ended_at, duration_ms, waited_ms, agent_tool, kind, session, project, sources, turn, subagent, "
    "trace_id, model, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, cost_usd, attempts, "
    "tool, tool_type, mcp_server, bash_cli, skill, subagent_type, outcome, guessed, error_class, connection"
)


def events(
    database: sqlite3.Connection,
    scope: Scope,
    figure: str = "events",
    limit: int = 50,
    cursor: str | None = None,
    subagent: str | None = None,
) -> dict[str, Any]:
    """`total` counts all pages. Events that arrive between two pages shift nothing."""
    if figure not in BEHIND:
        raise UsageError(f"The filter `figure` cannot be {figure!r}. Choose from {', '.join(BEHIND)}.")
    search = _Search(database, scope, figure, subagent)
    found = list(islice(search.before(*_place(cursor)), limit + 1))
    page = found[:limit]
    return {
        "events": page,
        "total": search.total(),
        "next": f"{page[-1]['at']!r}_{page[-1]['seq']}" if len(found) > limit else None,
    }


def _place(cursor: str | None) -> tuple[float, float]:
    try:
        at, seq = map(float, cursor.split("_")) if cursor else (math.inf, 0)
    except ValueError:
        at = seq = math.nan
    if math.isnan(at + seq):
        raise UsageError("That cursor is not valid. Use the `next` of the page before.")
    return at, seq


class _Search:
    def __init__(self, database: sqlite3.Connection, scope: Scope, figure: str, subagent: str | None) -> None:
        self._database, self._counters, self._subagent = database, BEHIND[figure], subagent
        self._grouping = Grouping(database, scope, ())
        where, values = scope.matching()
        # What a counter sums is a condition, so that a figure and its list cannot disagree.
        counted = " OR ".join(
            "1" if name == "events" else COUNTERS[name].removeprefix("sum") for name in self._counters
        )
        self._rows = (
            f"events WHERE {where} AND ({counted}) AND (? IS NULL OR subagent = ?) AND at >= ? AND at < ?"
        )
        self._values = (*values, subagent, subagent)

    def total(self) -> int:
        if self._subagent:
            values = (*self._values, self._grouping.since, self._grouping.until)
            return int(self._database.execute(f"SELECT count(*) FROM {self._rows}", values).fetchone()[0])
        return self._grouping.count(self._grouping.since, self._grouping.until, self._counters)

    def before(self, at: float, seq: float) -> Iterator[dict[str, Any]]:
        query = f"SELECT {SHOWN} FROM {self._rows} AND (at < ? OR seq < ?) ORDER BY at DESC, seq DESC"
        first, last = self._database.execute(
            "SELECT (SELECT min(at) FROM events), (SELECT max(at) FROM events)"
        ).fetchone()
        if first is None:
            return
        since = max(first, self._grouping.since)
        until = min(math.nextafter(min(at, last), math.inf), self._grouping.until)
        for start, end in self._grouping.stretches(since, until, self._counters):
            yield from map(dict, self._database.execute(query, (*self._values, start, end, at, seq)))
