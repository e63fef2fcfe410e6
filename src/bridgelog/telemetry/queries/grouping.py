"""Tallies a scope's events by some fields: whole periods from the rollups, and the rest from the events."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any

from msgspec.structs import replace
from typing_extensions import TypedDict

from bridgelog.telemetry.ledger.keys import OF_SESSION
from bridgelog.telemetry.ledger.observations import EARLIEST, LATEST
from bridgelog.telemetry.ledger.periods import HOUR, LEVELS, cover, ledger_zone, period
from bridgelog.telemetry.ledger.rollups import TOOL_FIELDS
from bridgelog.telemetry.ledger.tally import (
    AGGREGATES,
    COUNTERS,
    USAGE,
    WIDTH,
    Tally,
    durations_in,
    histogram_of,
)
from bridgelog.telemetry.queries.scope import Scope


class Figures(TypedDict):
    """Totals over a group of events. A null is unknown, which is not the same as zero."""

    sessions: int | None
    requests: int | None
    input_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    unpriced_requests: int
    prompts: int | None
    tool_calls: int | None
    failed: int | None
    denied: int | None
    unknown_outcomes: int
    p50_ms: float | None
    p95_ms: float | None
    tool_ms: float | None
    request_errors: int
    skill_activations: int
    subagents: int
    events: int


@dataclass(slots=True)
class Group:
    tally: Tally = field(default_factory=Tally)
    # Of the calls that were read one by one. The others are in the tally's histogram.
    durations: list[float] = field(default_factory=list)

    def figures(self, *, percentiles: bool = True) -> Figures:
        """Computes the totals. Percentiles are most of the work, so a caller may skip them."""
        count = dict(zip(COUNTERS, self.tally.counts, strict=True))
        only_metrics = 0 < count["events"] == count["from_metrics"]
        no_outcomes = only_metrics or 0 < count["tool_calls"] == count["unknown_outcomes"]
        p50, p95 = self._percentiles(0.5, 0.95) if percentiles else (None, None)
        tokens = {name: count[name] if count[f"with_{name}"] else None for name in USAGE}
        return {
            "sessions": self.tally.members.bit_count() or (None if only_metrics else 0),
            # Hooks and metrics do not see requests, so where there was work and none is known, there were some.
            "requests": count["requests"] or (None if count["events"] else 0),
            "input_tokens": tokens["input_tokens"],
            "cache_read_tokens": tokens["cache_read_tokens"],
            "cache_write_tokens": tokens["cache_write_tokens"],
            "output_tokens": tokens["output_tokens"],
            "cost_usd": count["nano_usd"] / 1e9 if count["with_cost"] else None,
            "unpriced_requests": count["unpriced_requests"],
            "prompts": None if only_metrics else count["prompts"],
            "tool_calls": None if only_metrics else count["tool_calls"],
            "failed": None if no_outcomes else count["failed"],
            "denied": None if no_outcomes else count["denied"],
            "unknown_outcomes": count["unknown_outcomes"],
            "p50_ms": p50,
            "p95_ms": p95,
            "tool_ms": count["tool_ms"] if self.tally.histogram or self.durations else None,
            "request_errors": count["request_errors"],
            "skill_activations": count["skill_activations"],
            "subagents": count["subagents"],
            "events": count["events"],
        }

    def _percentiles(self, *shares: float) -> list[float | None]:
        if self.tally.histogram:
            merged = Tally(histogram=self.tally.histogram + histogram_of(self.durations))
            return [merged.percentile(share) for share in shares]
        ordered = sorted(self.durations)
        return [ordered[math.ceil(share * len(ordered)) - 1] if ordered else None for share in shares]


FIGURES = tuple(Group().figures())


# A range with no more events than this is read event by event, which makes its percentiles exact.
EXACT_UP_TO = 5000
# Wider than any time that the ledger takes, less the longest duration.
_FIRST, _LAST = EARLIEST - 86400 * 100, LATEST + 1
_COUNTER_INDEXES = {name: place for place, name in enumerate(COUNTERS)}

Key = tuple[Any, ...]
Groups = defaultdict[Key, Group]


class Grouping:
    def __init__(
        self, database: sqlite3.Connection, scope: Scope, by: Sequence[str], any_of: Sequence[str] = ()
    ) -> None:
        """`by` names columns of `events`. They go into SQL, so the caller must have validated them.

        `any_of` names some of them, and leaves out the events that have a value in none.
        """
        self._database = database
        self._by = by
        self._matching, self._values = scope.matching()
        if any_of:
            self._matching += f" AND ({' OR '.join(f'{field} NOT NULL' for field in any_of)})"
        self._zone = ledger_zone(database)
        self.since = _FIRST if scope.since is None else min(max(scope.since, _FIRST), _LAST)
        self.until = _LAST if scope.until is None else min(max(scope.until, _FIRST), _LAST)
        self.named = {*by, *scope.filters}
        query = f"SELECT 1 FROM events WHERE at >= ? AND at < ? LIMIT 1 OFFSET {EXACT_UP_TO}"
        self.is_small = not database.execute(query, (self.since, self.until)).fetchone()
        self.is_exact = self.is_small or "session" in self.named
        self._keys: dict[int, Key] = {}
        # SQL that selects the scope's rows of `rollups`.
        self._in_cells = "0"
        if not self.is_exact:
            self._find_cells()

    def first_event(self, since: float) -> float | None:
        """The time of the next event that may be in the scope."""
        matching, values = (self._matching, self._values) if self.is_exact else ("1", [])
        query = f"SELECT at FROM events WHERE {matching} AND at >= ? AND at < ? ORDER BY at LIMIT 1"
        row = self._database.execute(query, (*values, since, self.until)).fetchone()
        return float(row[0]) if row else None

    def between(self, since: float, until: float) -> Groups:
        groups: Groups = defaultdict(Group)
        stored: defaultdict[Key, list[bytes]] = defaultdict(list)
        for level, start, end in self._cover(since, until):
            if level < 0:
                self._add_events(groups, "at >= ? AND at < ?", (start, end))
                continue
            for cell, tally in self._rollups("cell, tally", level, start, end):
                stored[self._keys[cell]].append(tally)
        for key, tallies in stored.items():
            groups[key].tally.add_stored(tallies)
        return groups

    def of_session(self, session: Key, since: float, until: float) -> Groups:
        groups: Groups = defaultdict(Group)
        within = (max(since, self.since), min(until, self.until))
        self._add_events(groups, f"{OF_SESSION} AND at >= ? AND at < ?", (*session, *within))
        return groups

    def count(self, since: float, until: float, counters: Sequence[str] = ("events",)) -> int:
        """Sums these counters, which is much less work than computing all the figures."""
        query = (
            f"SELECT ifnull({' + '.join(COUNTERS[name] for name in counters)}, 0) FROM events "
            f"WHERE {self._matching} AND at >= ? AND at < ?"
        )
        count = 0
        for level, start, end in self._cover(since, until):
            if level < 0:
                count += self._database.execute(query, (*self._values, start, end)).fetchone()[0]
            else:
                rows = self._rollups("tally", level, start, end)
                count += sum(_count(tally, counters) for (tally,) in rows)
        return count

    def active_intervals(
        self, since: float, until: float, counters: Sequence[str], level: int = LEVELS[-1]
    ) -> Iterator[tuple[float, float]]:
        """Splits the range into intervals, newest first, skipping those whose rollups have zero for these counters."""
        if self.is_exact or level < 0:
            yield since, until
            return
        first = period(level, since, self._zone)[0]
        rows = self._rollups("start, tally", level, first, until, "ORDER BY start DESC")
        for start, cells in groupby(rows, itemgetter("start")):
            if any(_count(row["tally"], counters) for row in cells):
                end = period(level, start, self._zone)[1]
                yield from self.active_intervals(max(start, since), min(end, until), counters, level - 1)

    def _cover(self, since: float, until: float) -> Iterable[tuple[int, float, float]]:
        since, until = max(since, self.since), min(until, self.until)
        return [(-1, since, until)] if self.is_exact else cover(since, until, self._zone)

    def _rollups(self, columns: str, level: int, start: float, end: float, order: str = "") -> sqlite3.Cursor:
        return self._database.execute(
            f"SELECT {columns} FROM rollups WHERE level = ? AND start >= ? AND start < ? "
            f"AND {self._in_cells} {order}",
            (level, start, end),
        )

    def _find_cells(self) -> None:
        cells = self._database.execute(
            f"SELECT {', '.join(['id', 'shelf', *self._by])} FROM cells "
            f"WHERE by_project = ? AND by_tool = ? AND {self._matching}",
            ("project" in self.named, not self.named.isdisjoint(TOOL_FIELDS), *self._values),
        ).fetchall()
        self._keys = {cell[0]: cell[2:] for cell in cells}
        self._in_cells = _among("shelf", {cell[1] for cell in cells})
        if self._matching != "1":
            self._in_cells += f" AND {_among('cell', self._keys)}"

    def _add_events(self, groups: Groups, condition: str, values: Sequence[Any]) -> None:
        session_id = (
            "(SELECT id FROM sessions AS s "
            "WHERE (s.session, s.agent_tool, s.person) = (events.session, events.agent_tool, events.person))"
        )
        for row in self._database.execute(
            f"SELECT {', '.join([AGGREGATES, session_id, *self._by])} FROM events "
            f"WHERE {self._matching} AND {condition} "
            # The plus keeps SQLite from walking the whole index of sessions to save itself a sort.
            f"GROUP BY {', '.join(['+session', 'agent_tool', 'person', *self._by])}",
            (*self._values, *values),
        ):
            group, member = groups[row[WIDTH + 1 :]], row[WIDTH]
            group.tally.add(Tally(row[: WIDTH - 1], 0, int(member is not None), member or 0))
            group.durations += durations_in(row[WIDTH - 1])


def _among(column: str, ids: Iterable[int]) -> str:
    return f"{column} IN ({', '.join(map(str, ids))})"


def _count(stored: bytes, counters: Sequence[str]) -> int:
    counts = Tally.load(stored).counts
    return sum(counts[_COUNTER_INDEXES[name]] for name in counters)


_MOST_EVENTS = 20_000


def latest_part(database: sqlite3.Connection, scope: Scope) -> tuple[Scope, str | None]:
    """Narrows a scope to the latest hours that hold `_MOST_EVENTS`, for queries that rollups cannot answer.

    Also returns a note for the reply if events were left out. A single session is never narrowed.
    """
    if "session" in scope.filters:
        return scope, None
    grouping = Grouping(database, scope, ())
    if (whole := grouping.count(grouping.since, grouping.until)) <= _MOST_EVENTS:
        return scope, None
    since, kept = _last_hours(database, grouping)
    if kept == whole:
        return scope, None
    return replace(
        scope, since=since
    ), f"Only the latest {kept:,} of this range's {whole:,} events were examined."


def _last_hours(database: sqlite3.Connection, grouping: Grouping) -> tuple[int, int]:
    """Returns the start of those hours and their count of events, searching back in ever shorter steps."""
    zone = ledger_zone(database)
    [last] = database.execute("SELECT max(at) FROM events WHERE at < ?", (grouping.until,)).fetchone()
    since, kept = period(LEVELS[-1], last, zone)[1], 0
    for level in reversed(LEVELS[1:]):
        while since > grouping.since:
            start = period(level, since - 1, zone)[0]
            if kept + (more := grouping.count(start, since)) >= _MOST_EVENTS:
                break
            since, kept = start, kept + more
    while kept < _MOST_EVENTS and since > grouping.since:
        start = (since - 1) // HOUR * HOUR
        since, kept = start, kept + grouping.count(start, since)
    return since, kept
