"""Writes the relay's responses to its client, and builds those that it gives when there is no daemon."""

from __future__ import annotations

import sys

from bridgelog import __version__
from bridgelog.host.relay_protocol import BATCHING_VERSION, MOST_IN_BATCH
from bridgelog.shims.wire import encode, is_message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

INVALID = "A request is a JSON-RPC object with a `method`, and an `id` of its own: a string or an integer."


class _Batch:
    def __init__(self) -> None:
        self.awaited: set[str | int] = set()
        self.lines: list[bytes] = []

    def write_if_whole(self) -> None:
        if self.lines and not self.awaited:
            _write(b"[" + b",".join(self.lines) + b"]")


class Responses:
    def __init__(self) -> None:
        self._batches: dict[str | int, _Batch] = {}

    def open_batch(self, items: list[Any], initialize: dict[str, Any] | None) -> list[dict[str, Any]]:
        """Starts a batch, and returns its valid messages, which are forwarded one by one."""
        if refusal := _refusal(items, initialize):
            self.error(None, -32600, refusal)
            return []
        batch, messages = _Batch(), []
        for item in items:
            if not is_message(item) or ("method" in item and item.get("id") in self._batches):
                batch.lines.append(_error_line(None, -32600, INVALID))
                continue
            messages.append(item)
            if "method" in item and "id" in item:
                batch.awaited.add(item["id"])
                self._batches[item["id"]] = batch
        batch.write_if_whole()
        return messages

    def give(self, request_id: Any, line: bytes | None) -> None:
        """Writes a response, or adds it to its batch. `line` is None for a cancelled request."""
        if batch := self._batches.pop(request_id, None):
            batch.awaited.remove(request_id)
            batch.lines += [line] if line else []
            batch.write_if_whole()
        elif line:
            _write(line)

    def result(self, request_id: str | int, result: dict[str, Any]) -> None:
        self.give(request_id, encode({"jsonrpc": "2.0", "id": request_id, "result": result}))

    def error(self, request_id: str | int | None, code: int, message: str) -> None:
        self.give(request_id, _error_line(request_id, code, message))


def _error_line(request_id: str | int | None, code: int, message: str) -> bytes:
    return encode({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}})


def _refusal(batch: list[Any], initialize: dict[str, Any] | None) -> str | None:
    match initialize:
        case {"params": {"protocolVersion": version}} if version == BATCHING_VERSION:
            return None if 0 < len(batch) <= MOST_IN_BATCH else f"A batch has 1 to {MOST_IN_BATCH} messages."
    return f"Only protocol {BATCHING_VERSION} has batches. Send one message a line."


def _write(line: bytes) -> None:
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()


_HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_INFO = {"name": "bridgelog", "version": __version__}
# Clients that begin with a handshake ignore these.
_FRAME = {"resultType": "complete", "_meta": {"io.modelcontextprotocol/serverInfo": _INFO}}


def call_result(call_id: str, status: str, reason: str) -> dict[str, Any]:
    reply = {"id": call_id, "status": status, "reason": reason}
    text = encode(reply).decode()
    content = [{"type": "text", "text": text}]
    return _FRAME | {"content": content, "structuredContent": reply, "isError": status != "awaiting_approval"}


def result_of(method: str, params: dict[str, Any], problem: str) -> dict[str, Any] | None:
    """Returns a result that lets a client start without the daemon. Codex would otherwise fail and hide the cause."""
    if method == "ping":
        # Exactly empty: a client may take anything else for a dead server.
        return {}
    notice = (
        f"Bridgelog cannot start. Tell the user to run `bridgelog doctor`, then to restart you. {problem}"
    )
    server = {"capabilities": {"tools": {}}, "instructions": notice}
    uncached = _FRAME | {"ttlMs": 0, "cacheScope": "private"}
    if method == "initialize":
        asked = params.get("protocolVersion")
        version = asked if asked in _HANDSHAKE_VERSIONS else _HANDSHAKE_VERSIONS[-1]
        return server | {"protocolVersion": version, "serverInfo": _INFO}
    if method == "server/discover":
        return server | uncached | {"supportedVersions": ["2026-07-28"]}
    if method == "tools/list":
        return uncached | {
            "tools": [{"name": "ping", "description": notice, "inputSchema": {"type": "object"}}]
        }
    return None
