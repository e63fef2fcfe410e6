"""Hides the differences between OTLP's protobuf and JSON encodings: values, ids, and when a record is parsed."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from bridgelog.telemetry.ingest.json_repair import well_formed
from bridgelog.telemetry.ingest.otlp import json_messages
from bridgelog.telemetry.ingest.otlp.records import Attributes
from bridgelog.telemetry.ingest.otlp.wire import Encoding, Refusal, Signal

# On the wire these are the export requests.
_PROTOBUF_REQUESTS: dict[Signal, Any] = {"logs": LogsData, "traces": TracesData, "metrics": MetricsData}
_HEX_ID = re.compile("[0-9a-f]{16}(?:[0-9a-f]{16})?")


class Codec(ABC):
    @abstractmethod
    def request(self, signal: Signal, body: bytes) -> Any: ...

    @abstractmethod
    def record_decoder(self, shape: type) -> Callable[[Any], Any]:
        """Returns the function that decodes one record, which JSON leaves raw until then."""

    @abstractmethod
    def has(self, message: Any, field: str) -> bool: ...

    @abstractmethod
    def value(self, value: Any) -> Any:
        """Converts an AnyValue to a plain value. Bytes become None, since no reader uses them."""

    @abstractmethod
    def hex(self, identifier: Any) -> str: ...

    @abstractmethod
    def attributes(self, pairs: Any) -> Attributes:
        """Converts key-value pairs to a dict. Text and integers, the common cases, skip the call of `value`."""

    def id(self, identifier: Any) -> str:
        """Returns a trace or span id in hex. An invalid one is empty, as the specification asks."""
        if not identifier:
            return ""
        text = self.hex(identifier)
        return text if text.strip("0") and _HEX_ID.fullmatch(text) else ""


class _Protobuf(Codec):
    def request(self, signal: Signal, body: bytes) -> Any:
        try:
            return _PROTOBUF_REQUESTS[signal].FromString(body)
        except DecodeError:
            raise Refusal(400, f"The body is not an OTLP {signal} request in protobuf.") from None

    def record_decoder(self, shape: type) -> Callable[[Any], Any]:
        return lambda record: record

    def has(self, message: Any, field: str) -> bool:
        return bool(message.HasField(field))

    def value(self, value: Any) -> Any:
        if text := value.string_value:
            return text
        match kind := value.WhichOneof("value"):
            case "int_value" | "double_value" | "bool_value" | "string_value":
                return getattr(value, kind)
            case "array_value":
                return [self.value(each) for each in value.array_value.values]
            case "kvlist_value":
                return self.attributes(value.kvlist_value.values)
        return None

    def attributes(self, pairs: Any) -> Attributes:
        # A repeated field has no iterator, and Python would end each walk of it with an exception.
        return {
            pair.key: (value := pair.value).string_value or value.int_value or self.value(value)
            for pair in pairs[:]
        }

    def hex(self, identifier: bytes) -> str:
        return identifier.hex()


class _Json(Codec):
    def request(self, signal: Signal, body: bytes) -> Any:
        try:
            return _decoder(json_messages.Request).decode(well_formed(body) or b"{}")
        except (msgspec.DecodeError, RecursionError) as error:
            raise Refusal(400, f"The body is not an OTLP {signal} request in JSON: {error}.") from None

    def record_decoder(self, shape: type) -> Callable[[Any], Any]:
        return _decoder(shape).decode

    def has(self, message: Any, field: str) -> bool:
        return getattr(message, field) is not None

    def value(self, value: json_messages.AnyValue | None) -> Any:
        if value is None:
            return None
        if value.string_value is not None:
            return value.string_value
        if value.int_value is not None:
            return value.int_value
        if value.double_value is not None:
            return value.double_value
        if value.array_value:
            return [self.value(each) for each in value.array_value.values or ()]
        if value.kvlist_value:
            return self.attributes(value.kvlist_value.values)
        return value.bool_value

    def attributes(self, pairs: list[json_messages.KeyValue] | None) -> Attributes:
        return {
            pair.key: ((value := pair.value) and (value.string_value or value.int_value)) or self.value(value)
            for pair in pairs or ()
        }

    def hex(self, identifier: str) -> str:
        return identifier.lower()


@cache
def _decoder(shape: type) -> "msgspec.json.Decoder[Any]":
    # Not strict, because a 64-bit integer may come as a string.
    return msgspec.json.Decoder(shape, strict=False)


CODECS: dict[Encoding, Codec] = {"application/x-protobuf": _Protobuf(), "application/json": _Json()}
