"""Takes handshakes, and keeps the open channels. A stranger's request costs one look-up and no memory."""

import asyncio
import time

from bridgelog.api.phone import noise
from bridgelog.api.phone.channel import Channel, Closed
from bridgelog.api.phone.pairing import Unknown
from bridgelog.api.phone.session import Host, PhoneSession

# Handshakes that no frame followed, in a minute, for one QR code or one phone.
_ATTEMPTS = 20
_CHANNELS_OF_A_PHONE = 4


class TooManyAttempts(Exception):
    pass


class Channels:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._visits: dict[str, PhoneSession] = {}
        self._keepers: set[asyncio.Task[None]] = set()
        self._attempts: dict[str, list[float]] = {}

    def is_connected(self, device_id: str) -> bool:
        return bool(self._channels_of(device_id))

    def pair(self, offer_id: str, message: bytes, *, is_https: bool) -> bytes:
        offer = self._host.pairing.with_id(offer_id)
        if offer is None:
            raise Unknown
        self._count_attempt(offer_id)
        return self._host.pairing.scan(offer, message, is_https=is_https)

    def connect(self, device_id: str, message: bytes, *, is_https: bool) -> bytes:
        """The channel's id, and then the handshake's reply."""
        offer = self._host.pairing.scanned_by(device_id)
        device = offer.device if offer else self._host.devices.find(device_id)
        if device is None:
            raise Unknown
        self._count_attempt(device_id)
        handshake = noise.respond(self._host.devices.own_key, message)
        if handshake.peer_key != device.public_key:
            raise Unknown
        channel = Channel(device_id, handshake)
        visit = self._visits[channel.id] = PhoneSession(self._host, channel, is_https=is_https)
        keeper = asyncio.create_task(self._keep(visit))
        self._keepers.add(keeper)
        keeper.add_done_callback(self._keepers.discard)
        return channel.id.encode() + handshake.reply

    def receive(self, channel_id: str, frame: bytes) -> None:
        visit = self._visit(channel_id)
        was_proven = visit.is_proven
        try:
            visit.receive(frame)
        except (noise.NoiseError, ValueError, Closed):
            visit.channel.close()
            raise Closed from None
        if not was_proven:
            device_id = visit.channel.device_id
            self._attempts.pop(device_id, None)
            for channel in self._channels_of(device_id)[:-_CHANNELS_OF_A_PHONE]:
                channel.close()
            self._note_use(device_id)

    def proven_channel(self, channel_id: str) -> Channel:
        visit = self._visit(channel_id)
        if not visit.is_proven:
            raise Closed
        return visit.channel

    def cut_off_unpaired(self) -> None:
        for visit in self._visits.values():
            device_id = visit.channel.device_id
            if not (self._host.devices.find(device_id) or self._host.pairing.scanned_by(device_id)):
                visit.channel.close()

    async def close_channels(self) -> None:
        for visit in self._visits.values():
            visit.channel.close()
        await asyncio.gather(*self._keepers)

    async def _keep(self, visit: PhoneSession) -> None:
        await visit.wait_for_end()
        del self._visits[visit.channel.id]
        if visit.is_proven:
            self._note_use(visit.channel.device_id)

    def _note_use(self, device_id: str) -> None:
        self._host.devices.note_use(device_id)
        self._host.journal.state_changed()

    def _visit(self, channel_id: str) -> PhoneSession:
        visit = self._visits.get(channel_id)
        if visit is None or visit.channel.closed.is_set():
            raise Closed
        return visit

    def _channels_of(self, device_id: str) -> list[Channel]:
        proven = (visit.channel for visit in self._visits.values() if visit.is_proven)
        return [
            channel for channel in proven if channel.device_id == device_id and not channel.closed.is_set()
        ]

    def _count_attempt(self, key: str) -> None:
        since = time.monotonic() - 60
        self._attempts = {other: times for other, times in self._attempts.items() if times[-1] > since}
        recent = [at for at in self._attempts.get(key, []) if at > since]
        if len(recent) >= _ATTEMPTS:
            raise TooManyAttempts
        self._attempts[key] = [*recent, time.monotonic()]
