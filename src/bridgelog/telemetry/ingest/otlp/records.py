"""OTLP's records as readers get them, from protobuf or JSON alike. They hold content, so they are not stored."""

from typing import Any

import msgspec

# Plain values, typed as they were sent: CLIs mix strings and numbers. Of a repeated key, the last wins.
Attributes = dict[str, Any]


class LogRecord(msgspec.Struct, gc=False):
    resource: Attributes
    attributes: Attributes
    # The observed time where the record has none of its own.
    at_ns: int
    body: Any = None
    severity: int = 0
    # Ids are lower-case hex, or empty.
    trace_id: str = ""
    span_id: str = ""

    @property
    def event_name(self) -> str:
        name = self.attributes.get("event.name") or self.body
        return name if isinstance(name, str) else ""


class Span(msgspec.Struct, gc=False):
    resource: Attributes
    attributes: Attributes
    name: str
    start_ns: int
    end_ns: int
    trace_id: str
    span_id: str
    parent_id: str = ""
    kind: int = 0
    failed: bool = False


class MetricPoint(msgspec.Struct, gc=False):
    resource: Attributes
    attributes: Attributes
    name: str
    start_ns: int
    at_ns: int
    # A histogram's sum.
    value: float
    cumulative: bool
    unit: str = ""
    # Neither a gauge nor a sum that may fall.
    monotonic: bool = True
    # Only a histogram has these.
    count: int | None = None
    bounds: tuple[float, ...] = ()
    buckets: tuple[int, ...] = ()


Record = LogRecord | Span | MetricPoint
