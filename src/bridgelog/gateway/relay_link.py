"""Tells a relay how far each of its calls has come, so that it can answer truly for a dead or frozen daemon.

A relay gives each call a deadline. Once that has passed, it reads the notes that have arrived, and tells its agent
that a call without one never ran. So the daemon first sends the note and then reads the clock: either the relay
sees the note, or the daemon sees that it is too late and drops the call.
"""

import asyncio
import time
from contextlib import suppress

import msgspec

from bridgelog.core.calls import CallFailure, Cause
from bridgelog.host.relay_protocol import NOTE_KEY, STARTED, WAITING

# A note waits only while its relay does not read, as when the agent is suspended.
_SEND_SECONDS = 10


class RelayLink:
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        # So that `drain` returns only when the kernel has every byte, which a kill cannot take back.
        writer.transport.set_write_buffer_limits(0)

    async def note(self, *fields: str) -> bool:
        """Sends a note, and says whether it has left this process."""
        if not self._writer.is_closing():
            self._writer.write(msgspec.json.encode({NOTE_KEY: fields}) + b"\n")
        if self._writer.transport.get_write_buffer_size():
            with suppress(ConnectionError, TimeoutError):
                await asyncio.wait_for(self._writer.drain(), _SEND_SECONDS)
                return True
            return False
        return True


class RelayedCall:
    """Sends the notes about one call. Each method raises `CallFailure` if the relay may have given the call up."""

    def __init__(self, link: RelayLink, call_id: str, deadline: float) -> None:
        self._link = link
        self._call_id = call_id
        # On the monotonic clock. None once the relay knows that the call may start at any time.
        self._deadline: float | None = deadline
        self.has_started = False

    def require_in_time(self) -> None:
        if self._deadline is not None and time.monotonic() >= self._deadline:
            raise _too_late()

    async def waiting(self) -> None:
        """Says that the call has not started, and may do so after its deadline."""
        await self._send(WAITING)

    async def starting(self) -> None:
        self.has_started = True
        await self._send(STARTED)

    async def joining(self, operation_id: str) -> None:
        """Says that the call repeats an earlier one, and so has that one's state."""
        await self._link.note(self._call_id, operation_id)

    async def _send(self, state: str) -> None:
        if not await self._link.note(self._call_id, state):
            raise _too_late()
        self.require_in_time()
        self._deadline = None


def _too_late() -> CallFailure:
    return CallFailure(Cause.TOO_LATE, "Nothing ran, because Bridgelog was stalled. Send the call again.")
