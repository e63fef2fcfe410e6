"""What the daemon asks of its worker. Each message is a length and a pickle, on a socket that only they hold."""

import pickle
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bridgelog.telemetry.ingest.otlp.wire import Encoding, Signal
from bridgelog.telemetry.ingest.transcripts.carrying import Load
from bridgelog.telemetry.observations import Observation

LENGTH = struct.Struct("!Q")


@dataclass(frozen=True, slots=True)
class Export:
    """An OTLP request. The answer is the number of malformed records."""

    person: int
    at: float
    signal: Signal
    encoding: Encoding
    gzipped: bool
    body: bytes


@dataclass(frozen=True, slots=True)
class Hook:
    """The answer lists the transcripts that are complete as of this event."""

    person: int
    at: float
    cli: str
    payload: bytes


@dataclass(frozen=True, slots=True)
class Observations:
    person: int
    observations: list[Observation]


@dataclass(frozen=True, slots=True)
class Transcripts:
    person: int
    paths: list[Path]


@dataclass(frozen=True, slots=True)
class Carried:
    """The answer is a `Receipt`."""

    person: int
    load: Load
    data: bytes


@dataclass(frozen=True, slots=True)
class Question:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Round:
    """Sends the exports that are due. The answer is when the next are."""


Delivery = Export | Hook | Observations
Write = Delivery | Transcripts | Carried
Request = Write | Question | Round


@dataclass(frozen=True, slots=True)
class Answer:
    number: int
    value: Any = None
    error: Exception | None = None


def framed(message: tuple[int, Request] | Answer) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(data)) + data
