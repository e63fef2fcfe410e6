"""Posts one request to an OTLP receiver, and interprets the response according to the specification."""

import gzip
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from enum import Enum, auto
from typing import Any

import httpx2
from google.protobuf import json_format  # type: ignore[import-untyped]
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from bridgelog.host import http_client
from bridgelog.telemetry.export.credentials import PROXY, headers_in, is_loopback
from bridgelog.telemetry.ingest.otlp.wire import Signal
from bridgelog.vault.secret import Secret

# For the whole request, from looking up the host to the answer's last byte.
_REQUEST_SECONDS = 15
_MESSAGE_CHARACTERS = 300
_LONGEST_QUIET_SECONDS = 3600
_PROTOBUF = "application/x-protobuf"
_WRONG_LOGIN = (401, 403, 407)
_WRONG_ADDRESS = (404, 405, 415)
_RESPONSES = {
    "logs": (logs.ExportLogsServiceResponse, "rejected_log_records"),
    "traces": (traces.ExportTraceServiceResponse, "rejected_spans"),
    "metrics": (metrics.ExportMetricsServiceResponse, "rejected_data_points"),
}


class Disposition(Enum):
    """What a response means for the batch."""

    ACCEPTED = auto()
    # The receiver rejects the batch as it is, so it is sent again only at the user's request.
    REFUSED = auto()
    TOO_LARGE = auto()
    # The receiver cannot be reached, or asks for a pause.
    RETRY_LATER = auto()
    # A 5xx or 408: either the receiver or the batch is at fault. Alloy answers 500 for a store's 400 or 413.
    FAILED = auto()
    # It hung up or ran out of time, which a smaller batch may avoid.
    UNANSWERED = auto()
    # The address or the login is wrong. That says nothing of the batch, and dropping it would drop them all.
    BLOCKED = auto()


@dataclass(frozen=True, slots=True)
class ReceiverReply:
    disposition: Disposition
    message: str = ""
    # How many records of an accepted batch were rejected.
    rejected: int = 0
    quiet_seconds: float = 0


def post(base: str, signal: Signal, body: bytes, secrets: Mapping[str, Secret]) -> ReceiverReply:
    """Blocks for at most `_REQUEST_SECONDS`. Call it in a thread that has no event loop."""
    headers = httpx2.Headers(headers_in(secrets))
    headers.update({"Content-Type": _PROTOBUF, "Accept-Encoding": "identity"})
    if not is_loopback(base):
        body, headers["Content-Encoding"] = gzip.compress(body, 5), "gzip"
    proxy = secrets[PROXY].reveal() if PROXY in secrets else None
    try:
        response, answer = http_client.post(
            f"{base}/v1/{signal}", headers, body, proxy=proxy, seconds=_REQUEST_SECONDS
        )
    except TimeoutError:
        return ReceiverReply(Disposition.UNANSWERED, f"The receiver did not answer in {_REQUEST_SECONDS} s.")
    except http_client.SEND_ERRORS as error:
        hung_up = isinstance(error, httpx2.ReadError | httpx2.WriteError | httpx2.RemoteProtocolError)
        cause = _sanitized(http_client.root_cause(error), secrets)
        return ReceiverReply(
            Disposition.UNANSWERED if hung_up else Disposition.RETRY_LATER,
            f"The receiver cannot be reached: {cause}",
        )
    return _interpret(response, answer, signal, secrets)


def _interpret(
    response: httpx2.Response, body: bytes, signal: Signal, secrets: Mapping[str, Secret]
) -> ReceiverReply:
    status = response.status_code
    media = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if 200 <= status < 300:
        if media == "text/html" and body:
            return ReceiverReply(
                Disposition.BLOCKED, "The answer is a web page. Check that the URL is an OTLP receiver's."
            )
        rejected, why = _partial_success(signal, media, body)
        return ReceiverReply(
            Disposition.ACCEPTED,
            f"The receiver took only a part. {_sanitized(why, secrets)}".strip(),
            rejected,
        )
    message = f"The receiver answered {status}. {_sanitized(_error_message(media, body), secrets)}".strip()
    if status in (408, 429) or status >= 500:
        quiet = _quiet_seconds(response.headers.get("Retry-After", ""))
        return ReceiverReply(
            Disposition.RETRY_LATER if quiet or status == 429 else Disposition.FAILED,
            message,
            quiet_seconds=quiet,
        )
    if status in _WRONG_LOGIN:
        return ReceiverReply(Disposition.BLOCKED, f"{message} Check the credentials.")
    if status in _WRONG_ADDRESS or status < 400:
        return ReceiverReply(
            Disposition.BLOCKED, f"{message} Check that the URL takes {signal} over OTLP/HTTP."
        )
    return ReceiverReply(Disposition.TOO_LARGE if status == 413 else Disposition.REFUSED, message)


def _partial_success(signal: Signal, media: str, body: bytes) -> tuple[int, str]:
    shape, count = _RESPONSES[signal]
    answer: Any = shape()
    try:
        if media == "application/json":
            json_format.Parse(body, answer, ignore_unknown_fields=True)
        else:
            answer.ParseFromString(body)
    except (DecodeError, json_format.ParseError, UnicodeError):
        return 0, ""
    return max(getattr(answer.partial_success, count), 0), answer.partial_success.error_message


def _error_message(media: str, body: bytes) -> str:
    # Loki labels its Status as an octet stream.
    if media in (_PROTOBUF, "application/octet-stream"):
        with suppress(DecodeError):
            # A Status has its message in the same field.
            return str(logs.ExportLogsPartialSuccess.FromString(body).error_message)
    return "" if media == "text/html" else body.decode(errors="replace")


def _sanitized(text: str, secrets: Mapping[str, Secret]) -> str:
    """Makes a receiver's text safe to show. It may echo the secrets that it was sent."""
    for secret in secrets.values():
        text = text.replace(secret.reveal(), "[masked:vault]")
    text = " ".join("".join(each if each.isprintable() else " " for each in text).split())
    if len(text) > _MESSAGE_CHARACTERS:
        return f"{text[:_MESSAGE_CHARACTERS]}…"
    return text and f"{text.removesuffix('.')}."


def _quiet_seconds(retry_after: str) -> float:
    try:
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
    except (ValueError, OverflowError):
        return 0
    return min(seconds, _LONGEST_QUIET_SECONDS) if seconds > 0 else 0
