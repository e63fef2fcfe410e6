"""Starts the worker process on demand, sends it requests, and stops it when it has been idle for a while."""

import asyncio
import itertools
import logging
import pickle
import socket
import sys
from contextlib import suppress
from typing import Any

from bridgelog.core.errors import BridgelogError
from bridgelog.host.home import Home
from bridgelog.telemetry.ingest.messages import LENGTH, Request, WorkerReply, framed

# Longer than the minute between an agent CLI's exports of metrics.
_IDLE_SECONDS = 120

logger = logging.getLogger(__name__)


class WorkerLost(BridgelogError):
    def __init__(self) -> None:
        super().__init__("The ledger's worker ended unexpectedly. daemon.log in the home has the details.")


class _Process:
    """One run of the worker process."""

    def __init__(self, home: Home) -> None:
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._writer: asyncio.StreamWriter | None = None
        self._unsent: list[bytes] = []
        self._idle: asyncio.TimerHandle | None = None
        self.takes_requests = True
        self.task = asyncio.create_task(self._run(home))

    def send(self, request: Request) -> asyncio.Future[Any]:
        number = next(self._numbers)
        message = framed((number, request))
        if self._idle:
            self._idle.cancel()
        self._waiting[number] = reply = asyncio.get_running_loop().create_future()
        (self._writer.write if self._writer else self._unsent.append)(message)
        return reply

    def stop(self) -> None:
        """Closes the socket. The worker then exits, as it does if the daemon dies."""
        self.takes_requests = False
        if self._writer:
            self._writer.close()
        else:
            self.task.cancel()

    async def _run(self, home: Home) -> None:
        try:
            ours, theirs = socket.socketpair()
            with theirs:
                reader, self._writer = await asyncio.open_unix_connection(sock=ours)
                self._writer.write(b"".join(self._unsent))
                self._unsent.clear()
                command = ["-P", "-X", "utf8", "-m", "bridgelog.daemon.worker", str(home.path)]
                # In a session of its own, Ctrl-C in the daemon's terminal does not cut its last writes short.
                process = await asyncio.create_subprocess_exec(
                    sys.executable, *command, stdin=theirs.fileno(), start_new_session=True
                )
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                await self._read_replies(reader)
        except OSError as error:
            logger.error("Cannot start the ledger's worker: %s", error)
            return
        finally:
            self.takes_requests = False
            if self._writer:
                self._writer.close()
            for waiting in self._waiting.values():
                if not waiting.done():
                    waiting.set_exception(WorkerLost())
        if status := await process.wait():
            logger.error("The ledger's worker ended with status %d", status)

    async def _read_replies(self, reader: asyncio.StreamReader) -> None:
        while True:
            (size,) = LENGTH.unpack(await reader.readexactly(LENGTH.size))
            reply: WorkerReply = pickle.loads(await reader.readexactly(size))
            waiting = self._waiting.pop(reply.number)
            if not self._waiting:
                self._idle = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.stop)
            if waiting.done():
                continue
            if reply.error:
                waiting.set_exception(reply.error)
            else:
                waiting.set_result(reply.value)


class WorkerProcess:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._process: _Process | None = None

    async def request(self, request: Request) -> Any:
        """Returns the reply. Every request is idempotent, so one that was lost in a crash is sent once more."""
        with suppress(WorkerLost):
            return await self._running().send(request)
        return await self._running().send(request)

    async def close(self) -> None:
        if self._process:
            self._process.stop()
            await asyncio.wait([self._process.task])

    def _running(self) -> _Process:
        if self._process is None or not self._process.takes_requests:
            self._process = _Process(self._home)
        return self._process
