"""The daemon's end of the worker process, which lives only while there is work."""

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
from bridgelog.telemetry.ingest.messages import LENGTH, Answer, Request, framed

# Longer than the minute between an agent CLI's exports of metrics.
_IDLE_SECONDS = 120

logger = logging.getLogger(__name__)


class WorkerLost(BridgelogError):
    def __init__(self) -> None:
        super().__init__("The ledger's worker ended unexpectedly. daemon.log in the home has the details.")


class _Worker:
    """One process, from its start to its end."""

    def __init__(self, home: Home) -> None:
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._writer: asyncio.StreamWriter | None = None
        self._unsent: list[bytes] = []
        self._idle: asyncio.TimerHandle | None = None
        self.takes_requests = True
        self.life = asyncio.create_task(self._live(home))

    def send(self, request: Request) -> asyncio.Future[Any]:
        number = next(self._numbers)
        message = framed((number, request))
        if self._idle:
            self._idle.cancel()
        self._waiting[number] = answer = asyncio.get_running_loop().create_future()
        (self._writer.write if self._writer else self._unsent.append)(message)
        return answer

    def dismiss(self) -> None:
        """The worker ends when its socket does, which is also how it learns of the daemon's death."""
        self.takes_requests = False
        if self._writer:
            self._writer.close()
        else:
            self.life.cancel()

    async def _live(self, home: Home) -> None:
        try:
            ours, theirs = socket.socketpair()
            with theirs:
                reader, self._writer = await asyncio.open_unix_connection(sock=ours)
                self._writer.write(b"".join(self._unsent))
                self._unsent.clear()
                command = ["-P", "-X", "utf8", "-m", "bridgelog.telemetry.ingest.worker", str(home.path)]
                # In a session of its own, Ctrl-C in the daemon's terminal does not cut its last writes short.
                process = await asyncio.create_subprocess_exec(
                    sys.executable, *command, stdin=theirs.fileno(), start_new_session=True
                )
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                await self._take_answers(reader)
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

    async def _take_answers(self, reader: asyncio.StreamReader) -> None:
        while True:
            (size,) = LENGTH.unpack(await reader.readexactly(LENGTH.size))
            answer: Answer = pickle.loads(await reader.readexactly(size))
            waiting = self._waiting.pop(answer.number)
            if not self._waiting:
                self._idle = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.dismiss)
            if waiting.done():
                continue
            if answer.error:
                waiting.set_exception(answer.error)
            else:
                waiting.set_result(answer.value)


class WorkerProcess:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._worker: _Worker | None = None

    async def request(self, request: Request) -> Any:
        """Any request can be repeated without harm, so one that a crash took is sent once more."""
        with suppress(WorkerLost):
            return await self._awake().send(request)
        return await self._awake().send(request)

    async def close(self) -> None:
        if self._worker:
            self._worker.dismiss()
            await asyncio.wait([self._worker.life])

    def _awake(self) -> _Worker:
        if self._worker is None or not self._worker.takes_requests:
            self._worker = _Worker(self._home)
        return self._worker
