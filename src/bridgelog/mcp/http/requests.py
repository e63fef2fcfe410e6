"""Reads requests to `/mcp`: bodies, JSON-RPC batches, and tool calls that the SDK refused."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pydantic_core
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Send

from bridgelog.core.calls import CallFailure, Cause
from bridgelog.gateway.pipeline import ToolRequest
from bridgelog.host.relay_protocol import BATCHING_VERSION, MESSAGE_BYTES, MOST_IN_BATCH
from bridgelog.mcp.http.sessions import HttpSession


@dataclass(slots=True)
class Exchange:
    """The state of one HTTP request while the SDK serves it."""

    http_session: HttpSession
    accepted: bool = False
    reached_server: bool = False


def mcp_session_of(request: Request) -> str:
    """Returns the request's MCP session id.

    It is empty in the stateless protocol, where the SDK checks no id and each made-up one would get new limits.
    """
    version = request.headers.get(MCP_PROTOCOL_VERSION_HEADER)
    is_stateless = version is not None and version not in HANDSHAKE_PROTOCOL_VERSIONS
    return "" if is_stateless else request.headers.get(MCP_SESSION_ID_HEADER, "")


async def read_body(request: Request) -> bytes:
    """Reads the body, cut just past the limit. The rest is discarded, or the client would miss the response."""
    body = bytearray()
    async for chunk in request.stream():
        if len(body) <= MESSAGE_BYTES:
            body += chunk
    return bytes(body)


def replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def refused_calls(body: bytes, cause: Cause) -> Iterator[ToolRequest]:
    """Yields each tool call in a body as a failed call, so that it can be recorded."""
    try:
        parsed = pydantic_core.from_json(body, allow_partial=True)
    except ValueError:
        return
    failure = CallFailure(cause, cause.wording)
    for message in parsed[:MOST_IN_BATCH] if isinstance(parsed, list) else [parsed]:
        match message:
            case {"method": "tools/call", "params": {"name": str(tool), **others}}:
                yield ToolRequest(tool, others.get("arguments") or {}, failure=failure)
            case {"method": "tools/call"}:
                yield ToolRequest("", {}, failure=failure)


def batch_in(request: Request, body: bytes) -> list[Any] | None:
    """Returns the messages of a JSON-RPC batch. None leaves the body to the SDK, which refuses any array."""
    # Clients of that version do not name it.
    version = request.headers.get(MCP_PROTOCOL_VERSION_HEADER, BATCHING_VERSION)
    may_batch = version == BATCHING_VERSION and MCP_SESSION_ID_HEADER in request.headers
    if not (may_batch and request.method == "POST" and body.lstrip().startswith(b"[")):
        return None
    try:
        messages: list[Any] = pydantic_core.from_json(body)
    except ValueError:
        return None
    return messages if 0 < len(messages) <= MOST_IN_BATCH else None


async def answer_batch(messages: list[Any], serve: Callable[[bytes, Send], Awaitable[None]]) -> Response:
    """Serves each message as a request of its own."""
    parts = [_CapturedResponse() for _ in messages]
    await asyncio.gather(
        *(serve(pydantic_core.to_json(each), part.send) for each, part in zip(messages, parts, strict=True))
    )
    if all(part.status >= 400 for part in parts):
        # The status is what tells a client that its session has ended.
        return Response(bytes(parts[0].body), parts[0].status, media_type="application/json")
    answers = [answer for part in parts for answer in part.answers()]
    return JSONResponse(answers) if answers else Response(status_code=202)


class _CapturedResponse:
    """The SDK's response to one message: an event stream, an error, or nothing."""

    def __init__(self) -> None:
        self.status = 202
        self.body = bytearray()

    async def send(self, message: Message) -> None:
        self.status = message.get("status", self.status)
        self.body += message.get("body", b"")

    def answers(self) -> list[Any]:
        if self.status >= 400:
            return [json.loads(self.body)]
        events = (json.loads(line[5:]) for line in self.body.splitlines() if line.startswith(b"data: {"))
        return [event for event in events if "method" not in event]
