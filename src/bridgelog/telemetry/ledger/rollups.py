"""Keeps a tally for each period and each cell: a combination of the fields that queries group and filter by.

Each event is tallied with and without its project, and with and without its tool's names. So a query reads a
number of rows that depends on how varied the work is, and hardly on how much of it there was.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any

from bridgelog.store import bulk_insert
from bridgelog.telemetry.ledger.event import SELECT_EVENTS, Event
from bridgelog.telemetry.ledger.keys import IN_LIST, OF_SESSION, SessionKey, digest, listed
from bridgelog.telemetry.ledger.periods import LEVELS, QUARTER, ledger_zone, starts_of
from bridgelog.telemetry.ledger.tally import Tally, events_in, figures_of

TOOL_FIELDS = ("tool", "mcp_server", "bash_cli", "skill", "subagent_type")
_FIELDS = ("person", "agent_tool", "model", "tool_type", "project", *TOOL_FIELDS)
_fields_of = attrgetter(*_FIELDS)

Fields = tuple[Any, ...]
# The starts of the periods that hold a moment, by level.
Starts = tuple[int, ...]
# A row's level, shelf, start and cell.
RowKey = tuple[int, int, int, int]
# A session, a quarter of an hour and a cell's fields.
_Place = tuple[str | None, int, Fields]
# Packed figures, and a bit for each session that joined.
_Change = tuple[int, int]
# By starts, shelf and cell.
_Sums = dict[tuple[Starts, int, int], _Change]


@lru_cache(16_384)
def _cells(fields: Fields) -> list[Fields]:
    """Returns the four rows of `cells` that an event belongs to.

    The column `shelf` partitions them by project and by the fields they keep, so that a query reads few rows.
    """
    cells = []
    for by_project in (False, True):
        project = fields[4] if by_project else None
        for by_tool in (False, True):
            names = fields[5:] if by_tool else (None,) * len(TOOL_FIELDS)
            cell = (digest(by_project, by_tool, project), by_project, by_tool, *fields[:4], project, *names)
            cells.append((digest(*cell), *cell))
    return cells


class Rollups:
    """Collects the changes of one transaction, and writes them at its end."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._zone = ledger_zone(database)
        # As packed figures.
        self._changes: defaultdict[_Place, int] = defaultdict(int)

    def count(self, events: Iterable[Event], sign: int) -> None:
        """Takes events out (-1) before they change, and puts them in (1) afterwards."""
        alike: defaultdict[_Place, list[Event]] = defaultdict(list)
        for event in events:
            alike[event.session, int(event.at / QUARTER), _fields_of(event)].append(event)
        for place, group in alike.items():
            self._changes[place] += sign * sum(map(figures_of, group))

    def count_stored(self, seqs: list[int], sign: int) -> None:
        if seqs:
            rows = self._database.execute(f"{SELECT_EVENTS} WHERE seq {IN_LIST}", (listed(seqs),))
            self.count((Event(*row) for row in rows), sign)

    def by_session(self) -> dict[SessionKey, Tally]:
        totals: defaultdict[SessionKey, int] = defaultdict(int)
        for (session, _, fields), change in self._changes.items():
            totals[session, fields[1], fields[0]] += change
        return {session: Tally.unpacked(total) for session, total in totals.items()}

    def write(self, session_ids: dict[SessionKey, int]) -> None:
        hours: _Sums = {}
        cells: dict[int, Fields] = {}
        left: defaultdict[SessionKey, set[RowKey]] = defaultdict(set)
        first = min(session_ids.values(), default=0)
        for (name, quarter, fields), change in self._changes.items():
            if not change:
                continue
            session, starts = (name, fields[1], fields[0]), starts_of(quarter, self._zone)
            joined = 0
            if session in session_ids and (more := events_in(change)):
                if more > 0:
                    joined = 1 << session_ids[session] - first
                else:
                    left[session].update(_row_keys(starts, fields))
            for cell in _cells(fields):
                cells[cell[0]] = cell
                _add(hours, (starts, cell[1], cell[0]), change, joined)
        gone: defaultdict[RowKey, list[int]] = defaultdict(list)
        for session, row_keys in left.items():
            for row_key in row_keys - self._row_keys_of(session):
                gone[row_key].append(session_ids[session])
        rows = self._rows(hours, first, gone)
        query = f"SELECT id FROM cells WHERE id {IN_LIST}"
        known = {cell_id for (cell_id,) in self._database.execute(query, (listed(list(cells)),))}
        self._database.executemany(
            f"INSERT INTO cells VALUES (?, ?, ?, ?{', ?' * len(_FIELDS)})",
            [cell for cell in cells.values() if cell[0] not in known],
        )
        kept = [(*row_key, tally) for row_key, tally in rows.items() if tally]
        bulk_insert.insert(
            self._database,
            "INSERT OR FAIL INTO rollups",
            ("level", "shelf", "start", "cell", "tally"),
            kept,
            "ON CONFLICT DO UPDATE SET tally = excluded.tally",
        )
        self._database.executemany(
            "DELETE FROM rollups WHERE level = ? AND shelf = ? AND start = ? AND cell = ?",
            [row_key for row_key, tally in rows.items() if not tally],
        )

    def _rows(
        self, hours: _Sums, first_session: int, gone: dict[RowKey, list[int]]
    ) -> dict[RowKey, bytes | None]:
        """Returns each changed row's new tally, without the sessions that left it, or None if it is empty."""
        execute = self._database.execute
        of_period = "FROM rollups WHERE level = ? AND shelf = ? AND start = ?"
        # In history most periods are new, and an hour's figures are often those of its day and its project too.
        is_begun = cache(lambda period: execute(f"SELECT 1 {of_period}", period).fetchone())
        new_row = cache(lambda change: _stored(_tally(change, first_session)))
        rows = {}
        for row_key, change in _at_all_levels(hours):
            before = (
                is_begun(row_key[:3])
                and execute(f"SELECT tally {of_period} AND cell = ?", row_key).fetchone()
            )
            if not before:
                rows[row_key] = new_row(change)
                continue
            tally = _tally(change, first_session)
            tally.add(Tally.load(before[0]))
            for session_id in gone.get(row_key, ()):
                tally.exclude(session_id)
            rows[row_key] = _stored(tally)
        return rows

    def _row_keys_of(self, session: SessionKey) -> set[RowKey]:
        """Returns the rows in which the session still has events. Unlike a count, membership cannot be subtracted."""
        place = f"CAST(at / {QUARTER} AS INTEGER), {', '.join(_FIELDS)}"
        places = self._database.execute(f"SELECT DISTINCT {place} FROM events WHERE {OF_SESSION}", session)
        hours = {(starts_of(row[0], self._zone), row[1:]) for row in places}
        return {row_key for starts, fields in hours for row_key in _row_keys(starts, fields)}


def _row_keys(starts: Sequence[int], fields: Fields) -> list[RowKey]:
    return [(level, cell[1], start, cell[0]) for level, start in enumerate(starts) for cell in _cells(fields)]


def _at_all_levels(sums: _Sums) -> Iterator[tuple[RowKey, _Change]]:
    """Yields the change of each row. Each level is summed from the one below, which has few rows."""
    for level in LEVELS:
        above: _Sums = {}
        for (starts, shelf, cell), change in sums.items():
            yield (level, shelf, starts[0], cell), change
            if later := starts[1:]:
                _add(above, (later, shelf, cell), *change)
        sums = above


def _tally(change: _Change, first_session: int) -> Tally:
    figures, joined = change
    tally = Tally.unpacked(figures)
    if joined:
        lowest = (joined & -joined).bit_length() - 1
        tally.members, tally.first = joined >> lowest, first_session + lowest
    return tally


def _stored(tally: Tally) -> bytes | None:
    return tally.stored() if tally.counts[0] else None


def _add(sums: _Sums, key: tuple[Starts, int, int], change: int, joined: int) -> None:
    before = sums.get(key)
    sums[key] = (before[0] + change, before[1] | joined) if before else (change, joined)
