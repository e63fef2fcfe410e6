"""Reads Codex's lifecycle hooks and its `notify`. Neither has a time, an exit code or any usage.

No record of it names that conversation, but its notify quotes the prompt. So the thread becomes part of a name
made of that prompt, and the name becomes part of the session in which the prompt was typed.
"""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from bridgelog.agents.codex import events, tools
from bridgelog.agents.codex.events import made_at
from bridgelog.agents.reading import note_failure
from bridgelog.telemetry.hashing import Hasher
from bridgelog.telemetry.ingest.reader import Row
from bridgelog.telemetry.observations import Observation

ROLE = "title"
_REQUEST = re.compile(r"Generate a concise, single-line task title .*?\n\nUser prompt:\n(.*)", re.DOTALL)
# The quote may be cut short.
_COMPARED_CHARACTERS = 100
# Tells apart the sessions that begin with the same words. The thread's turn follows the prompt's within seconds.
_PERIOD_SECONDS = 600


def quoted_prompt(message: object) -> str | None:
    found = _REQUEST.match(message) if isinstance(message, str) else None
    return found[1] if found else None


def meeting_name(hasher: Hasher, seen: Observation, prompt: object) -> str | None:
    if not isinstance(prompt, str) or (begun := made_at(seen.turn)) is None:
        return None
    return hasher([seen.folder, prompt.strip()[:_COMPARED_CHARACTERS], begun // _PERIOD_SECONDS])


# A thread that Codex opens for itself gets its turn at once. A human's exists before they have typed.
_HIDDEN_THREAD_SECONDS = 0.1


def read_hook(hasher: Hasher, payload: Row, at: float) -> Iterator[Observation]:
    read = _read_notify if payload.get("type") == "agent-turn-complete" else _read_lifecycle_hook
    return read(hasher, payload, at)


def _read_lifecycle_hook(hasher: Hasher, payload: Row, at: float) -> Iterator[Observation]:
    session, turn, agent = payload["session_id"], payload.get("turn_id"), payload.get("agent_id")
    seen = Observation(events.AGENT_TOOL, "session_start", session, "hook", session, at)
    seen.folder, seen.turn, seen.subagent = payload.get("cwd"), turn, agent
    seen.model = payload.get("model")
    match payload["hook_event_name"]:
        case "SessionStart" if not agent:
            yield seen
        case "SessionEnd" if not agent:
            yield replace(seen, kind="session_end")
        case "UserPromptSubmit" if not agent:
            yield _prompt(hasher, seen, payload.get("prompt"))
        case "PreToolUse":
            yield _call(hasher, replace(seen, part="before", started_at=at), payload)
        case "PostToolUse":
            yield from _finished_call(hasher, seen, payload)
        case "PermissionRequest":
            yield replace(_call(hasher, seen, payload), kind="permission")
        case "SubagentStart":
            yield _subagent(replace(seen, part="start", started_at=at), payload)
        case "SubagentStop":
            yield _subagent(replace(seen, part="stop", ended_at=at), payload)
        case "Stop" | "Interrupt" if turn:
            yield replace(seen, kind="stop", key=turn)
        case "PostCompact":
            yield replace(seen, kind="compaction", key=agent or session, occurrence=turn or str(at))


def _read_notify(hasher: Hasher, payload: Row, at: float) -> Iterator[Observation]:
    thread, turn = payload["thread-id"], payload.get("turn-id") or hasher(payload)
    stop = Observation(
        events.AGENT_TOOL, "stop", turn, "notify", thread, at, folder=payload.get("cwd"), turn=turn
    )
    # The list can hold earlier turns' messages too, so it proves one prompt and no more.
    message = (payload.get("input-messages") or [None])[-1]
    if name := meeting_name(hasher, stop, quoted_prompt(message)):
        yield events.subagent(replace(stop, session=name), thread, ROLE)
        return
    stop.weak = not _is_a_humans(payload.get("client"), thread, turn)
    yield stop
    if not stop.weak and message is not None:
        yield _prompt(hasher, stop, message)


def _prompt(hasher: Hasher, seen: Observation, message: object) -> Observation:
    prompt = events.prompt(seen, seen.session, hasher([seen.turn, message]))
    return replace(prompt, session_alias=meeting_name(hasher, seen, message))


def _is_a_humans(client: str | None, thread: str, turn: str) -> bool:
    """Notify also fires for subagents, which have no client, and for threads that Codex opens for itself."""
    opened, begun = events.made_at(thread), events.made_at(turn)
    if client == "codex_exec" or opened is None or begun is None:
        # Versions with other ids had neither.
        return True
    return bool(client) and begun - opened > _HIDDEN_THREAD_SECONDS


def _subagent(seen: Observation, payload: Row) -> Observation:
    return events.subagent(seen, payload["agent_id"], payload.get("agent_type"))


def _call(hasher: Hasher, seen: Observation, payload: Row) -> Observation:
    call = tools.call(seen, payload.get("tool_use_id") or "", payload["tool_name"])
    tools.note_input(call, hasher, payload.get("tool_input"))
    call.key = call.key or hasher([seen.session, seen.turn, call.tool, call.input_hash])
    return call


def _finished_call(hasher: Hasher, seen: Observation, payload: Row) -> Iterator[Observation]:
    call = _call(hasher, replace(seen, part="after", ended_at=seen.at), payload)
    response = payload.get("tool_response")
    if call.tool_type == "bash":
        # The response is the command's bare output, which can say anything.
        call.outcome, call.guessed = "ok", True
        for name in tools.skills_read(tools.command_of(payload.get("tool_input"))):
            yield events.skill(seen, name)
    elif isinstance(response, dict) and response.get("isError"):
        note_failure(call, tools.text_of(response))
    else:
        tools.note_output(call, tools.text_of(response), succeeded=True)
    yield call
