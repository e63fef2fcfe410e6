"""Sends the exports that are due, each in its own thread, so that a slow receiver delays no other."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

from bridgelog.host.home import Home
from bridgelog.telemetry.export.registry import Export, ExportRegistry
from bridgelog.telemetry.export.sender import Sender

_MOST_AT_ONCE = 32
# The daemon has one `run_due` outstanding at a time, so it returns without waiting for a slower export.
_WAIT_SECONDS = 1
_POLL_SECONDS = 2
_AFTER_ERROR_SECONDS = 60


class Scheduler:
    def __init__(
        self, home: Home, stopping: threading.Event, report: Callable[[Export, Exception], None]
    ) -> None:
        self._registry = ExportRegistry(home)
        self._sender = Sender(home)
        self._stopping = stopping
        self._report = report
        self._threads = ThreadPoolExecutor(_MOST_AT_ONCE)
        self._running: dict[str, Future[float]] = {}

    def run_due(self) -> float:
        """Sends what is due. Returns when to call it again, which may be infinity."""
        self._collect()
        earlier = set(self._running)
        for export in self._registry.all():
            if export.name not in earlier:
                self._running[export.name] = self._threads.submit(self._send, export)
        wait([sending for name, sending in self._running.items() if name not in earlier], _WAIT_SECONDS)
        due_at = min(self._collect().values(), default=math.inf)
        # An export that an earlier call started may have finished without seeing the newest records.
        return min(due_at, time.time() + _POLL_SECONDS) if earlier or self._running else due_at

    def _collect(self) -> dict[str, float]:
        """Removes the finished exports, and returns when each is due again."""
        ended = [name for name, sending in self._running.items() if sending.done()]
        return {name: self._running.pop(name).result() for name in ended}

    def _send(self, export: Export) -> float:
        due_at = 0.0
        while due_at <= time.time():
            streams = (stream for stream in export.streams if not self._stopping.is_set())
            try:
                due_at = min((self._sender.send(export, each).due_at for each in streams), default=math.inf)
            except Exception as error:
                self._report(export, error)
                return time.time() + _AFTER_ERROR_SECONDS
        return due_at
