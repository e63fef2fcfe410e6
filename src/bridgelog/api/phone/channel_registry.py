"""Accepts handshakes and tracks the open channels. An unknown peer costs one look-up and no memory."""

import asyncio
import time

from bridgelog.api.phone import noise
from bridgelog.api.phone.channel import Channel, Closed
from bridgelog.api.phone.pairing import UnknownPeer
from bridgelog.api.phone.session import PhoneServices, PhoneSession

# The limit on unfinished handshakes in a minute, for one QR code or one phone.
_ATTEMPTS = 20
_CHANNELS_OF_A_PHONE = 4


class TooManyAttempts(Exception):
    pass


class Channels:
    def __init__(self, services: PhoneServices) -> None:
        self._services = services
        self._sessions: dict[str, PhoneSession] = {}
        self._cleanups: set[asyncio.Task[None]] = set()
        self._attempts: dict[str, list[float]] = {}

    def is_connected(self, device_id: str) -> bool:
        return bool(self._channels_of(device_id))

    def pair(self, offer_id: str, message: bytes, *, is_https: bool) -> bytes:
        offer = self._services.pairing.with_id(offer_id)
        if offer is None:
            raise UnknownPeer
        self._count_attempt(offer_id)
        return self._services.pairing.scan(offer, message, is_https=is_https)

    def connect(self, device_id: str, message: bytes, *, is_https: bool) -> bytes:
        """Opens a channel, and returns its id followed by the handshake's reply."""
        offer = self._services.pairing.scanned_by(device_id)
        device = offer.device if offer else self._services.devices.find(device_id)
        if device is None:
            raise UnknownPeer
        self._count_attempt(device_id)
        handshake = noise.respond(self._services.devices.own_key, message)
        if handshake.peer_key != device.public_key:
            raise UnknownPeer
        channel = Channel(device_id, handshake)
        session = self._sessions[channel.id] = PhoneSession(self._services, channel, is_https=is_https)
        cleanup = asyncio.create_task(self._remove_when_closed(session))
        self._cleanups.add(cleanup)
        cleanup.add_done_callback(self._cleanups.discard)
        return channel.id.encode() + handshake.reply

    def receive(self, channel_id: str, frame: bytes) -> None:
        session = self._session(channel_id)
        was_authenticated = session.is_authenticated
        try:
            session.receive(frame)
        except (noise.NoiseError, ValueError, Closed):
            session.channel.close()
            raise Closed from None
        if not was_authenticated:
            device_id = session.channel.device_id
            self._attempts.pop(device_id, None)
            for channel in self._channels_of(device_id)[:-_CHANNELS_OF_A_PHONE]:
                channel.close()
            self._note_use(device_id)

    def authenticated_channel(self, channel_id: str) -> Channel:
        session = self._session(channel_id)
        if not session.is_authenticated:
            raise Closed
        return session.channel

    def close_unpaired(self) -> None:
        for session in self._sessions.values():
            device_id = session.channel.device_id
            if not (self._services.devices.find(device_id) or self._services.pairing.scanned_by(device_id)):
                session.channel.close()

    async def close_channels(self) -> None:
        for session in self._sessions.values():
            session.channel.close()
        await asyncio.gather(*self._cleanups)

    async def _remove_when_closed(self, session: PhoneSession) -> None:
        await session.wait_for_end()
        del self._sessions[session.channel.id]
        if session.is_authenticated:
            self._note_use(session.channel.device_id)

    def _note_use(self, device_id: str) -> None:
        self._services.devices.note_use(device_id)
        self._services.journal.state_changed()

    def _session(self, channel_id: str) -> PhoneSession:
        session = self._sessions.get(channel_id)
        if session is None or session.channel.closed.is_set():
            raise Closed
        return session

    def _channels_of(self, device_id: str) -> list[Channel]:
        authenticated = (session.channel for session in self._sessions.values() if session.is_authenticated)
        return [
            channel
            for channel in authenticated
            if channel.device_id == device_id and not channel.closed.is_set()
        ]

    def _count_attempt(self, key: str) -> None:
        since = time.monotonic() - 60
        self._attempts = {other: times for other, times in self._attempts.items() if times[-1] > since}
        recent = [at for at in self._attempts.get(key, []) if at > since]
        if len(recent) >= _ATTEMPTS:
            raise TooManyAttempts
        self._attempts[key] = [*recent, time.monotonic()]
