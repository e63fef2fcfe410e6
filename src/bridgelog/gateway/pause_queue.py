"""Keeps a session's paused calls in order, so that after a resume each runs when the one before has ended."""

import asyncio
import bisect
from dataclasses import dataclass
from typing import Any

from bridgelog.core.calls import Call
from bridgelog.guards.pauses import Pauses


@dataclass(slots=True)
class _Place:
    call: Call
    # It has had its turn, and now runs or waits for approval.
    released: bool = False


class PauseQueue:
    """A call that is still paused blocks nothing, since pausing one connection must not stop the others."""

    def __init__(self, pauses: Pauses) -> None:
        self._pauses = pauses
        # By session id, oldest first.
        self._queues: dict[str, list[_Place]] = {}
        self._moved: dict[str, asyncio.Event] = {}
        pauses.listeners.append(self._wake_all)

    def is_paused(self, call: Call) -> bool:
        return self._pauses.holds(call.session, call.connection or "")

    def must_join(self, call: Call) -> bool:
        """A new call may not overtake a queued one. It does pass one that has had its turn, which may run for hours."""
        return self.is_paused(call) or any(not place.released for place in self._ahead_of(call))

    def join(self, call: Call, task: asyncio.Task[Any]) -> None:
        """The call keeps its place until `task` ends."""
        queue = self._queues.setdefault(call.session.id, [])
        if not any(place.call is call for place in queue):
            bisect.insort(queue, _Place(call), key=lambda place: place.call.arrived)
            task.add_done_callback(lambda _: self._leave(call))

    def previous(self, call: Call) -> Call | None:
        """The nearest call that has to end before this one."""
        ahead = self._ahead_of(call)
        return ahead[-1].call if ahead else None

    def release(self, call: Call) -> None:
        self._place(call).released = True

    def moved(self, call: Call) -> asyncio.Event:
        """Set when a pause next changes, or a call leaves this one's queue."""
        return self._moved.setdefault(call.session.id, asyncio.Event())

    def _ahead_of(self, call: Call) -> list[_Place]:
        ahead = []
        for place in self._queues.get(call.session.id, ()):
            if place.call is call or place.call.arrived > call.arrived:
                break
            if place.released or not self.is_paused(place.call):
                ahead.append(place)
        return ahead

    def _place(self, call: Call) -> _Place:
        return next(place for place in self._queues[call.session.id] if place.call is call)

    def _leave(self, call: Call) -> None:
        queue = self._queues[call.session.id]
        queue.remove(self._place(call))
        if not queue:
            del self._queues[call.session.id]
        self._wake(call.session.id)

    def _wake_all(self) -> None:
        for session_id in self._queues:
            self._wake(session_id)

    def _wake(self, session_id: str) -> None:
        if moved := self._moved.pop(session_id, None):
            moved.set()
