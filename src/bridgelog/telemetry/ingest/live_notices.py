"""Caches the warnings about loops and runaway spend in live sessions. Open pages ask for them after each change."""

import asyncio
import time

from bridgelog.telemetry.ingest.client import LedgerClient
from bridgelog.telemetry.insights.live import LIVE_SECONDS, LiveNotice, going_on


class Notices:
    def __init__(self, ledger: LedgerClient) -> None:
        self._ledger = ledger
        self._known: list[LiveNotice] = []
        self._known_as_of = 0.0
        self._lock = asyncio.Lock()

    async def current(self, person: int | None) -> list[LiveNotice]:
        """Returns a person's warnings, or all. Pages share one query, made only after a recent change."""
        async with self._lock:
            now, changed_at = time.time(), self._ledger.changed_at
            if changed_at != self._known_as_of and changed_at > now - LIVE_SECONDS:
                self._known, self._known_as_of = await self._ledger.ask(going_on, now), changed_at
        return [each for each in self._known if each["until"] > now and person in (None, each["person"])]
