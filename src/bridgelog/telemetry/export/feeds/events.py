"""The ledger's events, each once.

Those that arrived live are taken in the order of their `seq`. Those that `import` brought can leave in two ways, as
history or because another source has seen them since, so a bit for each says whether it has.
"""

import math
import sqlite3
import time
import zlib

import msgspec

from bridgelog.telemetry.export.feeds.cursor import Cursor, Table
from bridgelog.telemetry.export.feeds.feed import Backlog, Batch, Order, lateness, resource_of
from bridgelog.telemetry.export.lines import (
    EVENTS_SERVICE,
    INFO,
    IS_TOLD,
    WARN,
    fields_of,
    is_running,
    time_of,
    trace_of,
)
from bridgelog.telemetry.export.registry import Export
from bridgelog.telemetry.ingest.otlp.records import LogRecord
from bridgelog.telemetry.ingest.otlp.wire import Signal
from bridgelog.telemetry.ledger.keys import IN_LIST, listed, setting
from bridgelog.telemetry.ledger.periods import QUARTER
from bridgelog.telemetry.queries.reading import reading

# The CLIs send their logs and spans every five seconds.
_MERGE_SECONDS = 15
# For a call that never ends.
_LONGEST_WAIT_SECONDS = 1800
# Metrics come once a minute.
_LAST_POINT_SECONDS = 60
# So many are put in order of time together.
_MOST_HELD = 10_000

_EVENTS = Table("events", "arrived_at")
_TIMES = f"seq, at, arrived_at, ended_at, kind, outcome, {IS_TOLD} AS is_told"
_WHOLE = f"*, {IS_TOLD} AS is_told"
_IMPORTED = "events INDEXED BY imported_events WHERE imported AND only_transcript ="


class _Place(Cursor):
    # The live events up to the cursor that have yet to leave.
    held: list[int] = msgspec.field(default_factory=list)
    # History leaves in passes, each over a range of `seq` and in order of time.
    history_after: int = 0
    history_upto: int = 0
    history_at: tuple[float, int] = (0, 0)
    # The bits of the imported events that have left.
    bits: bytearray = bytearray()

    def has_left(self, seq: int) -> bool:
        return seq >> 3 < len(self.bits) and bool(self.bits[seq >> 3] >> (seq & 7) & 1)

    def note_left(self, seq: int) -> None:
        self.bits.extend(bytes(max((seq >> 3) + 1 - len(self.bits), 0)))
        self.bits[seq >> 3] |= 1 << (seq & 7)

    def forget_beyond_cursor(self) -> None:
        """After a rewind, those numbers belong to other events."""
        self.held = [seq for seq in self.held if seq <= self.after]
        self.history_after = min(self.history_after, self.after)
        self.history_upto = min(self.history_upto, self.after)
        kept = int.from_bytes(self.bits, "little") & (2 << self.after) - 1
        self.bits = bytearray(kept.to_bytes(len(self.bits), "little"))


class EventsFeed:
    signal: Signal = "logs"

    def next(self, order: Order) -> Batch:
        with reading(order.home) as database:
            place = _load(database, order)
            events, due_at = _live(database, place, order)
            if order.export.history and events:
                due_at = 0
            elif order.export.history:
                events, history_due_at = _history(database, place, order)
                due_at = min(due_at, history_due_at)
        for event in events:
            if event["imported"]:
                place.note_left(event["seq"])
        lines = [_line(order.export, event) for event in events if event["is_told"]]
        return Batch(lines, zlib.compress(msgspec.msgpack.encode(place), 1), due_at)

    def backlog(self, order: Order) -> Backlog:
        with reading(order.home) as database:
            place = _load(database, order)
            held = [event for event in _held(database, place) if event["is_told"]]
            query = (
                f"SELECT count(*), min(arrived_at) FROM events WHERE seq > ? AND NOT imported AND {IS_TOLD}"
            )
            count, since = database.execute(query, (place.after,)).fetchone()
            if order.export.history:
                history = database.execute(
                    f"SELECT seq FROM {_IMPORTED} 1 AND seq > ? AND {IS_TOLD}", (place.history_after,)
                )
                count += sum(not place.has_left(seq) for (seq,) in history)
        arrivals = [since, *(event["arrived_at"] for event in held if not _is_open(event))]
        return Backlog(count + len(held), min(filter(None, arrivals), default=None))


def _last_seq(database: sqlite3.Connection) -> int:
    return int(setting(database, "last_seq") or 0)


