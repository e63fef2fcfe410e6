"""Decides, in the daemon, when to ask the worker to send exports. No timer runs while there is nothing to send."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import ExitStack

from bridgelog.core.errors import BridgelogError
from bridgelog.host.home import Home
from bridgelog.telemetry.export.registry import ExportRegistry, Kind
from bridgelog.telemetry.ingest.client import LedgerClient

# Records that arrive within this time share a request.
_BATCH_SECONDS = 3
_AFTER_ERROR_SECONDS = 60

logger = logging.getLogger(__name__)


class ExportTimer:
    def __init__(self, home: Home, ledger: LedgerClient, after_send: Callable[[], None]) -> None:
        self._registry = ExportRegistry(home)
        self._ledger = ledger
        self._after_send = after_send
        self._kinds: set[Kind] = set()
        self._subscription = ExitStack()
        self._due_at = math.inf
        self._timer: asyncio.TimerHandle | None = None
        self._sending: asyncio.Task[None] | None = None
        self._is_closed = False

    def reload(self) -> None:
        """Reads the configured exports again, and subscribes to the ledger if one needs it."""
        try:
            self._kinds = {export.kind for export in self._registry.all()}
        except BridgelogError as error:
            logger.error("The exports cannot be read: %s", error)
        self._subscription.close()
        if self._kinds - {"audit"}:
            # The bridge's own calls must reach the ledger within the merge delay.
            watching = "events" in self._kinds
            self._subscription.enter_context(self._ledger.subscribed(self._send_soon, watching=watching))
        if self._kinds:
            self._send_soon()

    def audited(self) -> None:
        """Called after each write to the audit log."""
        if "audit" in self._kinds:
            self._send_soon()

    def send_now(self) -> None:
        self._schedule(time.time())

    def close(self) -> None:
        """Stops the timer. Unsent records go out after the next start, or with `export flush`."""
        self._is_closed = True
        self._subscription.close()
        for pending in (self._timer, self._sending):
            if pending:
                pending.cancel()

    def _send_soon(self) -> None:
        self._schedule(time.time() + _BATCH_SECONDS)

    def _schedule(self, at: float) -> None:
        if at < self._due_at:
            self._due_at = at
            self._set_timer()

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._sending is None and self._due_at < math.inf and not self._is_closed:
            self._timer = asyncio.get_running_loop().call_later(self._due_at - time.time(), self._begin)

    def _begin(self) -> None:
        self._due_at = math.inf
        self._sending = asyncio.create_task(self._send())

    async def _send(self) -> None:
        try:
            due_at = await self._ledger.send_exports()
        except BridgelogError as error:
            logger.error("The exports were not sent: %s", error)
            due_at = time.time() + _AFTER_ERROR_SECONDS
        self._sending, self._due_at = None, min(self._due_at, due_at)
        self._set_timer()
        self._after_send()
