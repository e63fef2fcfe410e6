"""Reads transcript files from their bookmarks, in pieces that are small enough to store at once."""

import copy
import io
import math
import os
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import msgspec

from bridgelog.telemetry.hashing import Hasher
from bridgelog.telemetry.ingest.reader import MALFORMED, Parsed, Reader, Transcript
from bridgelog.telemetry.ingest.transcripts.lines import LONGEST_LINE, Block, blocks, parsed, whole_lines
from bridgelog.telemetry.ledger.bookmarks import Bookmark
from bridgelog.telemetry.observations import Observation

_LINES_A_PIECE = 2_000
_LINES_TO_RECOGNISE = 1_000
_SEALED_BYTES = 4_096


class Job(msgspec.Struct):
    """A file to read, and where to start."""

    path: Path
    # As the file was before it was read, so that whatever is added meanwhile is noticed the next time.
    stamp: str
    size: int
    bookmark: Bookmark


class Piece(msgspec.Struct):
    """What was read from one stretch of a file, with the bookmark at its end."""

    path: Path
    bookmark: Bookmark
    observations: list[Observation] = []
    lines: int = 0
    bad_lines: int = 0
    # Why the file could not be read. The bookmark then stays as it was.
    error: str | None = None

    @property
    def is_last(self) -> bool:
        """Whether the file is done. If not, reading can go on from this piece's bookmark."""
        return bool(self.bookmark.stamp or self.error)


def pieces(jobs: Iterable[Job], reader_types: Sequence[type[Reader]], hasher: Hasher) -> Iterator[Piece]:
    """Yields at least one piece for each job, in order."""
    readers = {reader.name: reader(hasher) for reader in reader_types}
    for job in jobs:
        try:
            with job.path.open("rb") as file:
                yield from _File(job, file, readers, hasher).pieces()
        except OSError as error:
            yield Piece(job.path, job.bookmark, error=error.strerror or str(error))


def uploaded_piece(
    path: Path, mark: Bookmark, data: bytes, reader_types: Sequence[type[Reader]], hasher: Hasher
) -> Piece:
    """Reads `data`, which follows the bookmark in a file that this process does not open."""
    readers = {reader.name: reader(hasher) for reader in reader_types}
    return _File(Job(path, "", len(data), mark), io.BytesIO(data), readers, hasher).uploaded()


class _File:
    def __init__(self, job: Job, file: BinaryIO, readers: dict[str, Reader], hasher: Hasher) -> None:
        self._job = job
        self._file = file
        self._readers = readers
        self._hasher = hasher

    def pieces(self) -> Iterator[Piece]:
        job, mark = self._job, self._job.bookmark
        if mark.reader and mark.offset and mark.seal == self._seal(mark.offset):
            yield from self._lines(self._readers[mark.reader], mark)
        elif document := self._document():
            yield document
        elif reader := self._recognise():
            yield from self._lines(reader, Bookmark())
        else:
            yield Piece(job.path, Bookmark(stamp=job.stamp))

    def uploaded(self) -> Piece:
        mark = self._job.bookmark
        if not mark.offset and (document := self._document()):
            return document
        piece = Piece(self._job.path, mark)
        if reader := self._readers.get(mark.reader or "") or self._recognise():
            self._file.seek(0)
            self._read(piece, reader, blocks(self._file))
            mark.reader = reader.name
            mark.offset += self._file.tell()
        return piece

    def _document(self) -> Piece | None:
        """Reads the file as one JSON value, as older Gemini chats are. Such a file is rewritten at each change."""
        job = self._job
        if job.path.suffix == ".jsonl" or job.size > LONGEST_LINE:
            return None
        try:
            row = parsed(self._file.read(LONGEST_LINE).removeprefix(BOM_UTF8), msgspec.json.decode)
        except ValueError:
            return None
        if not (reader := self._reader_of(row)):
            return None
        piece = Piece(job.path, Bookmark(reader.name, stamp=job.stamp))
        self._read(piece, reader, [msgspec.json.encode(row)])
        return piece

    def _recognise(self) -> Reader | None:
        self._file.seek(0)
        for line in islice(whole_lines(self._file), _LINES_TO_RECOGNISE):
            with suppress(ValueError):
                if line and (reader := self._reader_of(parsed(line, msgspec.json.decode))):
                    return reader
        return None

    def _reader_of(self, row: object) -> Reader | None:
        for reader in self._readers.values():
            with suppress(*MALFORMED):
                if isinstance(row, dict) and reader.recognises(row):
                    return reader
        return None

    def _lines(self, reader: Reader, mark: Bookmark) -> Iterator[Piece]:
        self._file.seek(mark.offset)
        source = blocks(self._file)
        while True:
            mark = Bookmark(reader.name, state=copy.deepcopy(mark.state))
            piece = Piece(self._job.path, mark)
            self._read(piece, reader, source, _LINES_A_PIECE)
            mark.offset = self._file.tell()
            mark.seal = self._seal(mark.offset)
            if piece.lines < _LINES_A_PIECE:
                mark.stamp = self._job.stamp
                yield piece
                return
            yield piece

    def _read(
        self, piece: Piece, reader: Reader, source: Iterable[Block | None], enough_lines: float = math.inf
    ) -> None:
        transcript = reader.transcript(self._hasher, piece.path, piece.bookmark.state)
        for block in source:
            rows, unparsed = _rows(transcript, block)
            piece.lines += len(rows) + unparsed
            piece.bad_lines += unparsed
            for row in rows:
                try:
                    transcript.read(row)
                except (*MALFORMED, RecursionError):
                    piece.bad_lines += 1
            if piece.lines >= enough_lines:
                break
        piece.observations = transcript.observations

    def _seal(self, offset: int) -> str:
        """Hashes the file's start and the bytes before `offset`, to notice a file that was replaced."""
        size, descriptor = min(offset, _SEALED_BYTES), self._file.fileno()
        return self._hasher((os.pread(descriptor, size, 0) + os.pread(descriptor, size, offset - size)).hex())


def _rows(transcript: Transcript[Parsed], block: Block | None) -> tuple[list[Parsed], int]:
    """Returns a block's rows, and the number of lines that could not be parsed."""
    if block is None:
        return [], 1
    with suppress(*MALFORMED, RecursionError):
        return transcript.parse_all(block), 0
    rows, unparsed = [], 0
    for line in whole_lines(io.BytesIO(block)):
        try:
            rows.append(parsed(line or b"", transcript.parse))
        except (*MALFORMED, RecursionError):
            unparsed += 1
    return rows, unparsed
