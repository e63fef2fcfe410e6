"""What the relay answers by itself, when there is no daemon to ask."""

from __future__ import annotations

from bridgelog import __version__
from bridgelog.shims.wire import encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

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
