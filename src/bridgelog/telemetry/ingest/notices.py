"""Loops and runaway spend in live sessions. An open page asks when the ledger has changed, so nothing ticks."""

import asyncio
import time

from bridgelog.telemetry.ingest.client import LedgerClient
from bridgelog.telemetry.insights.live import LIVE_SECONDS, LiveNotice, going_on


class Notices:
    def __init__(self, desk: LedgerClient) -> None:
        self._desk = desk
        self._known: list[LiveNotice] = []
        self._known_as_of = 0.0
        self._asking = asyncio.Lock()

    async def current(self, person: int | None) -> list[LiveNotice]:
        """All pages share one look at the ledger, and without a recent delivery no worker is woken."""
        async with self._asking:
            now, changed_at = time.time(), self._desk.changed_at
            if changed_at != self._known_as_of and changed_at > now - LIVE_SECONDS:
                self._known, self._known_as_of = await self._desk.ask(going_on, now), changed_at
        return [each for each in self._known if each["until"] > now and person in (None, each["person"])]
