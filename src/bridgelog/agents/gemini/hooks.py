"""Reads Gemini CLI's hooks. They have a time but no ids, and do not tell a subagent's calls from its parent's."""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from bridgelog.agents.gemini import events
from bridgelog.agents.gemini.events import note_reply
from bridgelog.agents.reader_helpers import text
from bridgelog.telemetry.ingest.hashing import Hasher
from bridgelog.telemetry.ingest.reader import Row
from bridgelog.telemetry.ledger.observations import Observation


def read_hook(hasher: Hasher, payload: Row, arrived_at: float) -> Iterator[Observation]:
    session, stamp = payload["session_id"], payload.get("timestamp")
    at = datetime.fromisoformat(stamp).timestamp() if stamp else arrived_at
    whole = Observation(
        events.AGENT_TOOL, "session_start", session, "hook", session, at, folder=payload.get("cwd")
    )
    # Parallel calls can begin in one millisecond.
    base = replace(whole, occurrence=hasher([at, payload.get("tool_input")]))
    # PreCompress is absent: it fires before every request, whether or not anything is compressed.
    match payload["hook_event_name"]:
        case "SessionStart":
            yield whole
        case "SessionEnd":
            yield replace(whole, kind="session_end")
        case "BeforeAgent":
            yield replace(base, kind="prompt")
        case "AfterAgent":
            yield replace(base, kind="stop")
        case "Notification" if payload.get("notification_type") == "ToolPermission":
            yield replace(base, kind="permission", key=f"{session}/{at}", occurrence="")
        case "BeforeTool":
            yield _call(hasher, replace(base, part="before", started_at=at), payload)
        case "AfterTool":
            call = _call(hasher, replace(base, part="after", ended_at=at), payload)
            response = payload.get("tool_response") or {}
            if not isinstance(response, dict):
                response = {"llmContent": response}
            if error := response.get("error"):
                error = str(error.get("message") if isinstance(error, dict) else error)
                events.note_error(call, error)
            else:
                events.note_output(call, text(response.get("llmContent")) or "")
            note_reply(call, payload.get("tool_input"), error or response.get("returnDisplay"))
            yield from events.with_activation(call)


def _call(hasher: Hasher, base: Observation, payload: Row) -> Observation:
    call = events.call(base, payload["tool_name"], (payload.get("mcp_context") or {}).get("server_name"))
    events.note_input(call, hasher, payload.get("tool_input"))
    return call
