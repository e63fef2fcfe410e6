"""What the daemon's own loop needs of OTLP: its limit, and its two replies, written without protobuf's library."""

import json
from typing import Literal

Signal = Literal["logs", "traces", "metrics"]
Encoding = Literal["application/x-protobuf", "application/json"]

BODY_BYTES = 64 * 1024 * 1024

# From HTTP's statuses to google.rpc.Code.
_CODES = {400: 3, 401: 16, 405: 12, 408: 4, 413: 8, 415: 3, 429: 8, 503: 14}
_REJECTED = {"logs": "rejectedLogRecords", "traces": "rejectedSpans", "metrics": "rejectedDataPoints"}


class Refusal(Exception):
    """The whole request fails. `message` quotes none of it."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message

    def body(self, encoding: Encoding) -> bytes:
        """A google.rpc.Status."""
        if encoding == "application/json":
            return json.dumps({"code": _CODES[self.status], "message": self.message}).encode()
        return _number_and_text(_CODES[self.status], self.message)


def too_large() -> Refusal:
    return Refusal(413, f"A request may have {BODY_BYTES >> 20} MiB, also once it is decompressed.")


def success(signal: Signal, encoding: Encoding, rejected: int) -> bytes:
    why = "Malformed records were skipped. The others were accepted."
    if encoding == "application/json":
        partial = {"partialSuccess": {_REJECTED[signal]: str(rejected), "errorMessage": why}}
        return json.dumps(partial if rejected else {}).encode()
    return b"\x0a" + _delimited(_number_and_text(rejected, why)) if rejected else b""


def _number_and_text(number: int, text: str) -> bytes:
    """Both a Status and a partial success have an integer as field 1 and a string as field 2."""
    return b"\x08" + _varint(number) + b"\x12" + _delimited(text.encode())


def _delimited(data: bytes) -> bytes:
    return _varint(len(data)) + data


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
