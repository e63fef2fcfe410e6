"""Takes the events that `bridgelog hook` sends over the agent socket."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field

from bridgelog.core.calls import Person
from bridgelog.gateway.shell_watch.detector import ShellWatch
from bridgelog.host.protocol import MESSAGE_BYTES
from bridgelog.telemetry.ingest.backpressure import Backpressure, Full
from bridgelog.telemetry.ingest.client import LedgerClient
from bridgelog.telemetry.ingest.messages import Hook, Transcripts

_READ_SECONDS = 5

logger = logging.getLogger(__name__)


class _Hello(BaseModel):
    cli: str
    at: float = Field(gt=0)
    size: int = Field(gt=0, le=MESSAGE_BYTES)
    steer: bool


class Hooks:
    def __init__(self, desk: LedgerClient, shell_watch: ShellWatch) -> None:
        self._desk = desk
        self._shell_watch = shell_watch
        self._room = Backpressure(places=5000, size=4 * MESSAGE_BYTES)

    async def serve(
        self, line: dict[str, Any], person: Person, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        taking = self._desk.see_through(self._take(_Hello.model_validate(line), person, reader, writer))
        await asyncio.wait([taking])

    async def _take(
        self, hello: _Hello, person: Person, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with (
            suppress(Full, TimeoutError, asyncio.IncompleteReadError, ConnectionError),
            self._room.place() as claim,
        ):
            claim(hello.size)
            async with asyncio.timeout(_READ_SECONDS):
                payload = await reader.readexactly(hello.size)
            at = min(hello.at, time.time())
            try:
                if denial := await self._shell_watch.look(person, hello.cli, at, payload, steer=hello.steer):
                    writer.write(denial.encode() + b"\n")
            except Exception as error:
                # Its message could quote the payload.
                logger.error("Looking at a hook's event failed with %s", type(error).__name__)
            writer.close()
            if finished := await self._desk.deliver(Hook(person.id, at, hello.cli, payload)):
                await self._desk.deliver(Transcripts(person.id, finished))
