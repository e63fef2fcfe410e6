"""The interface of a feed, and the resource attributes of its records."""

import time
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from bridgelog.host.home import Home
from bridgelog.telemetry.export.registry import Export
from bridgelog.telemetry.ingest.otlp.records import Attributes, LogRecord, Point, Span
from bridgelog.telemetry.ingest.otlp.wire import Signal

Record = LogRecord | Span | Point

# Loki refuses a line that is an hour behind the newest of its stream.
_LATE_SECONDS = 45 * 60


class FeedRequest(NamedTuple):
    home: Home
    export: Export
    place: bytes | None
    limit: int = 1
    # Do not wait for an event's other sources to be merged.
    immediate: bool = False


class Batch(NamedTuple):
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

    def next(self, feed_request: FeedRequest) -> Batch: ...

    def backlog(self, feed_request: FeedRequest) -> Backlog: ...


def resource_of(export: Export, service: str, namespace: str | None = None) -> Attributes:
    """Returns the resource attributes. Loki indexes all three, and Prometheus derives `job` and `instance`."""
    resource = {"service.name": export.service or service, "service.instance.id": export.machine}
    return resource | ({"service.namespace": namespace} if namespace else {})


def late_namespace(at: float) -> str | None:
    """Returns the namespace for a line that is too old for its usual Loki stream, or None."""
    return "late" if at < time.time() - _LATE_SECONDS else None
