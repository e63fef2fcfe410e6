"""Shares a flood of OTLP with a second worker. One unpacks while the other writes, and order does not matter."""

import asyncio
import math
import time
from typing import Any

from bridgelog.host.cpus import usable_cores
from bridgelog.host.home import Home
from bridgelog.telemetry.ingest.messages import Export, Request
from bridgelog.telemetry.ingest.worker_process import WorkerProcess

# Some 1,500 records a second. Below that, a second process is not worth its memory.
_FLOOD_BYTES_A_SECOND = 2**20
_USUAL_COMPRESSION = 10
# An agent at work makes its next call within about this time.
_SECONDS_BETWEEN_CALLS = 5


class Crew:
    def __init__(self, home: Home) -> None:
        self._main, self._spare = WorkerProcess(home), WorkerProcess(home)
        self._exports_waiting = {self._main: 0, self._spare: 0}
        self._cores = usable_cores()
        self._calls_expected_until = 0.0
        self._bytes_a_second = self._measured_at = 0.0

    def expect_calls(self) -> None:
        """Keeps a core free for them. A call takes twice as long with none, however low the workers' priority."""
        self._calls_expected_until = time.monotonic() + _SECONDS_BETWEEN_CALLS

    async def request(self, request: Request) -> Any:
        if not isinstance(request, Export):
            return await self._main.request(request)
        waiting = self._exports_waiting
        is_shared = self._rate_with(request) > _FLOOD_BYTES_A_SECOND and self._cores_for_ingest() > 1
        link = self._spare if is_shared and waiting[self._spare] < waiting[self._main] else self._main
        waiting[link] += 1
        try:
            return await link.request(request)
        finally:
            waiting[link] -= 1

    async def close(self) -> None:
        await asyncio.gather(self._main.close(), self._spare.close())

    def _cores_for_ingest(self) -> int:
        return self._cores - 1 if time.monotonic() < self._calls_expected_until else self._cores

    def _rate_with(self, export: Export) -> float:
        """A moving average over about a second."""
        now = time.monotonic()
        size = len(export.body) * (_USUAL_COMPRESSION if export.gzipped else 1)
        self._bytes_a_second = self._bytes_a_second * math.exp(self._measured_at - now) + size
        self._measured_at = now
        return self._bytes_a_second
