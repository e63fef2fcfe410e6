"""Bounds a port's connections that have shown no token or sign-in. uvicorn would keep any number, for ever."""

import asyncio
import select
import socket
import ssl
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.requests import HTTPConnection
from uvicorn.protocols.http.h11_impl import H11Protocol

_MOST_STRANGERS = 1024
# asyncio gives each a buffer of 256 kB.
_MOST_STRANGERS_WITH_TLS = 256
_STRANGER_SECONDS = 60
_VOUCH = "bridgelog.vouch"
_TRANSPORT = "bridgelog.transport"
_STALE_SECONDS = 5
# Linux's `struct tcp_info`, as far as `tcpi_last_data_recv`: the milliseconds since data last arrived.
_LAST_DATA = struct.Struct("52xI")


def vouch_for(request: HTTPConnection) -> None:
    """Lets a request whose credential is good take as long as it needs."""
    request.scope["state"][_VOUCH]()


def is_stale(request: HTTPConnection) -> bool:
    """Whether the client has hung up, or its request has long lain unread, as it does while the daemon is frozen.

    It asks the kernel, since the event loop learns of a hang-up only after it has handed over the request.
    """
    transport: asyncio.Transport = request.scope["state"][_TRANSPORT]
    if transport.is_closing():
        return True
    link, poll = transport.get_extra_info("socket"), select.poll()
    if sys.platform == "linux":
        (age,) = _LAST_DATA.unpack(link.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_DATA.size))
        if age > _STALE_SECONDS * 1000:
            return True
        poll.register(link, select.POLLRDHUP)
    else:
        poll.register(link, select.POLLHUP)
    return bool(poll.poll(0))


def bounded_http(tls: ssl.SSLContext | None = None) -> Callable[..., asyncio.Protocol]:
    """Makes the protocols of one port, from what uvicorn gives its own."""
    strangers = _Strangers(_MOST_STRANGERS_WITH_TLS if tls else _MOST_STRANGERS)
    http = partial(_Http, strangers)
    return (lambda **given: _Handshake(strangers, tls, partial(http, **given))) if tls else http


class _Strangers:
    """The oldest makes room, so that connections that hang cannot lock a real client out."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._deadlines: dict[asyncio.Transport, asyncio.TimerHandle] = {}

    def add(self, transport: asyncio.Transport) -> None:
        self.discard(transport)
        loop = asyncio.get_running_loop()
        self._deadlines[transport] = loop.call_later(_STRANGER_SECONDS, self._cut_off, transport)
        if len(self._deadlines) > self._most:
            self._cut_off(next(iter(self._deadlines)))

    def discard(self, transport: asyncio.Transport) -> None:
        if deadline := self._deadlines.pop(transport, None):
            deadline.cancel()

    def _cut_off(self, transport: asyncio.Transport) -> None:
        self.discard(transport)
        transport.abort()


class _Http(H11Protocol):
    def __init__(self, strangers: _Strangers, **given: Any) -> None:
        super().__init__(**given)
        self._strangers = strangers

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.app_state = {_VOUCH: partial(self._strangers.discard, transport), _TRANSPORT: transport}
        self._strangers.add(transport)

    def on_response_complete(self) -> None:
        # A proxy sends many people's requests on one connection.
        self._strangers.add(self.transport)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._strangers.discard(self.transport)
        super().connection_lost(exc)


class _Handshake(asyncio.Protocol):
    """Starts TLS itself, since a server that does shows us no connection until its handshake is over."""

    def __init__(self, strangers: _Strangers, tls: ssl.SSLContext, make_http: Callable[[], _Http]) -> None:
        self._strangers = strangers
        self._tls = tls
        self._make_http = make_http
        # What came with the handshake's last message.
        self._early = b""

    def connection_made(self, transport: Any) -> None:
        self._strangers.add(transport)
        self._shaking = asyncio.create_task(self._shake(transport))

    def data_received(self, data: bytes) -> None:
        self._early += data

    async def _shake(self, plain: asyncio.Transport) -> None:
        secure = None
        with suppress(OSError):
            if not plain.is_closing():
                secure = await asyncio.get_running_loop().start_tls(plain, self, self._tls, server_side=True)
        self._strangers.discard(plain)
        if secure and not plain.is_closing():
            secure.set_protocol(http := self._make_http())
            http.connection_made(secure)
            if self._early:
                http.data_received(self._early)
