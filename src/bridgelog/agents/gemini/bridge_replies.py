"""Gemini CLI tells the bridge neither its session nor its id of a call. But its records quote the bridge's reply."""

import json
import re
from typing import Any

from bridgelog.agents.tool_calls import note_failure
from bridgelog.agents.values import count, text
from bridgelog.telemetry.observations import Observation

_SERVER = "bridgelog"
# A failure's report quotes the arguments first. In their strings, these quotes would be escaped.
_FAILURE = ' with response: [{"functionResponse"'
_REPLY = re.compile(r'(?:\A(?:<untrusted_context>\n)?|"structuredContent":)(?=\{"id":"[0-9a-f]+","status":")')
# They return the reply of another call.
_FOLLOWING = ("operation_get", "operation_cancel")


def note_reply(call: Observation, arguments: dict[str, Any] | None, told: object) -> None:
    if call.mcp_server != _SERVER or call.tool in _FOLLOWING or not (reply := _reply_in(text(told) or "")):
        return
    call.call_id = reply["id"]
    # Short of the guard or the target, the name is only what the agent wrote.
    if reply["status"] == "running" or not reply.keys().isdisjoint(("rule", "duration_ms")):
        call.connection = text((arguments or {}).get("connection"))
    if reply["status"] == "rejected" and reply.get("rule") not in (None, "mask-marker"):
        call.outcome, call.error_class = "denied", None
    elif call.outcome == "failed":
        note_failure(call, text(reply.get("reason")), count(reply.get("exit_code")))


def _reply_in(told: str) -> dict[str, Any] | None:
    if not (found := _REPLY.search(told, told.find(_FAILURE) + 1)):
        return None
    try:
        reply: dict[str, Any] = json.JSONDecoder().raw_decode(told, found.end())[0]
    except ValueError:
        # Gemini CLI has cut it short.
        return None
    return reply
