"""The size limit of an OTLP request, and the bodies of the replies."""

from typing import Any, Literal

import msgspec
from google.protobuf import json_format  # type: ignore[import-untyped]
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsPartialSuccess,
    ExportLogsServiceResponse,
)
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

Signal = Literal["logs", "traces", "metrics"]
Encoding = Literal["application/x-protobuf", "application/json"]

BODY_BYTES = 64 * 1024 * 1024

# From HTTP's statuses to google.rpc.Code.
_CODES = {400: 3, 401: 16, 405: 12, 408: 4, 413: 8, 415: 3, 429: 8, 503: 14}
# Each signal's response, and the field that counts its rejected records.
_RESPONSES: dict[Signal, tuple[Any, str]] = {
    "logs": (ExportLogsServiceResponse, "rejected_log_records"),
    "traces": (ExportTraceServiceResponse, "rejected_spans"),
    "metrics": (ExportMetricsServiceResponse, "rejected_data_points"),
}


class Refusal(Exception):
    """Rejects a whole request with an HTTP status. `message` quotes none of the request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message

    def body(self, encoding: Encoding) -> bytes:
        """Encodes the refusal as a google.rpc.Status."""
        code = _CODES[self.status]
        if encoding == "application/json":
            return msgspec.json.encode({"code": code, "message": self.message})
        # opentelemetry-proto has no class for a Status. This one has the same two fields on the wire.
        status = ExportLogsPartialSuccess(rejected_log_records=code, error_message=self.message)
        return bytes(status.SerializeToString())


def too_large() -> Refusal:
    return Refusal(413, f"A request may have {BODY_BYTES >> 20} MiB, also once it is decompressed.")


def success(signal: Signal, encoding: Encoding, rejected: int) -> bytes:
    """Encodes the reply to an accepted request, of which `rejected` records were malformed."""
    response_type, count = _RESPONSES[signal]
    why = "Malformed records were skipped. The others were accepted."
    response = response_type(partial_success={count: rejected, "error_message": why} if rejected else None)
    if encoding == "application/json":
        return msgspec.json.encode(json_format.MessageToDict(response))
    return bytes(response.SerializeToString())
