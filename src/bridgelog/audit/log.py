"""Writes the call log. A call is noted before it runs, so that a crash cannot lose it."""

import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import orjson

from bridgelog.audit import activity
from bridgelog.audit.chain import Chain
from bridgelog.audit.rows import Row
from bridgelog.calls import Cause
from bridgelog.store.database import transaction

# Rows wait in memory while the log cannot be written. Past this many, reads are rejected too.
_MOST_WAITING = 10_000
# The daemon's loop stands still while it waits for another process's write.
_BUSY_MILLISECONDS = 500

logger = logging.getLogger(__name__)


def as_left(noted: str, now: float) -> Row:
    """The row of a call that was in flight when the daemon died. Only one whose end was noted has an `at`."""
    row: Row = orjson.loads(noted)
    if "at" in row:
        return row
    return row | {
        "at": now,
        "result": "error",
        "status": "unknown",
        "reason": Cause.DAEMON_LOST.wording,
        "duration_ms": None,
    }


class AuditLog:
    def __init__(self, database: sqlite3.Connection, clock: Callable[[], float]) -> None:
        self._database = database
        self._clock = clock
        self.chain: Chain | None = None
        self.problem: str | None = None
        # Each is called when rows have been added.
        self.listeners: list[Callable[[], None]] = []
        database.execute(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}")
        left = database.execute("SELECT row, line FROM in_flight ORDER BY json_extract(row, '$.started_at')")
        self._waiting: list[tuple[Row, activity.Line | None]] = [
            (as_left(row, clock()), activity.Line(*orjson.loads(line)) if line else None)
            for row, line in left
        ]

    @property
    def is_full(self) -> bool:
        return len(self._waiting) >= _MOST_WAITING

    def knows(self, call_id: str) -> bool:
        with suppress(sqlite3.Error):
            if self._database.execute("SELECT 1 FROM calls WHERE id = ?", (call_id,)).fetchone():
                return True
        return any(row["id"] == call_id for row, _ in self._waiting)

    def note(self, row: Row, line: activity.Line | None) -> bool:
        """Keeps what is known of a call until its `end`, and says whether it is now sure to be recorded."""
        if self._waiting or self.chain is None:
            self.flush()
            if self.problem:
                return False
        with self._attempt():
            self._database.execute(
                "INSERT OR REPLACE INTO in_flight VALUES (?, ?, ?)",
                (row["id"], orjson.dumps(row).decode(), line and orjson.dumps(tuple(line)).decode()),
            )
        return self.problem is None

    def end(self, row: Row, line: activity.Line | None) -> None:
        if not self.is_full:
            self._waiting.append((row | {"at": self._clock()}, line))
        self.flush()

    def flush(self) -> None:
        if self.chain is None:
            self.problem = self.problem or "its key cannot be reached"
            return
        with self._attempt():
            with transaction(self._database):
                for row, line in self._waiting:
                    self._write(self.chain, row, line)
            if self._waiting:
                self._waiting.clear()
                for listener in self.listeners:
                    listener()

    def _write(self, chain: Chain, row: Row, line: activity.Line | None) -> None:
        execute = self._database.execute
        execute("DELETE FROM in_flight WHERE id = ?", (row["id"],))
        chain.append(row)
        execute(
            "INSERT INTO tallies VALUES (?, ?, ?, 1, ?) "
            "ON CONFLICT DO UPDATE SET calls = calls + 1, writes = writes + excluded.writes",
            (row["agent_id"], int(row["at"] // 60), row["result"], row["writes"] or 0),
        )
        if line:
            activity.add(self._database, line, row["at"])

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        was_failing = self.problem is not None
        try:
            yield
            self.problem = None
        except sqlite3.Error as error:
            self.problem = str(error)
        if was_failing != (self.problem is not None):
            logger.error(
                "The audit log %s", f"cannot be written: {self.problem}" if self.problem else "works again"
            )
            self._database.execute(f"PRAGMA busy_timeout = {0 if self.problem else _BUSY_MILLISECONDS}")
