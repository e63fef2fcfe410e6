"""Has the worker send exports when there may be something to send. With nothing waiting, there is no timer."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import ExitStack

from bridgelog.core.errors import BridgelogError
from bridgelog.host.home import Home
from bridgelog.telemetry.export.registry import Kind, Registry
from bridgelog.telemetry.ingest.client import LedgerClient

# What arrives meanwhile shares a request.
_GATHER_SECONDS = 3
_AFTER_ERROR_SECONDS = 60

logger = logging.getLogger(__name__)


class Exporting:
    def __init__(self, home: Home, desk: LedgerClient, after_round: Callable[[], None]) -> None:
        self._registry = Registry(home)
        self._desk = desk
        self._after_round = after_round
        self._kinds: set[Kind] = set()
        self._subscription = ExitStack()
        self._due_at = math.inf
        self._timer: asyncio.TimerHandle | None = None
        self._round: asyncio.Task[None] | None = None
        self._is_closed = False

    def reload(self) -> None:
        try:
            self._kinds = {export.kind for export in self._registry.all()}
        except BridgelogError as error:
            logger.error("The exports cannot be read: %s", error)
        self._subscription.close()
        if self._kinds - {"audit"}:
            # The bridge's own calls must reach the ledger within the merge delay.
            watching = "events" in self._kinds
            self._subscription.enter_context(self._desk.subscribed(self._soon, watching=watching))
        if self._kinds:
            self._soon()

    def audited(self) -> None:
        if "audit" in self._kinds:
            self._soon()

    def send_now(self) -> None:
        self._plan(time.time())

    def close(self) -> None:
        """What still waits leaves after the next start, or with `export flush`."""
        self._is_closed = True
        self._subscription.close()
        for pending in (self._timer, self._round):
            if pending:
                pending.cancel()

    def _soon(self) -> None:
        self._plan(time.time() + _GATHER_SECONDS)

    def _plan(self, at: float) -> None:
        if at < self._due_at:
            self._due_at = at
            self._set_timer()

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._round is None and self._due_at < math.inf and not self._is_closed:
            self._timer = asyncio.get_running_loop().call_later(self._due_at - time.time(), self._begin)

    def _begin(self) -> None:
        self._due_at = math.inf
        self._round = asyncio.create_task(self._make_round())

    async def _make_round(self) -> None:
        try:
            due_at = await self._desk.send_exports()
        except BridgelogError as error:
            logger.error("The exports were not sent: %s", error)
            due_at = time.time() + _AFTER_ERROR_SECONDS
        self._round, self._due_at = None, min(self._due_at, due_at)
        self._set_timer()
        self._after_round()
