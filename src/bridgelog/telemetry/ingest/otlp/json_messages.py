"""OTLP's JSON, typed under the field names of its protobuf classes so that one walk reads both.

A record stays raw until it is read, so that a malformed one fails alone. Unknown fields are skipped.
"""

from typing import Any

from msgspec import Raw, Struct


class _Message(Struct, rename="camel", gc=False):
    pass


class AnyValue(_Message):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    array_value: "Array | None" = None
    kvlist_value: "Pairs | None" = None


class KeyValue(_Message):
    key: str = ""
    value: AnyValue | None = None


class Array(_Message):
    values: list[AnyValue] | None = None


class Pairs(_Message):
    values: list[KeyValue] | None = None


class _Attributed(_Message):
    attributes: list[KeyValue] | None = None


class JsonLogRecord(_Attributed):
    time_unix_nano: int | None = None
    observed_time_unix_nano: int | None = None
    severity_number: Any = None
    event_name: str | None = None
    body: AnyValue | None = None
    trace_id: str | None = None
    span_id: str | None = None


class SpanStatus(_Message):
    code: int | str | None = None


class JsonSpan(_Attributed):
    name: str = ""
    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    kind: Any = None
    start_time_unix_nano: int | None = None
    end_time_unix_nano: int | None = None
    status: SpanStatus | None = None


class DataPoint(_Attributed):
    start_time_unix_nano: int | None = None
    time_unix_nano: int | None = None
    as_double: float | None = None
    as_int: int | None = None
    count: int | None = None
    sum: float | None = None
    explicit_bounds: list[float] | None = None
    bucket_counts: list[int] | None = None
    flags: int | None = None


class Data(_Message):
    data_points: list[Raw] | None = None
    aggregation_temporality: int | str | None = None
    is_monotonic: bool | None = None


class Metric(_Message):
    name: str = ""
    unit: str | None = None
    gauge: Data | None = None
    sum: Data | None = None
    histogram: Data | None = None
    exponential_histogram: Data | None = None


class InstrumentationScope(_Message):
    log_records: list[Raw] | None = None
    spans: list[Raw] | None = None
    metrics: list[Raw] | None = None


class Origin(_Message):
    resource: _Attributed | None = None
    scope_logs: list[InstrumentationScope] | None = None
    scope_spans: list[InstrumentationScope] | None = None
    scope_metrics: list[InstrumentationScope] | None = None


class Request(_Message):
    resource_logs: list[Origin] | None = None
    resource_spans: list[Origin] | None = None
    resource_metrics: list[Origin] | None = None
