"""Gives each export a thread of its own, so that a slow receiver keeps no other waiting."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

from bridgelog.host.home import Home
from bridgelog.telemetry.export.registry import Export, Registry
from bridgelog.telemetry.export.sender import Sender

_MOST_AT_ONCE = 32
# The daemon asks for one round at a time, so a round answers without an export that takes longer.
_ROUND_SECONDS = 1
_LOOK_AGAIN_SECONDS = 2
_AFTER_ERROR_SECONDS = 60


class Scheduler:
    def __init__(
        self, home: Home, ending: threading.Event, report: Callable[[Export, Exception], None]
    ) -> None:
        self._registry = Registry(home)
        self._sender = Sender(home)
        self._ending = ending
        self._report = report
        self._threads = ThreadPoolExecutor(_MOST_AT_ONCE)
        self._underway: dict[str, Future[float]] = {}

    def run_due(self) -> float:
        """Sends what is due. Returns when the next round is, which may be never."""
        self._collect()
        earlier = set(self._underway)
        for export in self._registry.all():
            if export.name not in earlier:
                self._underway[export.name] = self._threads.submit(self._send, export)
        wait([sending for name, sending in self._underway.items() if name not in earlier], _ROUND_SECONDS)
        due_at = min(self._collect().values(), default=math.inf)
        # One from an earlier round may have ended without seeing what this round was called for.
        return min(due_at, time.time() + _LOOK_AGAIN_SECONDS) if earlier or self._underway else due_at

    def _collect(self) -> dict[str, float]:
        """When each export that has ended is due again."""
        ended = [name for name, sending in self._underway.items() if sending.done()]
        return {name: self._underway.pop(name).result() for name in ended}

    def _send(self, export: Export) -> float:
        due_at = 0.0
        while due_at <= time.time():
            streams = (stream for stream in export.streams if not self._ending.is_set())
            try:
                due_at = min((self._sender.send(export, each).due_at for each in streams), default=math.inf)
            except Exception as error:
                self._report(export, error)
                return time.time() + _AFTER_ERROR_SECONDS
        return due_at
