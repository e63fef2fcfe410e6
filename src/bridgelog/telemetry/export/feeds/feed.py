"""What feeds share: their interface, their cursor, and the resource attributes of their records."""

import sqlite3
import time
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import msgspec

from bridgelog.host.home import Home
from bridgelog.telemetry.export.registry import Export
from bridgelog.telemetry.ingest.otlp.records import Attributes, LogRecord, MetricPoint, Span
from bridgelog.telemetry.ingest.otlp.wire import Signal

Record = LogRecord | Span | MetricPoint

# Loki refuses a line that is an hour behind the newest of its stream.
_LATE_SECONDS = 45 * 60


class FeedRequest(NamedTuple):
    home: Home
    export: Export
    place: bytes | None
    limit: int = 1
    # Do not wait for an event's other sources to be merged.
    immediate: bool = False


class FeedBatch(NamedTuple):
    records: Sequence[Record]
    # The feed's position after these records.
    place: bytes
    # When there will be more: 0 if there is now, and infinity if nothing waits.
    due_at: float


class Backlog(NamedTuple):
    records: int
    # When the oldest of them arrived.
    since: float | None


class Feed(Protocol):
    @property
    def signal(self) -> Signal: ...

    def next(self, feed_request: FeedRequest) -> FeedBatch: ...

    def backlog(self, feed_request: FeedRequest) -> Backlog: ...


def resource_of(export: Export, service: str, namespace: str | None = None) -> Attributes:
    """Returns the resource attributes. Loki indexes all three, and Prometheus derives `job` and `instance`."""
    resource = {"service.name": export.service or service, "service.instance.id": export.machine}
    return resource | ({"service.namespace": namespace} if namespace else {})


def late_namespace(at: float) -> str | None:
    """Returns the namespace for a line that is too old for its usual Loki stream, or None."""
    return "late" if at < time.time() - _LATE_SECONDS else None


# This many of the newest rows all have a checkpoint. Further back, the spacing doubles with the distance.
_DENSE_ROWS = 512
_MOST_READ = 10_000


class FeedTable(NamedTuple):
    name: str
    # A column that never changes, and tells a row from a later one with the same `seq`.
    fingerprint: str


class FeedCursor(msgspec.Struct):
    """A position in a table that may lose its last rows, as at a power cut, and then reuse their numbers."""

    # Every row up to this `seq` has been read.
    after: int = 0
    # The fingerprints of some of those rows, by `seq`, oldest first.
    checkpoints: dict[int, str | float] = {}

    def advance(self, database: sqlite3.Connection, table: FeedTable, upto: int) -> None:
        """Moves to the last row at or before `upto`."""
        rows = database.execute(
            f"SELECT seq, {table.fingerprint} FROM {table.name} WHERE seq > ? AND seq <= ? ORDER BY seq DESC LIMIT ?",
            (max(self.checkpoints, default=0), upto, _MOST_READ),
        ).fetchall()
        if rows:
            self.after = rows[0]["seq"]
            self.checkpoints = {
                seq: fingerprint
                for seq, fingerprint in (*self.checkpoints.items(), *reversed(rows))
                if seq % 2 ** ((self.after - seq) // _DENSE_ROWS).bit_length() == 0
            }

    def rewind_if_lost(self, database: sqlite3.Connection, table: FeedTable, last_seq: int) -> bool:
        """If rows that were read are lost, goes back to the newest checkpoint that still holds and returns True.

        `last_seq` is the last number that the table gave out. A missing row alone shows no loss: rows expire.
        """
        is_lost, intact = last_seq < self.after, 0
        query = f"SELECT {table.fingerprint} FROM {table.name} WHERE seq = ?"
        for seq, fingerprint in reversed(self.checkpoints.items()):
            if row := database.execute(query, (seq,)).fetchone():
                if row[0] == fingerprint:
                    intact = seq
                    break
                is_lost = True
        if is_lost:
            self.after = intact
            self.checkpoints = {seq: each for seq, each in self.checkpoints.items() if seq <= intact}
        return is_lost