def _load(database: sqlite3.Connection, order: Order) -> _Place:
    place = msgspec.msgpack.decode(zlib.decompress(order.place), type=_Place) if order.place else _Place()
    if place.rewind_if_lost(database, _EVENTS, _last_seq(database)):
        place.forget_beyond_cursor()
    return place


def _held(database: sqlite3.Connection, place: _Place) -> list[sqlite3.Row]:
    """With the imported events that have turned live."""
    turned = [seq for (seq,) in database.execute(f"SELECT seq FROM {_IMPORTED} 0") if not place.has_left(seq)]
    query = f"SELECT {_TIMES} FROM events WHERE seq {IN_LIST}"
    return database.execute(query, (listed(place.held + turned[:_MOST_HELD]),)).fetchall()


def _live(database: sqlite3.Connection, place: _Place, order: Order) -> tuple[list[sqlite3.Row], float]:
    waiting = _held(database, place)
    room = max(_MOST_HELD - len(waiting), 0)
    query = f"SELECT {_TIMES} FROM events WHERE seq > ? AND NOT imported ORDER BY seq LIMIT ?"
    new = database.execute(query, (place.after, room)).fetchall()
    is_full = len(new) == room
    if not is_full:
        place.advance(database, _EVENTS, _last_seq(database))
    elif new:
        place.advance(database, _EVENTS, new[-1]["seq"])
    waiting = sorted(waiting + new, key=lambda event: (event["at"], event["seq"]))
    ripe_at = {event["seq"]: 0 if order.hurry else _ripe_at(event) for event in waiting}
    now = time.time()
    leaving = [seq for seq, at in ripe_at.items() if at <= now][: order.limit]
    for seq in leaving:
        del ripe_at[seq]
    place.held = list(ripe_at)
    query = f"SELECT {_WHOLE} FROM events WHERE seq {IN_LIST} ORDER BY at, seq"
    events = database.execute(query, (listed(leaving),)).fetchall()
    return events, 0 if is_full and leaving else min(ripe_at.values(), default=math.inf)


def _is_open(event: sqlite3.Row) -> bool:
    return is_running(event) or event["kind"] == "usage"


def _ripe_at(event: sqlite3.Row) -> float:
    over_at = math.inf if is_running(event) else event["ended_at"] or 0
    if event["kind"] == "usage":
        over_at = (event["at"] // QUARTER + 1) * QUARTER + _LAST_POINT_SECONDS
    arrived_at: float = event["arrived_at"]
    return min(max(arrived_at, over_at) + _MERGE_SECONDS, arrived_at + _LONGEST_WAIT_SECONDS)


def _history(database: sqlite3.Connection, place: _Place, order: Order) -> tuple[list[sqlite3.Row], float]:
    if place.history_upto == place.history_after:
        newest = database.execute(f"SELECT seq, arrived_at FROM {_IMPORTED} 1 ORDER BY seq DESC").fetchone()
        if newest is None or newest["seq"] <= place.history_after:
            return [], math.inf
        # An import that is still running may bring older events yet.
        if not order.hurry and (quiet_at := newest["arrived_at"] + _MERGE_SECONDS) > time.time():
            return [], quiet_at
        place.history_upto, place.history_at = newest["seq"], (0, 0)
    events = database.execute(
        f"SELECT {_WHOLE} FROM events INDEXED BY events_by_time WHERE (at, seq) > (?, ?) AND seq > ? AND seq <= ? "
        "AND imported AND only_transcript ORDER BY at, seq LIMIT ?",
        (*place.history_at, place.history_after, place.history_upto, order.limit),
    ).fetchall()
    if len(events) == order.limit:
        place.history_at = events[-1]["at"], events[-1]["seq"]
    else:
        place.history_after = place.history_upto
    return [event for event in events if not place.has_left(event["seq"])], 0


def _line(export: Export, event: sqlite3.Row) -> LogRecord:
    fields = fields_of(event)
    is_history = event["imported"] and event["only_transcript"]
    # History leaves in the order of `at`, and Loki refuses a line that is far behind the one before.
    at = event["at"] if is_history else time_of(event)
    return LogRecord(
        resource_of(export, EVENTS_SERVICE, "history" if is_history else lateness(at)),
        dict(fields),
        int(at * 1e9),
        msgspec.json.encode(fields).decode(),
        WARN if event["outcome"] in ("failed", "denied") or event["kind"] == "request_error" else INFO,
        trace_of(event),
        event["span_id"] or "",
    )
