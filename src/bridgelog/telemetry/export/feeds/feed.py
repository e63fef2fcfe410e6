"""What all feeds have in common."""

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


class Order(NamedTuple):
    home: Home
    export: Export
    place: bytes | None
    limit: int = 1
    # Nothing is held back for its sources to merge.
    hurry: bool = False


class Batch(NamedTuple):
    records: Sequence[Record]
    # Where the feed stands once these have left.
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

    def next(self, order: Order) -> Batch: ...

    def backlog(self, order: Order) -> Backlog: ...


def resource_of(export: Export, service: str, namespace: str | None = None) -> Attributes:
    """Loki indexes all three, and Prometheus makes `job` and `instance` of them."""
    resource = {"service.name": export.service or service, "service.instance.id": export.machine}
    return resource | ({"service.namespace": namespace} if namespace else {})


def lateness(at: float) -> str | None:
    """The namespace of a line of that time."""
    return "late" if at < time.time() - _LATE_SECONDS else None
