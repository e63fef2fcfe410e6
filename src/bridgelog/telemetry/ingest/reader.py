"""How one agent CLI's hooks, OpenTelemetry and transcripts become facts."""

import io
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import msgspec

from bridgelog.telemetry.hashing import Hasher
from bridgelog.telemetry.ingest.otlp.records import LogRecord, Point, Span
from bridgelog.telemetry.observations import Measure, Observation

Row = dict[str, Any]
Parsed = TypeVar("Parsed")
# What a record of the wrong shape raises in a reader. Its caller skips and counts that one record.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError)
# A larger time is in milliseconds.
_LATEST_SECONDS = 1e11


class Transcript(ABC, Generic[Parsed]):
    """Reads one file, row by row. `state` is saved with the offset: it is small, JSON, and holds no content."""

    def __init__(self, hasher: Hasher, path: Path, state: dict[str, Any]) -> None:
        self.hasher = hasher
        self.path = path
        self.state = state
        # Later rows may add to these, so they are taken last. The next rows go to a new object with the state.
        self.observations: list[Observation] = []

    def parse(self, line: bytes) -> Parsed:
        """A reader may leave out what it never looks at."""
        row: Parsed = msgspec.json.decode(line)
        return row

    def parse_all(self, lines: bytes | memoryview) -> list[Parsed]:
        """May fail on any flaw. The lines then go to `parse` one by one."""
        return list(map(self.parse, io.BytesIO(lines)))

    @abstractmethod
    def read(self, row: Parsed) -> None:
        """Adds to `sightings`. An unknown record adds nothing."""

    def time_of(self, row: Row, field: str = "timestamp") -> float:
        return self.time_at(row.get(field))

    def time_at(self, stamp: Any) -> float:
        """A row with no time has that of the row before it, or else the file's."""
        if stamp and isinstance(stamp, str):
            self.state["at"] = datetime.fromisoformat(stamp).timestamp()
        elif stamp:
            self.state["at"] = stamp / 1000 if stamp > _LATEST_SECONDS else stamp
        elif "at" not in self.state:
            self.state["at"] = self.path.stat().st_mtime if self.path.is_file() else time.time()
        at: float = self.state["at"]
        return at


class Reader(ABC):
    """Keeps nothing between records, so the order of arrival cannot matter."""

    # The word that `hook` and `setup` take.
    name: ClassVar[str]
    agent_tool: ClassVar[str]
    # What the names of its logs and metrics begin with.
    namespace: ClassVar[str]
    transcript: ClassVar[type[Transcript[Any]]]

    def __init__(self, hasher: Hasher) -> None:
        self.hasher = hasher

    @abstractmethod
    def hook(self, payload: Row, at: float) -> Iterable[Observation]: ...

    @abstractmethod
    def sends_as(self, service: str) -> bool:
        """Whether an OTLP `service.name` is this CLI's."""

    @abstractmethod
    def log(self, record: LogRecord) -> Iterable[Observation]: ...

    @abstractmethod
    def span(self, span: Span) -> Iterable[Observation]: ...

    @abstractmethod
    def point(self, point: Point) -> Iterable[Measure]: ...

    @abstractmethod
    def keeps(self, record: LogRecord | Span | Point) -> str | None:
        """The name under which a native record is kept for export. The CLI's inner noise has none."""

    @abstractmethod
    def bridge_call(self, meta: Mapping[str, Any]) -> tuple[str | None, str | None]:
        """The key of the tool event, and the session, as far as an MCP call's `_meta` tells them."""

    @abstractmethod
    def transcript_folders(self) -> list[Path]:
        """Where the CLI keeps transcripts, found from the environment as the CLI does."""

    def followed_folders(self) -> list[Path]:
        """The folders that hold its transcripts, those of projects yet to come too."""
        return self.transcript_folders()

    @classmethod
    def transcripts_of(cls, payload: Row) -> list[Path]:
        """The files that hold the session of a hook's event. They need not exist."""
        named = map(payload.get, ("transcript_path", "agent_transcript_path"))
        return [Path(path) for path in named if isinstance(path, str)]

    @abstractmethod
    def recognises(self, row: Row) -> bool:
        """Whether this row shows that a file is one of this CLI's transcripts."""
