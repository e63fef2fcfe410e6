"""One import."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from operator import itemgetter
from pathlib import Path

import msgspec

from bridgelog.agents.readers import READERS
from bridgelog.host.home import Home
from bridgelog.telemetry.hashing import Hasher
from bridgelog.telemetry.ingest.transcripts.batches import Batch, batches
from bridgelog.telemetry.ingest.transcripts.carrying import carry
from bridgelog.telemetry.ingest.transcripts.files import Job, Piece
from bridgelog.telemetry.ingest.transcripts.finding import candidates
from bridgelog.telemetry.ingest.transcripts.helper import batches_with_helpers
from bridgelog.telemetry.ledger import bookmarks, drafts
from bridgelog.telemetry.ledger.store import Ledger

# Below this, starting other processes takes longer than it saves.
_BIG_BYTES = 32 * 2**20
# Batches that share a transaction share its sums, and write a busy page once. An interruption undoes this much.
_TRANSACTION_SECONDS = 0.5

# Takes the bytes done, and those to do in all.
Progress = Callable[[int, int], None]


class Summary(msgspec.Struct):
    # Transcripts that were read, those with nothing new, and files that are no transcripts.
    files: int = 0
    unchanged: int = 0
    ignored: int = 0
    lines: int = 0
    bad_lines: int = 0
    bad_lines_by_file: dict[str, int] = {}
    # The cause, by path.
    unreadable: dict[str, str] = {}

    def note_unreadable(self, error: OSError) -> None:
        self.unreadable[str(error.filename)] = error.strerror or str(error)

    def note_lines(self, path: str, lines: int, bad_lines: int) -> None:
        self.lines += lines
        self.bad_lines += bad_lines
        if bad_lines:
            self.bad_lines_by_file[path] = self.bad_lines_by_file.get(path, 0) + bad_lines

    def note(self, piece: Piece) -> None:
        path = str(piece.path)
        self.note_lines(path, piece.lines, piece.bad_lines)
        if piece.error:
            self.unreadable[path] = piece.error
        elif not piece.bookmark.reader:
            self.ignored += 1
        elif piece.bookmark.stamp:
            self.files += 1


def own_folders(hasher: Hasher) -> list[Path]:
    """Where the CLIs keep their transcripts, whether or not there are any."""
    return [folder for reader in READERS for folder in reader(hasher).transcript_folders()]


def import_paths(
    ledger: Ledger,
    hasher: Hasher,
    paths: Sequence[Path],
    person: int,
    progress: Progress | None = None,
    *,
    live: bool = False,
) -> Summary:
    """Passes over a path that does not exist. What is stored stays, however the import ends.

    What the daemon catches up on is `live`: it is exported, and read in this process. The rest is history.
    """
    summary = Summary()
    jobs = _jobs(ledger, hasher, paths, summary)
    sizes = {job.path: job.size for job in jobs}
    reached = {job.path: min(job.bookmark.offset, job.size) for job in jobs}
    done, total = 0, sum(sizes.values()) - sum(reached.values())
    read = (batches_with_helpers if total >= _BIG_BYTES and not live else batches)(jobs, hasher, person)
    for batch in read:
        for piece in _store(ledger, hasher, batch, read, imported=not live):
            summary.note(piece)
            offset = sizes[piece.path] if piece.bookmark.stamp or piece.error else piece.bookmark.offset
            done += offset - reached[piece.path]
            reached[piece.path] = offset
        if progress:
            progress(done, total)
        ledger.turns.give_way()
    return summary


def _store(
    ledger: Ledger, hasher: Hasher, first: Batch, more: Iterator[Batch], *, imported: bool
) -> list[Piece]:
    """One transaction. It takes more batches for as long as it is young and no other writer waits."""
    stored: list[Piece] = []
    with _not_suspended(), ledger.writing():
        due = time.monotonic() + _TRANSACTION_SECONDS
        for pieces, packed in chain([first], more):
            ledger.add_heard([drafts.unpack(packed)], imported=imported)
            for piece in pieces:
                bookmarks.save(ledger.database, _name(piece.path, hasher), piece.bookmark)
            stored += pieces
            if time.monotonic() > due or ledger.turns.is_awaited():
                break
    return stored


@contextmanager
def _not_suspended() -> Iterator[None]:
    """Ctrl-Z waits, since a process that stops in a transaction keeps live events out of the ledger."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTSTP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def carry_paths(home: Home, paths: Sequence[Path]) -> Summary:
    """`import_paths` for a user whose daemon is another OS user's."""
    summary = Summary()
    files = candidates(filter(Path.exists, paths), summary.note_unreadable)
    for path, result in carry(home, files, imported=True).items():
        if isinstance(result, OSError):
            summary.note_unreadable(result)
        elif not result.is_transcript:
            summary.ignored += 1
        elif not result.lines:
            summary.unchanged += 1
        else:
            summary.files += 1
            summary.note_lines(str(path), result.lines, result.bad_lines)
    return summary


def _jobs(ledger: Ledger, hasher: Hasher, paths: Sequence[Path], summary: Summary) -> list[Job]:
    """The oldest first. Files of one time share rollups and index pages, which are then written once."""
    jobs = []
    for path in candidates(paths, summary.note_unreadable):
        try:
            status = path.stat()
        except FileNotFoundError:
            continue
        except OSError as error:
            summary.note_unreadable(error)
            continue
        stamp = f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"
        bookmark = bookmarks.load(ledger.database, _name(path, hasher))
        if bookmark.stamp != stamp:
            jobs.append((status.st_mtime, Job(path, stamp, status.st_size, bookmark)))
        elif bookmark.reader:
            summary.unchanged += 1
        else:
            summary.ignored += 1
    return [job for _, job in sorted(jobs, key=itemgetter(0))]


def _name(path: Path, hasher: Hasher) -> str:
    # A file's name need not be valid text.
    return hasher(bytes(path).hex())
