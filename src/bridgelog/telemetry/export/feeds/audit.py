"""The feed of the audit log's calls, as log records."""

import math
import sqlite3

import msgspec

from bridgelog.records.audit.rows import shown
from bridgelog.records.databases import reading_audit
from bridgelog.telemetry.export.feeds.feed import (
    Backlog,
    FeedBatch,
    FeedCursor,
    FeedRequest,
    FeedTable,
    late_namespace,
    resource_of,
)
from bridgelog.telemetry.export.log_lines import AUDIT_SERVICE, INFO, WARN
from bridgelog.telemetry.export.registry import Export
from bridgelog.telemetry.ingest.otlp.records import LogRecord
from bridgelog.telemetry.ingest.otlp.wire import Signal

_CALLS = FeedTable("calls", "hash")


class AuditFeed:
    signal: Signal = "logs"

    def next(self, feed_request: FeedRequest) -> FeedBatch:
        with reading_audit(feed_request.home) as database:
            cursor = _load(database, feed_request)
            query = "SELECT * FROM calls WHERE seq > ? ORDER BY seq LIMIT ?"
            rows = database.execute(query, (cursor.after, feed_request.limit)).fetchall()
            cursor.advance(database, _CALLS, rows[-1]["seq"] if rows else cursor.after)
        place = msgspec.json.encode(cursor)
        return FeedBatch(
            [_line(feed_request.export, row) for row in rows],
            place,
            0 if len(rows) == feed_request.limit else math.inf,
        )

    def backlog(self, feed_request: FeedRequest) -> Backlog:
        with reading_audit(feed_request.home) as database:
            query = "SELECT count(*), min(at) FROM calls WHERE seq > ?"
            return Backlog(*database.execute(query, (_load(database, feed_request).after,)).fetchone())


def _load(database: sqlite3.Connection, feed_request: FeedRequest) -> FeedCursor:
    cursor = msgspec.json.decode(feed_request.place, type=FeedCursor) if feed_request.place else FeedCursor()
    last = database.execute("SELECT json_extract(ends, '$.seq') FROM chain_ends").fetchone()
    cursor.rewind_if_lost(database, _CALLS, last[0] if last else 0)
    return cursor


def _line(export: Export, row: sqlite3.Row) -> LogRecord:
    # With the hashes, a copy that is kept elsewhere shows if the log here was rewritten.
    extras = {name: row[name] for name in ("connection", "seq", "hash")}
    fields = {"event": "AuditCall", **shown(dict(row)), **extras}
    return LogRecord(
        resource_of(export, AUDIT_SERVICE, late_namespace(row["at"])),
        {name: value for name, value in fields.items() if isinstance(value, str | int | float)},
        int(row["at"] * 1e9),
        msgspec.json.encode(fields).decode(),
        INFO if row["result"] == "ok" else WARN,
    )
