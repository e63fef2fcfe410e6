"""Reads from transcripts what hooks and OTLP did not bring."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from bridgelog.agents.followed import Followed, followed
from bridgelog.core.calls import OWNER_ID, Person
from bridgelog.core.errors import BridgelogError
from bridgelog.host import location
from bridgelog.host.home import Home
from bridgelog.telemetry.ingest.client import LedgerClient
from bridgelog.telemetry.ingest.messages import Carried, Transcripts
from bridgelog.telemetry.ingest.transcripts.carrying import Load, Receipt
from bridgelog.telemetry.ingest.transcripts.finding import candidates

# Live telemetry gets its turn between two such batches.
_FILES_AT_ONCE = 20
_LOADS_AT_ONCE = 4
_READ_SECONDS = 10


class CatchUp:
    def __init__(self, home: Home, desk: LedgerClient) -> None:
        self._home = home
        self._desk = desk
        self._loads = asyncio.Semaphore(_LOADS_AT_ONCE)

    async def read_missed(self) -> None:
        # A daemon that runs as its own OS user opens no transcript.
        if location.shared_socket(str(self._home.path)) or not (entries := followed(self._home).values()):
            return
        paths = await asyncio.to_thread(lambda: [path for entry in entries for path in _written_since(entry)])
        for start in range(0, len(paths), _FILES_AT_ONCE):
            await self._desk.deliver(Transcripts(OWNER_ID, paths[start : start + _FILES_AT_ONCE]))

    async def serve_carrier(
        self, line: dict[str, Any], person: Person, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with suppress(ValueError, msgspec.DecodeError, asyncio.IncompleteReadError, TimeoutError):
            while header := await reader.readline():
                load = msgspec.json.decode(header, type=Load)
                async with self._loads:
                    data = await asyncio.wait_for(reader.readexactly(load.size), _READ_SECONDS)
                    try:
                        receipt = await self._desk.deliver(Carried(person.id, load, data))
                    except BridgelogError as error:
                        receipt = Receipt(refused=str(error))
                writer.write(msgspec.json.encode(receipt) + b"\n")
                await writer.drain()


def _written_since(entry: Followed) -> list[Path]:
    paths = []
    for path in candidates(map(Path, entry.folders), lambda _: None):
        with suppress(OSError):
            if path.stat().st_mtime > entry.since:
                paths.append(path)
    return paths
