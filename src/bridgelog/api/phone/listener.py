"""The phone's listener, which is open only from the first QR code, or while a phone is paired."""

import asyncio
import socket
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from bridgelog.api.access import HEADERS
from bridgelog.api.app import HttpServer, shared_app
from bridgelog.api.phone.address import PhoneAddress
from bridgelog.api.phone.channel_registry import Channels
from bridgelog.api.phone.pairing import Pairing
from bridgelog.api.phone.routes import Site
from bridgelog.api.phone.session import PhoneServices
from bridgelog.api.routes.journal import state_for
from bridgelog.api.services import Services
from bridgelog.core.errors import BridgelogError
from bridgelog.host.connection_limits import bounded_http
from bridgelog.host.sockets import listen_on_tcp

_FILES = Path(__file__).parent.parent / "static" / "phone"


class PhoneListener:
    def __init__(self, services: Services) -> None:
        self._services = services
        self.pairing = Pairing(services.phones, services.journal.state_changed)
        api, state, masker = (
            shared_app(services),
            partial(state_for, services),
            services.pipeline.current_masker,
        )
        self.channels = Channels(
            PhoneServices(
                services.phones, self.pairing, services.journal, services.approvals, api, state, masker
            )
        )
        # None while it is off.
        self.address: PhoneAddress | None = None
        self._server: HttpServer | None = None
        self._lock = asyncio.Lock()
        services.on_change.append(self.channels.close_unpaired)

    async def start(self) -> None:
        """Reopens the listener if a phone is paired. A failure is reported, and does not stop the daemon."""
        phones = self._services.phones
        if phones.expect_listener and (address := phones.address):
            try:
                await self.open(address)
            except BridgelogError as error:
                self._services.errors["phone"] = f"Paired phones cannot connect. {error}"

    async def open(self, wanted: PhoneAddress) -> PhoneAddress:
        if wanted.port == 0 and (last := self._services.phones.address) and last.host == wanted.host:
            # When any port will do, the last one is best, since paired phones know it.
            with suppress(BridgelogError):
                return await self.open(replace(wanted, port=last.port))
        async with self._lock:
            if wanted == self.address:
                return wanted
            before = self.address
            if before and before.port == wanted.port:
                await self._stop_server()
            try:
                listener = _bind(wanted)
            except BridgelogError:
                if before and not self.address:
                    await self._serve(before, _bind(before))
                raise
            await self._stop_server()
            return await self._serve(wanted, listener)

    async def turn_off(self) -> None:
        self._services.phones.turn_off()
        self._services.errors.pop("phone", None)
        await self.close()

    async def close(self) -> None:
        async with self._lock:
            await self._stop_server()

    async def _serve(self, wanted: PhoneAddress, listener: socket.socket) -> PhoneAddress:
        address = replace(wanted, port=listener.getsockname()[1])
        self._services.phones.turn_on(address)
        self._services.errors.pop("phone", None)
        site = Site(self.channels, address, _FILES, HEADERS)
        self.address, self._server = address, HttpServer(site, listener, protocol=bounded_http())
        await self._server.start()
        return address

    async def _stop_server(self) -> None:
        server, self._server, self.address = self._server, None, None
        if server:
            self.pairing.end_all()
            await asyncio.gather(self.channels.close_channels(), server.close())
            # A handshake may have slipped in while the server closed.
            await self.channels.close_channels()
        self._services.journal.state_changed()


def _bind(address: PhoneAddress) -> socket.socket:
    try:
        return listen_on_tcp(address.host, address.port)
    except OSError as error:
        raise BridgelogError(
            f"Cannot listen on {address.listen}: {error.strerror}. "
            "Choose another address with `bridgelog phone --listen HOST:PORT`."
        ) from error
