"""Stores the records that a stream's cursor has passed, but that the receiver has not accepted."""

import sqlite3
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from bridgelog.telemetry.ingest.otlp.records import LogRecord, MetricPoint, Record, Span

# A suspect has failed in a request of its own. What is `resending` was refused, and is being tried again.
State = Literal["waiting", "suspect", "refused", "resending"]

_RECORD_TYPES: dict[str, type[Record]] = {"traces": Span, "metrics": MetricPoint}
_STRIKES = 2
_OF_STREAM = "name = :name AND stream = :stream"


@dataclass(slots=True)
class Item:
    """A row of the outbox. One that comes straight from a feed has no id yet."""

    record: Record
    id: int | None = None
    state: State = "waiting"
    strikes: int = 0
    counted: bool = True
    since: float = field(default_factory=time.time)

    @property
    def is_struck_out(self) -> bool:
        """Whether it has failed alone often enough to count as refused."""
        return self.strikes >= _STRIKES


class Outbox:
    def __init__(self, database: sqlite3.Connection, export: str, stream: str) -> None:
        self._database = database
        self._key = {"name": export, "stream": stream}
        self._record_type = _RECORD_TYPES.get(stream, LogRecord)

    def oldest(self, state: State, limit: int) -> list[Item]:
        rows = self._run(
            f"SELECT record, id, state, strikes, counted, since FROM outbox WHERE {_OF_STREAM} AND state = :state "
            "ORDER BY id LIMIT :limit",
            state=state,
            limit=limit,
        )
        return [Item(msgspec.msgpack.decode(record, type=self._record_type), *rest) for record, *rest in rows]

    def backlog(self) -> tuple[int, float | None]:
        """How many records are still to be sent, and since when the oldest has waited."""
        query = f"SELECT count(*), min(since) FROM outbox WHERE {_OF_STREAM} AND state != 'refused'"
        count, since = self._run(query).fetchone()
        return count, since

    def count_refused(self) -> int:
        query = f"SELECT total(counted) FROM outbox WHERE {_OF_STREAM} AND state = 'refused'"
        return int(self._run(query).fetchone()[0])

    def save(self, items: Iterable[Item]) -> None:
        for item in items:
            self._run(
                "REPLACE INTO outbox VALUES (:id, :name, :stream, :state, :strikes, :counted, :since, :record)",
                id=item.id,
                state=item.state,
                strikes=item.strikes,
                counted=item.counted,
                since=item.since,
                record=msgspec.msgpack.encode(item.record),
            )

    def remove(self, items: Iterable[Item]) -> None:
        self._database.executemany(
            "DELETE FROM outbox WHERE id = ?", [(each.id,) for each in items if each.id]
        )

    def requeue_refused(self) -> int:
        count = self.count_refused()
        self._run(
            f"UPDATE outbox SET state = 'resending', since = :now WHERE {_OF_STREAM} AND state = 'refused'",
            now=time.time(),
        )
        return count

    def requeue_struck_out(self, limit: int) -> int:
        """Queues again the records with too many failures, least recently tried first. Returns how many."""
        return self._run(
            "UPDATE outbox SET state = 'resending', since = :now WHERE id IN (SELECT id FROM outbox "
            f"WHERE {_OF_STREAM} AND state = 'refused' AND strikes >= {_STRIKES} ORDER BY since LIMIT :limit)",
            now=time.time(),
            limit=limit,
        ).rowcount

    def trim_refused(self, keep: int) -> None:
        """Removes all but the newest."""
        refused = f"SELECT id FROM outbox WHERE {_OF_STREAM} AND state = 'refused' ORDER BY id DESC"
        self._run(f"DELETE FROM outbox WHERE id IN ({refused} LIMIT -1 OFFSET :keep)", keep=keep)

    def clear(self) -> None:
        self._run(f"DELETE FROM outbox WHERE {_OF_STREAM}")

    def _run(self, statement: str, **values: object) -> sqlite3.Cursor:
        return self._database.execute(statement, self._key | values)
