"""The MCP SDK's pair of message streams, on a relay's socket.

The SDK's own stdio transport converts a message once for each type that it could be. For a message of megabytes
that holds up the event loop four times as long as parsing it once.
"""

import asyncio
import json
from contextlib import suppress
from typing import Self

import anyio
import mcp_types as types
import pydantic_core
from mcp.shared.message import SessionMessage
from pydantic import ValidationError


class LineTransport:
    """Both the read stream and the write stream of one session, with one JSON-RPC message on each line."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, pacing: asyncio.Lock
    ) -> None:
        """All sessions share `pacing`."""
        self._reader = reader
        self._writer = writer
        self._pacing = pacing

    async def receive(self) -> SessionMessage:
        while True:
            # Sessions with a backlog share one message for each turn of the event loop. That keeps the turns
            # short, so a flood of calls does not delay an idle session, which already waits in `readline`.
            async with self._pacing:
                await asyncio.sleep(0)
            line = b""
            # ValueError is a line over the limit, which the relay never sends.
            with suppress(ConnectionError, ValueError):
                line = await self._reader.readline()
            if not line:
                raise anyio.EndOfStream
            try:
                parsed = pydantic_core.from_json(line, cache_strings="keys")
                return SessionMessage(types.jsonrpc_message_adapter.validate_python(parsed, by_name=False))
            except ValueError as error:
                await self._reject(line, error)

    async def send(self, item: SessionMessage, /) -> None:
        if not self._writer.is_closing():
            self._writer.write(
                item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
            )
        with suppress(ConnectionError):
            await self._writer.drain()

    async def _reject(self, line: bytes, error: ValueError) -> None:
        """Answers a malformed request with an error. Any other malformed message is dropped."""
        problem = (
            types.ErrorData(code=types.INVALID_REQUEST, message="Invalid request")
            if isinstance(error, ValidationError)
            else types.ErrorData(code=types.PARSE_ERROR, message="Parse error")
        )
        # This parser is more lenient, so it finds the id of a request with half a surrogate pair in it.
        with suppress(ValueError, RecursionError):
            match json.loads(line):
                case {"method": _, "id": int() | str() as request_id}:
                    await self.send(
                        SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=request_id, error=problem))
                    )

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def aclose(self) -> None:
        """Does nothing: the socket is closed by whoever accepted it."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
