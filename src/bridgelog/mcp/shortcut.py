"""Takes a relay's ordinary tool calls straight to the pipeline.

The SDK's streams, task groups and models are a third of what a quick call costs the daemon. So the SDK serves a
session's first call, which settles the protocol's version and the frame of a result, and later calls that come in
the same envelope are answered in that frame. Every other message goes to the SDK.
"""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from typing import Any, Literal

import mcp_types as types
import msgspec
from mcp.server.context import CallNext, HandlerResult
from mcp.shared.dispatcher import coerce_request_id
from pydantic import ValidationError
from pydantic_core import to_json

from bridgelog.core.calls import Session
from bridgelog.gateway.pipeline import Pipeline
from bridgelog.gateway.relay_link import RelayLink
from bridgelog.gateway.replies import as_text, is_error
from bridgelog.mcp.server import Context, answer

_RESERVED = "io.modelcontextprotocol/"

logger = logging.getLogger(__name__)


class _Params(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    arguments: dict[str, Any]
    meta: dict[str, Any] = msgspec.field(name="_meta")


class _Call(msgspec.Struct, forbid_unknown_fields=True):
    jsonrpc: Literal["2.0"]
    id: int | str
    method: Literal["tools/call"]
    params: _Params


class Shortcut:
    def __init__(
        self,
        pipeline: Pipeline,
        session_of: Callable[[Context], Session],
        send: Callable[[bytes], Awaitable[None]],
        relay: RelayLink,
    ) -> None:
        self._pipeline = pipeline
        self._session_of = session_of
        self._send = send
        self._relay = relay
        self._session: Session | None = None
        self._envelope: dict[str, Any] = {}
        self._frame: dict[str, Any] = {}
        self._running: dict[int | str, asyncio.Task[None]] = {}

    async def learn(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        """The SDK's middleware."""
        result = await call_next(ctx)
        if ctx.method == "tools/call" and isinstance(result, dict):
            self._session, self._envelope = self._session_of(ctx), _envelope(dict(ctx.meta or {}))
            self._frame = result | dict.fromkeys(("content", "structuredContent", "isError"))
        return result

    def takes(self, line: bytes) -> bool:
        if self._session is None:
            return False
        try:
            call = msgspec.json.decode(line, type=_Call)
        except (ValueError, RecursionError):
            self._heed_cancellation(line)
            return False
        key = coerce_request_id(call.id)
        if key in self._running or _envelope(call.params.meta) != self._envelope:
            return False
        self._running[key] = asyncio.create_task(self._serve(self._session, call))
        self._running[key].add_done_callback(lambda _: self._running.pop(key))
        return True

    async def close(self) -> None:
        for task in self._running.values():
            _cancel_once_started(task)
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    def _heed_cancellation(self, line: bytes) -> None:
        try:
            request_id = types.CancelledNotification.model_validate_json(line).params.request_id
        except ValidationError:
            return
        if request_id is not None and (task := self._running.get(coerce_request_id(request_id))):
            _cancel_once_started(task)

    async def _serve(self, session: Session, call: _Call) -> None:
        params, message = call.params, {"jsonrpc": "2.0", "id": call.id}
        try:
            reply = await answer(
                self._pipeline, session, params.name, params.arguments, params.meta, self._relay
            )
            content = [{"type": "text", "text": as_text(reply)}]
            result = self._frame | {
                "content": content,
                "structuredContent": reply,
                "isError": is_error(reply),
            }
            line = to_json(message | {"result": result})
        except Exception as error:
            # Its message could quote a command.
            logger.error("A call could not be answered: %s", type(error).__name__)
            line = to_json(
                message | {"error": {"code": types.INTERNAL_ERROR, "message": "Internal server error"}}
            )
        await self._send(line + b"\n")
        # The relay is often woken on this core, where it would wait for the call's records to be written.
        os.sched_yield()


def _envelope(meta: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in meta.items() if key.startswith(_RESERVED)}


def _cancel_once_started(task: asyncio.Task[None]) -> None:
    """A task that is cancelled before its first step never runs, and its call would have no row in the audit log."""
    task.get_loop().call_soon(task.cancel)
