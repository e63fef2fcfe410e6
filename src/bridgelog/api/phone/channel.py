"""One encrypted connection of a phone, over plain HTTP requests so that it works through any proxy.

The phone posts each message as one frame. It fetches the daemon's lines of JSON with a request that is held
until there are some, and gets them as frames with a two-byte length before each.
"""

import asyncio
import json
import secrets
from contextlib import suppress
from typing import Any

from bridgelog.api.phone.noise import LONGEST_MESSAGE, TAG_BYTES, Handshake

# Under the 30 s after which the strictest proxies give up on a reply.
KEEP_ALIVE_SECONDS = 25
_IDLE_SECONDS = 30
_BUFFER_BYTES = 256 * 1024
_FRAME_BYTES = LONGEST_MESSAGE - TAG_BYTES


class Closed(Exception):
    pass


class Channel:
    def __init__(self, device_id: str, handshake: Handshake) -> None:
        self.id = secrets.token_hex(16)
        self.device_id = device_id
        self.closed = asyncio.Event()
        self._receiving, self._sending = handshake.receiving, handshake.sending
        self._outgoing = bytearray()
        self._has_data = asyncio.Event()
        self._drained = asyncio.Event()
        self._is_polled = False
        self._idle_timer = self._close_later()

    def read(self, frame: bytes) -> bytes:
        return self._receiving.decrypt(frame)

    async def send(self, message: dict[str, Any]) -> None:
        """Queues a message. It waits while the buffer is full, so a slow phone gets fewer, larger updates."""
        while len(self._outgoing) >= _BUFFER_BYTES:
            self._drained.clear()
            await self._drained.wait()
        self._outgoing += json.dumps(message).encode() + b"\n"
        self._has_data.set()

    async def take(self) -> bytes:
        """Returns the queued data as frames, or one empty frame if none comes in `KEEP_ALIVE_SECONDS`."""
        if self._is_polled:
            raise Closed
        self._is_polled = True
        self._idle_timer.cancel()
        if not self._outgoing and not self.closed.is_set():
            self._has_data.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_data.wait(), KEEP_ALIVE_SECONDS)
        if self.closed.is_set():
            raise Closed
        self._is_polled = False
        self._idle_timer = self._close_later()
        plain = bytes(self._outgoing[:_BUFFER_BYTES])
        del self._outgoing[:_BUFFER_BYTES]
        self._drained.set()
        starts = range(0, len(plain) or 1, _FRAME_BYTES)
        frames = [self._sending.encrypt(plain[start : start + _FRAME_BYTES]) for start in starts]
        return b"".join(len(frame).to_bytes(2) + frame for frame in frames)

    def close(self) -> None:
        self.closed.set()
        self._idle_timer.cancel()
        self._has_data.set()

    def _close_later(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.close)
