"""Feeds libpq from its socket, on the event loop."""

import asyncio

from psycopg.pq.abc import PGconn


class SocketReader:
    """Waits for libpq's input. The socket stays registered between waits, since registering costs more than a read."""

    def __init__(self, link: PGconn) -> None:
        self._link = link
        self._socket = link.socket
        self._loop = asyncio.get_running_loop()
        self._is_watched = self._is_sending = False
        self._ready: asyncio.Future[None] | None = None

    async def wait(self, *, or_until_writable: bool = False) -> None:
        """Returns when libpq has read what came."""
        if not self._is_watched:
            # Asking for it raises if the link is lost.
            self._socket = self._link.socket
            self._loop.add_reader(self._socket, self._read)
            self._is_watched = True
        if or_until_writable:
            self._loop.add_writer(self._socket, self._read)
            self._is_sending = True
        self._ready = self._loop.create_future()
        try:
            await self._ready
        finally:
            if or_until_writable:
                self.unwatch()

    def unwatch(self) -> None:
        """Stops watching. Call it as soon as libpq may have closed the socket, before its number is reused."""
        if self._is_watched:
            self._loop.remove_writer(self._socket)
            self._loop.remove_reader(self._socket)
            self._is_watched = self._is_sending = False

    def _read(self) -> None:
        if self._ready is None or self._ready.done():
            # Nobody waits for it, so it stays in the socket, where it holds the server back.
            self.unwatch()
            return
        if self._is_sending:
            # libpq closes a broken socket, and the loop cannot end a watch of both ways on a closed one.
            self.unwatch()
        try:
            self._link.consume_input()
        except Exception as error:
            self.unwatch()
            self._ready.set_exception(error)
        else:
            self._ready.set_result(None)
