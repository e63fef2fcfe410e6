"""Encodes records as an OTLP request in protobuf."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_CUMULATIVE, MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import Status, TracesData

from bridgelog import __version__
from bridgelog.telemetry.export.feeds.feed import Record
from bridgelog.telemetry.ingest.otlp.records import Attributes, LogRecord, MetricPoint, Span
from bridgelog.telemetry.ingest.otlp.wire import Signal

_FIELDS = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}
_SCOPE = {"name": "bridgelog", "version": __version__}


def encode(signal: Signal, records: Sequence[Record]) -> bytes:
    by_resource: defaultdict[tuple[Any, ...], list[Any]] = defaultdict(list)
    for record in records:
        by_resource[tuple(record.resource.items())].append(record)
    # On the wire these are the export requests.
    request: Any = {"logs": LogsData, "traces": TracesData, "metrics": MetricsData}[signal]()
    for pairs, group in by_resource.items():
        resource = {"attributes": _attributes(dict(pairs))}
        if signal == "logs":
            scope = {"scope": _SCOPE, "log_records": map(_log, group)}
            request.resource_logs.add(resource=resource, scope_logs=[scope])
        elif signal == "traces":
            scope = {"scope": _SCOPE, "spans": map(_span, group)}
            request.resource_spans.add(resource=resource, scope_spans=[scope])
        else:
            scope = {"scope": _SCOPE, "metrics": _metrics(group)}
            request.resource_metrics.add(resource=resource, scope_metrics=[scope])
    return bytes(request.SerializeToString())


def _attributes(values: Attributes) -> list[dict[str, Any]]:
    return [{"key": key, "value": {_FIELDS[type(value)]: value}} for key, value in values.items()]


def _log(record: LogRecord) -> dict[str, Any]:
    return {
        "time_unix_nano": record.at_ns,
        # Required. The time of sending would make a batch that is sent again look new.
        "observed_time_unix_nano": record.at_ns,
        "severity_number": record.severity,
        "body": {"string_value": record.body},
        "attributes": _attributes(record.attributes),
        "trace_id": _id(record.trace_id, 16),
        "span_id": _id(record.span_id, 8),
    }


def _span(span: Span) -> dict[str, Any]:
    return {
        "name": span.name,
        "kind": span.kind,
        "trace_id": _id(span.trace_id, 16),
        "span_id": _id(span.span_id, 8),
        "parent_span_id": _id(span.parent_id, 8),
        "start_time_unix_nano": span.start_ns,
        "end_time_unix_nano": span.end_ns,
        "attributes": _attributes(span.attributes),
        "status": {"code": Status.STATUS_CODE_ERROR if span.failed else Status.STATUS_CODE_UNSET},
    }


def _id(text: str, size: int) -> bytes:
    """Decodes a hex id. One of the wrong size is dropped, or the receiver would refuse the whole request."""
    return bytes.fromhex(text) if len(text) == 2 * size else b""


def _metrics(points: list[MetricPoint]) -> list[dict[str, Any]]:
    metrics: dict[tuple[str, str], dict[str, Any]] = {}
    for point in points:
        data: dict[str, Any] = {"aggregation_temporality": AGGREGATION_TEMPORALITY_CUMULATIVE}
        values: dict[str, Any] = {"as_double": point.value}
        if point.count is not None:
            kind = "histogram"
            values = {"sum": point.value, "count": point.count}
            values |= {"explicit_bounds": point.bounds, "bucket_counts": point.buckets}
        elif point.monotonic:
            kind, data["is_monotonic"] = "sum", True
        else:
            kind, data = "gauge", {}
        new = {"name": point.name, "unit": point.unit, kind: data | {"data_points": []}}
        metrics.setdefault((point.name, kind), new)[kind]["data_points"].append(
            {
                "attributes": _attributes(point.attributes),
                "start_time_unix_nano": point.start_ns,
                "time_unix_nano": point.at_ns,
                **values,
            }
        )
    return list(metrics.values())
