"""The relay's record of tool calls. It lets the relay answer for a dead daemon, and gets every call an audit row."""

from __future__ import annotations

import os
import time

from bridgelog.agents.registry import manifests
from bridgelog.host.relay_protocol import (
    ANSWERED_KEY,
    CALL_ID_KEY,
    DEADLINE_KEY,
    DEFAULT_WAIT_SECONDS,
    FIRST_SESSION_KEY,
    MESSAGE_BYTES,
    MOST_ANSWERED,
    REFUSAL_KEY,
    STARTED,
    WAITING,
)
from bridgelog.shims.wire import encode, is_unicode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NAMES = 32
_NAME_CHARACTERS = 256
# The daemon's JSON parser gives up at twice this, and could then neither explain nor record the call.
_DEEPEST = 100
# How long after its `wait` a call is answered without the daemon. A long one takes time to classify.
_GRACE_SECONDS = 5
_BYTES_A_SECOND = 100_000
_LONGEST_WAIT_SECONDS = 7 * 86400
_INSTANT_TOOLS = ("ping", "connections_list")
_MAX_TRACKED = 10_000

_DIED = "Bridgelog's daemon ended"
STALLED = "Bridgelog's daemon does not answer"
_TELL_USER = "If this lasts, tell the user: `bridgelog stop --force` ends the daemon."


class ToolCall:
    def __init__(self, params: dict[str, Any], size: int) -> None:
        given = params.get("arguments")
        arguments = given if isinstance(given, dict) else {}
        self.id = os.urandom(6).hex()
        self.tool = _clean_name(params.get("name"))
        self.names = [_clean_name(name) for name in arguments][:_NAMES]
        # The call that its reply is about.
        self.subject = _clean_name(arguments.get("operation_id")) or self.id
        wait = arguments.get("wait", 0 if self.tool in _INSTANT_TOOLS else DEFAULT_WAIT_SECONDS)
        if not (isinstance(wait, int | float) and 0 <= wait <= _LONGEST_WAIT_SECONDS):
            wait = DEFAULT_WAIT_SECONDS
        self._timeout = wait + _GRACE_SECONDS + size / _BYTES_A_SECOND
        # The ids of the earlier calls that this one reported.
        self.reported: list[str] = []

    def deadline_from_now(self) -> float:
        return float(time.monotonic() + self._timeout)


class CallStates:
    """The state of each call on one connection, as the daemon's notes report it."""

    def __init__(self) -> None:
        self._states: dict[str, str | None] = {}

    def add(self, call: ToolCall) -> None:
        self._states[call.id] = None
        if len(self._states) > _MAX_TRACKED:
            del self._states[next(iter(self._states))]

    def take_note(self, note: list[str]) -> None:
        if note and note[0] in self._states:
            self._states[note[0]] = note[1]

    def answered(self, call: ToolCall | None, result: dict[str, Any]) -> None:
        status = result.get("structuredContent", {}).get("status")
        if call and (call.subject != call.id or status not in ("running", "awaiting_approval")):
            self._states.pop(call.id, None)

    def reply_for(self, call: ToolCall, *, has_died: bool) -> tuple[str, str, str]:
        """The id, status and reason with which the relay answers a call that the daemon did not."""
        noted = self._states.get(call.id)
        subject = call.subject if noted in (None, WAITING, STARTED) else str(noted)
        is_known = subject in self._states
        state = self._states[subject] if is_known else STARTED
        poll = f'Do not send it again: call operation_get with operation_id "{subject}".'
        if not is_known and subject != call.id:
            return (
                call.id,
                "error",
                f"{_DIED if has_died else STALLED}, so that call's state is not known. {poll}",
            )
        if has_died and state == STARTED:
            return (
                call.id,
                "unknown",
                (
                    f"{_DIED} during this call, so it may or may not have run. It was not sent again: "
                    "call operation_get with this id, and if that cannot tell, check its effect before you repeat it."
                ),
            )
        if has_died:
            return (
                call.id,
                "rejected",
                f"Nothing ran: {_DIED} before the call started. You may send it again.",
            )
        if state is None and subject == call.id:
            return call.id, "rejected", f"Nothing ran, and this call never will: {STALLED}. {_TELL_USER}"
        if state == STARTED:
            return (
                subject,
                "unknown",
                f"{STALLED}. The call may have run, or may still run. {poll} {_TELL_USER}",
            )
        return subject, "awaiting_approval", f"{STALLED}. The call has not run yet. {poll} {_TELL_USER}"


class UnrecordedCalls:
    """The calls that the relay answered by itself. Each later call reports them, until one gets through."""

    def __init__(self) -> None:
        self._calls: dict[str, list[object]] = {}
        sessions = (os.environ.get(cli.session_variable) for cli in manifests() if cli.session_variable)
        self._first_session = _clean_name(next(filter(None, sessions), None))

    def add(self, call: ToolCall, status: str) -> None:
        if len(self._calls) < MOST_ANSWERED:
            self._calls[call.id] = [call.id, call.tool, call.names, status]

    def confirm(self, call: ToolCall) -> None:
        for call_id in call.reported:
            self._calls.pop(call_id, None)

    def stamp(self, call: ToolCall, message: dict[str, Any], deadline: float) -> bytes:
        """Adds the relay's metadata and returns the line to send.

        A call that cannot be sent goes without its values, so that the daemon rejects and records it.
        """
        params = message["params"]
        meta = params["_meta"] = params["_meta"] if isinstance(params.get("_meta"), dict) else {}
        meta[CALL_ID_KEY], meta[DEADLINE_KEY] = call.id, deadline
        if self._first_session:
            meta[FIRST_SESSION_KEY] = self._first_session
        if self._calls:
            call.reported, meta[ANSWERED_KEY] = list(self._calls), list(self._calls.values())
        line = encode(message)
        if len(line) > MESSAGE_BYTES:
            refusal = (
                f"A message may have {MESSAGE_BYTES >> 20} MB. Send large data as a file, with ssh_transfer."
            )
        elif line.count(b"[") + line.count(b"{") > _DEEPEST and _is_too_deep(params.get("arguments")):
            refusal = f"Arguments may be nested {_DEEPEST} levels deep."
        elif b"\\ud" in line and not is_unicode(params):
            refusal = "An argument holds half of a surrogate pair."
        else:
            return line
        emptied = {
            "name": call.tool,
            "arguments": dict.fromkeys(call.names),
            "_meta": meta | {REFUSAL_KEY: refusal},
        }
        return encode(message | {"params": emptied})


def _is_too_deep(value: object) -> bool:
    level: list[Any] = [value] if isinstance(value, dict | list) else []
    for _ in range(_DEEPEST):
        lists = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for each in lists for item in each if isinstance(item, dict | list)]
    return bool(level)


def _clean_name(name: object) -> str:
    return name[:_NAME_CHARACTERS].encode(errors="replace").decode() if isinstance(name, str) else ""
