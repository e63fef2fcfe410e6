"""Saves changes that must take effect even when the database cannot be written, as on a full disk."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable, Hashable

from bridgelog.core.errors import BridgelogError
from bridgelog.store.database import transaction

_RETRY_SECONDS = 0.5

logger = logging.getLogger(__name__)


class UnsavedError(BridgelogError):
    pass


class Saver:
    """Commits each change at once, or keeps it and tries again. Its owner applies a kept change from memory.

    `changed` is called when `problem` changes. Without it there is no daemon to try again, so a failure raises.
    """

    def __init__(self, database: sqlite3.Connection, changed: Callable[[], None] | None) -> None:
        self._database = database
        self._changed = changed
        self._waiting: dict[Hashable, Callable[[], object]] = {}
        self._retry: asyncio.TimerHandle | None = None
        self.problem: str | None = None
        self.changes = 0

    def __contains__(self, key: Hashable) -> bool:
        return key in self._waiting

    def save(self, key: Hashable, write: Callable[[], object]) -> None:
        """Runs `write` in a transaction, or keeps it for a retry. It replaces a waiting write with the same key."""
        self.changes += 1
        self._waiting[key] = write
        self._flush()
        if self._changed is None:
            self.require_saved()

    def require_saved(self) -> None:
        """Raises unless all waiting writes can be saved. Call it before a change that one of them would undo."""
        if self._waiting:
            self._flush()
        if self.problem:
            raise UnsavedError(f"bridgelog.db cannot be written ({self.problem}), so nothing was changed.")

    def close(self) -> None:
        if self._waiting:
            self._flush()
        if self._retry:
            self._retry.cancel()
        if self.problem:
            logger.error("Unsaved pauses and revocations end with the daemon: %s", self.problem)

    def _flush(self) -> None:
        if self._retry:
            self._retry.cancel()
        earlier, self.problem, self._retry = self.problem, None, None
        try:
            with transaction(self._database):
                for write in self._waiting.values():
                    write()
            self._waiting.clear()
        except sqlite3.DatabaseError as error:
            self.problem = str(error)
        if self._changed is None:
            return
        if self.problem:
            self._retry = asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._flush)
        if self.problem != earlier:
            logger.error(
                "bridgelog.db %s", f"cannot be written: {self.problem}" if self.problem else "works again"
            )
            self._changed()
