"""The write lock that the worker and `bridgelog import` share.

It is SQLite's own lock. A process that waits for it also holds a shared lock on a file, so that a long run of
transactions can pause only when someone waits. Nobody blocks on the file: a stopped process cannot hang the others.
"""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bridgelog.store.database import transaction

TIMEOUT_MS = 60_000
# SQLite's own retries back off, and would leave the ledger idle for up to 100 ms at each handover.
_RETRY_MS = 3
_LONGEST_PAUSE_SECONDS = 0.1


class WriteLock:
    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._database = database
        self._file = os.open(path.with_name(f".{path.name}-turns.lock"), os.O_CREAT | os.O_RDWR, 0o600)

    def close(self) -> None:
        os.close(self._file)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with ExitStack() as stack:
            end = time.monotonic() + TIMEOUT_MS / 1000
            with self._waiting():
                while True:
                    try:
                        stack.enter_context(transaction(self._database))
                        break
                    except sqlite3.OperationalError as error:
                        if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > end:
                            raise
            yield

    def has_waiters(self) -> bool:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        fcntl.flock(self._file, fcntl.LOCK_UN)
        return False

    def yield_to_waiters(self) -> None:
        """Pauses briefly while another writer waits. Call it between two transactions."""
        end = time.monotonic() + _LONGEST_PAUSE_SECONDS
        while self.has_waiters() and time.monotonic() < end:
            time.sleep(_RETRY_MS / 1000)

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        with suppress(BlockingIOError):
            fcntl.flock(self._file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        self._database.execute(f"PRAGMA busy_timeout = {_RETRY_MS}")
        try:
            yield
        finally:
            fcntl.flock(self._file, fcntl.LOCK_UN)
            self._database.execute(f"PRAGMA busy_timeout = {TIMEOUT_MS}")
