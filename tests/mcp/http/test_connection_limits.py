"""Connections that show no credential, on a port in this process whose limits are small."""

import asyncio
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from starlette.requests import Request
from starlette.responses import Response

from bridgelog.api.app import HttpServer
from bridgelog.config.listen import Listen
from bridgelog.daemon.listeners import tls_context
from bridgelog.host import connection_limits
from bridgelog.host.sockets import listen_on_tcp
from tests.support.certificates import make_certificate


async def echo(scope, receive, send):
    request = Request(scope, receive)
    if scope["path"] == "/known":
        connection_limits.mark_authenticated(request)
    await Response(await request.body())(scope, receive, send)


async def is_cut_off(reader):
    with suppress(ConnectionError):
        await reader.read()
    return True


@pytest.mark.parametrize("secure", [False, True])
def test_only_unauthenticated_connections_are_bounded_in_number_and_time(secure, tmp_path, monkeypatch):
    certificate, key = map(str, make_certificate(tmp_path, "IP:127.0.0.1"))
    listen = Listen(address="127.0.0.1:7443", url="https://bridge.test", certificate=certificate, key=key)
    tls, trust = (
        (tls_context(listen), ssl.create_default_context(cafile=certificate)) if secure else (None, None)
    )
    monkeypatch.setattr(
        connection_limits, "_MAX_UNAUTHENTICATED_WITH_TLS" if secure else "_MAX_UNAUTHENTICATED", 2
    )
    monkeypatch.setattr(connection_limits, "_UNAUTHENTICATED_SECONDS", 3600)

    async def scenario():
        listener, writers = listen_on_tcp("127.0.0.1", 0), []
        server = HttpServer(echo, listener, connection_limits.bounded_http(tls))
        await server.start()

        async def connect(trust=None):
            reader, writer = await asyncio.open_connection(*listener.getsockname(), ssl=trust)
            writers.append(writer)
            return reader, writer

        known, to_known = await connect(trust)
        to_known.write(
            b"POST /known HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n"
        )
        await known.readuntil(b"Continue\r\n\r\n")
        silent = [(await connect())[0] for _ in range(3)]
        assert await is_cut_off(silent[0])
        assert not silent[2].at_eof()

        monkeypatch.setattr(connection_limits, "_UNAUTHENTICATED_SECONDS", 0.05)
        assert await is_cut_off((await connect())[0])
        # Its next request has shown nothing yet.
        to_known.write(b"doneGET /known HTT")
        await known.readuntil(b"done")
        to_known.write(b"P")
        assert await is_cut_off(known)
        for writer in writers:
            writer.transport.abort()
        await server.close()

    with ThreadPoolExecutor() as apart_from_other_loops:
        apart_from_other_loops.submit(asyncio.run, asyncio.wait_for(scenario(), 30)).result()
