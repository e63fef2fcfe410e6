"""Tallies a scope's events by some fields: whole periods from the rollups, and the rest from the events."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from bridgelog.telemetry.ledger.keys import OF_SESSION
from bridgelog.telemetry.ledger.periods import LEVELS, cover, ledger_zone, period
from bridgelog.telemetry.ledger.rollups import TOOL_FIELDS
from bridgelog.telemetry.ledger.tally import AGGREGATES, COUNTERS, WIDTH, Tally, durations_in
from bridgelog.telemetry.observations import EARLIEST, LATEST
from bridgelog.telemetry.queries.figures import Group
from bridgelog.telemetry.queries.scope import Scope

# A range with no more events than this is read event by event, which makes its percentiles exact.
EXACT_UP_TO = 5000
# Wider than any time that the ledger takes, less the longest duration.
_FIRST, _LAST = EARLIEST - 86400 * 100, LATEST + 1
_PLACES = {name: place for place, name in enumerate(COUNTERS)}

Key = tuple[Any, ...]
Groups = defaultdict[Key, Group]


class Grouping:
    def __init__(
        self, database: sqlite3.Connection, scope: Scope, by: Sequence[str], any_of: Sequence[str] = ()
    ) -> None:
        """`by` names columns of `events`, and must have been checked.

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
        """The sum of these counters, which is much less work than all the figures."""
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

    def stretches(
        self, since: float, until: float, counters: Sequence[str], level: int = LEVELS[-1]
    ) -> Iterator[tuple[float, float]]:
        """The range, newest first, without the hours in which the rollups know these counters to be zero."""
        if self.is_exact or level < 0:
            yield since, until
            return
        first = period(level, since, self._zone)[0]
        rows = self._rollups("start, tally", level, first, until, "ORDER BY start DESC")
        for start, cells in groupby(rows, itemgetter("start")):
            if any(_count(row["tally"], counters) for row in cells):
                end = period(level, start, self._zone)[1]
                yield from self.stretches(max(start, since), min(end, until), counters, level - 1)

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
    return sum(counts[_PLACES[name]] for name in counters)
