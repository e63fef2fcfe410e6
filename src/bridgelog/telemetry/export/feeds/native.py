"""The feed of the CLIs' own logs, spans and metrics. The policy has already dropped what it does not list."""

import math
import sqlite3

import msgspec

from bridgelog.telemetry.export.feeds.feed import (
    Backlog,
    FeedBatch,
    FeedCursor,
    FeedRequest,
    FeedTable,
    Record,
    late_namespace,
    resource_of,
)
from bridgelog.telemetry.export.feeds.series import Aggregates
from bridgelog.telemetry.export.registry import Export
from bridgelog.telemetry.ingest.otlp.records import LogRecord, MetricPoint
from bridgelog.telemetry.ingest.otlp.wire import Signal
from bridgelog.telemetry.ledger import native
from bridgelog.telemetry.ledger.attribute_policy import POLICY, Use
from bridgelog.telemetry.queries.read_only import reading

_NATIVE = FeedTable("native", "arrived_at")


class _NativePosition(FeedCursor):
    # Saved with the cursor, so that no point is added twice or lost.
    aggregates: Aggregates = msgspec.field(default_factory=Aggregates)


class NativeFeed:
    def __init__(self, signal: Signal) -> None:
        self.signal = signal

    def next(self, feed_request: FeedRequest) -> FeedBatch:
        with reading(feed_request.home) as database:
            place = _load(database, feed_request)
            rows = native.after(database, self.signal, place.after, feed_request.limit)
            has_more = len(rows) == feed_request.limit
            place.advance(database, _NATIVE, rows[-1].seq if has_more else native.last_seq(database))
        records: list[Record] = []
        for row in rows:
            if isinstance(row.record, MetricPoint):
                place.aggregates.add(row.record, row.digest, row.agent_tool)
            # A span without its ids is not valid, and would have its whole batch refused.
            elif isinstance(row.record, LogRecord) or (row.record.trace_id and row.record.span_id):
                records.append(_for_export(feed_request.export, row))
        if self.signal == "metrics" and rows:
            records += place.aggregates.points(feed_request.export)
        return FeedBatch(records, msgspec.msgpack.encode(place), 0 if has_more else math.inf)

    def backlog(self, feed_request: FeedRequest) -> Backlog:
        with reading(feed_request.home) as database:
            return Backlog(*native.waiting(database, self.signal, _load(database, feed_request).after))


def _load(database: sqlite3.Connection, feed_request: FeedRequest) -> _NativePosition:
    place = (
        msgspec.msgpack.decode(feed_request.place, type=_NativePosition)
        if feed_request.place
        else _NativePosition()
    )
    place.rewind_if_lost(database, _NATIVE, native.last_seq(database))
    return place


def _for_export(export: Export, row: native.Stored) -> Record:
    """Moves the resource's attributes, except its labels, to the record. Gemini CLI has its session id there."""
    record = row.record
    attributes = {
        name: value
        for name, value in (record.resource | record.attributes).items()
        if name in POLICY and POLICY[name].use is not Use.LABEL
    }
    namespace = late_namespace(record.at_ns / 1e9) if isinstance(record, LogRecord) else None
    resource = resource_of(export, record.resource.get("service.name", row.agent_tool), namespace)
    return msgspec.structs.replace(
        record, resource=resource, attributes=attributes | {"agent_tool": row.agent_tool}
    )
