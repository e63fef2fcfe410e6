"""One encrypted connection of a phone, carried by plain requests so that any proxy passes it.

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
_SILENCE_SECONDS = 30
_WAITING_BYTES = 256 * 1024
_FRAME_BYTES = LONGEST_MESSAGE - TAG_BYTES


class Closed(Exception):
    pass


class Channel:
    def __init__(self, device_id: str, handshake: Handshake) -> None:
        self.id = secrets.token_hex(16)
        self.device_id = device_id
        self.closed = asyncio.Event()
        self._receiving, self._sending = handshake.receiving, handshake.sending
        self._waiting = bytearray()
        self._news = asyncio.Event()
        self._taken = asyncio.Event()
        self._is_polled = False
        self._silence = self._close_later()

    def read(self, frame: bytes) -> bytes:
        return self._receiving.decrypt(frame)

    async def send(self, message: dict[str, Any]) -> None:
        """Waits while the phone is behind, so that a slow one gets fewer, larger updates."""
        while len(self._waiting) >= _WAITING_BYTES:
            self._taken.clear()
            await self._taken.wait()
        self._waiting += json.dumps(message).encode() + b"\n"
        self._news.set()

    async def take(self) -> bytes:
        """The next frames. With nothing to tell, it is an empty one after `KEEP_ALIVE_SECONDS`."""
        if self._is_polled:
            raise Closed
        self._is_polled = True
        self._silence.cancel()
        if not self._waiting and not self.closed.is_set():
            self._news.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), KEEP_ALIVE_SECONDS)
        if self.closed.is_set():
            raise Closed
        self._is_polled = False
        self._silence = self._close_later()
        plain = bytes(self._waiting[:_WAITING_BYTES])
        del self._waiting[:_WAITING_BYTES]
        self._taken.set()
        starts = range(0, len(plain) or 1, _FRAME_BYTES)
        frames = [self._sending.encrypt(plain[start : start + _FRAME_BYTES]) for start in starts]
        return b"".join(len(frame).to_bytes(2) + frame for frame in frames)

    def close(self) -> None:
        self.closed.set()
        self._silence.cancel()
        self._news.set()

    def _close_later(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(_SILENCE_SECONDS, self.close)
