"""Keeps audit rows through a stop or a crash while `audit.db` cannot be written, as on a full disk.

Rows are written over a file of zeros, whose blocks were allocated while there was room. Those that do not fit, or
that a copy-on-write file system refuses, are counted in the name of an empty file, since a rename needs no room.
"""

import logging
import os
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import msgspec

from bridgelog.records.audit.activity import ActivityLine
from bridgelog.records.audit.rows import Row

_BYTES = 1024 * 1024
_COUNTER = ".audit-unsaved"

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Unsaved:
    """Counts of the rows that could not be saved anywhere, and the times of the first and the last."""

    in_memory: int = 0
    lost: int = 0
    first: int = 0
    last: int = 0


class Spill:
    def __init__(self, audit: Path) -> None:
        self.path = audit.with_suffix(".spill")
        self._counter = next(audit.parent.glob(f"{_COUNTER}-*"), None)
        self.unsaved = Unsaved(*map(int, self._counter.name.split("-")[2:])) if self._counter else Unsaved()
        try:
            content = self.path.read_bytes()
        except FileNotFoundError:
            content = b""
        self._size = len(content)
        # A line that a crash cut short is written over.
        lines = content.partition(b"\0")[0].split(b"\n")[:-1]
        self._end = sum(len(line) + 1 for line in lines)
        # By call, the latest of each.
        self.found: dict[str, tuple[Row, ActivityLine | None]] = {}
        for text in lines:
            with suppress(ValueError, TypeError, KeyError):
                row, line = msgspec.json.decode(text)
                self.found[row["id"]] = row, ActivityLine(*line) if line else None

    @property
    def is_empty(self) -> bool:
        return not self._end and self.unsaved == Unsaved()

    def add(self, row: Row, line: ActivityLine | None) -> bool:
        """Appends a row, and says whether it was saved."""
        text = msgspec.json.encode([row, line and tuple(line)]) + b"\n"
        if self._end + len(text) > _BYTES or not self._write(text, self._end):
            return False
        self._end += len(text)
        return True

    def count(self, unsaved: Unsaved) -> None:
        counter = self.path.with_name("-".join([_COUNTER, *map(str, astuple(unsaved))]))
        self.unsaved = unsaved
        try:
            if self._counter is None:
                counter.touch(0o600)
            elif counter != self._counter:
                self._counter.rename(counter)
            self._counter = counter
        except OSError as error:
            logger.error(
                "The audit rows that are only in memory cannot be counted on disk: %s", error.strerror
            )

    def reset(self) -> None:
        """Empties the file, and allocates its blocks if that is not done yet."""
        length = _BYTES if self._size < _BYTES else self._end
        if length and self._write(bytes(length), 0):
            self._size = _BYTES
        self._end = 0
        self.count(Unsaved())

    def _write(self, data: bytes, offset: int) -> bool:
        with suppress(OSError), open(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600), "wb", 0) as file:
            return os.pwrite(file.fileno(), data, offset) == len(data)
        return False
