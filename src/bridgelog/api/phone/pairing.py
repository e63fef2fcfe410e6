"""Pairs a phone: a QR code is offered, scanned by one phone, and then confirmed on the computer."""

import asyncio
import base64
import hashlib
import hmac
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bridgelog.api.models import OfferJson
from bridgelog.api.phone import noise
from bridgelog.api.phone.devices import Device, Devices
from bridgelog.core.calls import Person, timestamp
from bridgelog.core.errors import BridgelogError, NotFoundError
from bridgelog.identity.people import checked_name

OFFER_SECONDS = 300
_CODE_DIGITS = 6
_WRONG_CODES = 3


class UnknownPeer(Exception):
    """The peer is not one that may pair or connect. It is told no more than that."""


@dataclass(slots=True, eq=False)
class Offer:
    person: Person
    # Whether the link is https, and, once it is scanned, whether the browser says that the page is too.
    is_https: bool
    timer: asyncio.TimerHandle
    expires_at: float
    secret: bytes = field(default_factory=lambda: secrets.token_bytes(noise.KEY_BYTES), repr=False)
    device: Device | None = None
    code: str | None = None
    wrong_codes: int = 0
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def id(self) -> str:
        """A hash of the secret, so the phone can name the offer without revealing the secret."""
        return hashlib.sha256(self.secret).hexdigest()[:32]

    def as_json(self) -> OfferJson:
        return {
            "id": self.id,
            "expires_at": timestamp(self.expires_at),
            "may_control": self.is_https,
            "name": self.device.name if self.device else None,
            "code": self.code,
        }


class Pairing:
    """The open offers. A person has one at a time, and a new one replaces it."""

    def __init__(self, devices: Devices, on_change: Callable[[], None]) -> None:
        self._devices = devices
        self._on_change = on_change
        self._offers: dict[int, Offer] = {}

    def offer(self, person: Person, *, is_https: bool) -> Offer:
        self.end(person)
        timer = asyncio.get_running_loop().call_later(OFFER_SECONDS, self.end, person)
        offer = self._offers[person.id] = Offer(person, is_https, timer, time.time() + OFFER_SECONDS)
        self._on_change()
        return offer

    def fragment(self, offer: Offer) -> str:
        keys = self._devices.own_key.public_key().public_bytes_raw() + offer.secret
        return "#pair=" + base64.urlsafe_b64encode(keys).decode().rstrip("=")

    def of(self, person: Person) -> Offer | None:
        return next((offer for offer in self._open() if offer.person.id == person.id), None)

    def with_id(self, offer_id: str) -> Offer | None:
        return next((offer for offer in self._open() if offer.id == offer_id and not offer.device), None)

    def scanned_by(self, device_id: str) -> Offer | None:
        return next((offer for offer in self._open() if offer.device and offer.device.id == device_id), None)

    def scan(self, offer: Offer, message: bytes, *, is_https: bool) -> bytes:
        """Binds the offer to the phone that proves it has the secret, and returns the handshake's reply."""
        device_id = secrets.token_hex(16)
        handshake = noise.respond(self._devices.own_key, message, device_id.encode(), offer.secret)
        name = checked_name(handshake.payload.decode(errors="replace"))
        offer.device = Device(device_id, name, handshake.peer_key, False, 0, 0, offer.person)
        offer.code = f"{int.from_bytes(handshake.hash[:4]) % 10**_CODE_DIGITS:0{_CODE_DIGITS}}"
        offer.is_https &= is_https
        self._on_change()
        return handshake.reply

    def confirm(self, person: Person, code: str, name: str | None, *, control: bool) -> Device:
        offer = self.of(person)
        if offer is None:
            raise NotFoundError("No pairing is under way. It may have expired: start a new one.")
        if not (offer.device and offer.code):
            raise BridgelogError("No phone has opened the link yet. Scan the QR code first.")
        if not hmac.compare_digest("".join(code.split()).replace("-", "").encode(), offer.code.encode()):
            offer.wrong_codes += 1
            if offer.wrong_codes < _WRONG_CODES:
                raise BridgelogError("That is not the code of the phone that opened the link.")
            self.end(person)
            raise BridgelogError(f"The code was wrong {_WRONG_CODES} times, so this pairing has ended.")
        if control and not offer.is_https:
            raise BridgelogError(
                "Control needs HTTPS, since on plain HTTP anyone who can alter traffic can replace the page. "
                "Confirm without control, or pair again through a tunnel, with --url https://…"
            )
        now, name = time.time(), checked_name(name or offer.device.name)
        device = replace(offer.device, name=name, control=control, paired_at=now, used_at=now)
        self._devices.add(device)
        self.end(person)
        return device

    def end(self, person: Person) -> None:
        if offer := self._offers.pop(person.id, None):
            offer.timer.cancel()
            offer.ended.set()
            self._on_change()

    def end_all(self) -> None:
        for offer in list(self._offers.values()):
            self.end(offer.person)

    def _open(self) -> list[Offer]:
        # A timer's clock stands still while a laptop sleeps, so the wall clock is checked too.
        return [offer for offer in self._offers.values() if offer.expires_at > time.time()]
