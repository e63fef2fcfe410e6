"""Reads Codex's lifecycle hooks and its `notify`. Neither has a time, an exit code or any usage.

No record of it names that conversation, but its notify quotes the prompt. So the thread becomes part of a name
made of that prompt, and the name becomes part of the session in which the prompt was typed.
"""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from bridgelog.agents.codex import events, tools
from bridgelog.agents.codex.events import uuid_time
from bridgelog.agents.reader_helpers import note_failure
from bridgelog.telemetry.ingest.hashing import Hasher
from bridgelog.telemetry.ingest.reader import Row
from bridgelog.telemetry.ledger.observations import Observation

_TITLE_ROLE = "title"
_TITLE_REQUEST = re.compile(
    r"Generate a concise, single-line task title .*?\n\nUser prompt:\n(.*)", re.DOTALL
)
# The quote may be cut short.
_COMPARED_CHARACTERS = 100
# Tells apart the sessions that begin with the same words. The thread's turn follows the prompt's within seconds.
_PERIOD_SECONDS = 600


def quoted_prompt(message: object) -> str | None:
    found = _TITLE_REQUEST.match(message) if isinstance(message, str) else None
    return found[1] if found else None


def prompt_alias(hasher: Hasher, base: Observation, prompt: object) -> str | None:
    """Returns a session alias made from a prompt, which joins a title thread to its conversation.

    The terminal app names a conversation in a separate thread. No record of that thread names the conversation,
    but its `notify` quotes the prompt.
    """
    if not isinstance(prompt, str) or (begun := uuid_time(base.turn)) is None:
        return None
    return hasher([base.folder, prompt.strip()[:_COMPARED_CHARACTERS], begun // _PERIOD_SECONDS])


# A thread that Codex opens for itself gets its turn at once. A human's exists before they have typed.
_HIDDEN_THREAD_SECONDS = 0.1


def read_hook(hasher: Hasher, payload: Row, at: float) -> Iterator[Observation]:
    read = _read_notify if payload.get("type") == "agent-turn-complete" else _read_lifecycle_hook
    return read(hasher, payload, at)


def _read_lifecycle_hook(hasher: Hasher, payload: Row, at: float) -> Iterator[Observation]:
    session, turn, agent = payload["session_id"], payload.get("turn_id"), payload.get("agent_id")
    base = Observation(events.AGENT_TOOL, "session_start", session, "hook", session, at)
    base.folder, base.turn, base.subagent = payload.get("cwd"), turn, agent
    base.model = payload.get("model")
    match payload["hook_event_name"]:
        case "SessionStart" if not agent:
            yield base
        case "SessionEnd" if not agent:
            yield replace(base, kind="session_end")
        case "UserPromptSubmit" if not agent:
            yield _prompt(hasher, base, payload.get("prompt"))
        case "PreToolUse":
            yield _call(hasher, replace(base, part="before", started_at=at), payload)
        case "PostToolUse":
            yield from _finished_call(hasher, base, payload)
        case "PermissionRequest":
            yield replace(_call(hasher, base, payload), kind="permission")
        case "SubagentStart":
            yield _subagent(replace(base, part="start", started_at=at), payload)
        case "SubagentStop":
            yield _subagent(replace(base, part="stop", ended_at=at), payload)
        case "Stop" | "Interrupt" if turn:
            yield replace(base, kind="stop", key=turn)
        case "PostCompact":
            yield replace(base, kind="compaction", key=agent or session, occurrence=turn or str(at))


def _read_notify(hasher: Hasher, payload: Row, at: float) -> Iterator[Observation]:
    thread, turn = payload["thread-id"], payload.get("turn-id") or hasher(payload)
    stop = Observation(
        events.AGENT_TOOL, "stop", turn, "notify", thread, at, folder=payload.get("cwd"), turn=turn
    )
    # The list can hold earlier turns' messages too, so it proves one prompt and no more.
    message = (payload.get("input-messages") or [None])[-1]
    if name := prompt_alias(hasher, stop, quoted_prompt(message)):
        yield events.subagent(replace(stop, session=name), thread, _TITLE_ROLE)
        return
    stop.weak = not _is_human_thread(payload.get("client"), thread, turn)
    yield stop
    if not stop.weak and message is not None:
        yield _prompt(hasher, stop, message)


def _prompt(hasher: Hasher, base: Observation, message: object) -> Observation:
    prompt = events.prompt(base, base.session, hasher([base.turn, message]))
    return replace(prompt, session_alias=prompt_alias(hasher, base, message))


def _is_human_thread(client: str | None, thread: str, turn: str) -> bool:
    """Whether a human began the thread. `notify` also fires for subagents and for Codex's own threads."""
    opened, begun = events.uuid_time(thread), events.uuid_time(turn)
    if client == "codex_exec" or opened is None or begun is None:
        # Versions with other ids had neither.
        return True
    return bool(client) and begun - opened > _HIDDEN_THREAD_SECONDS


def _subagent(base: Observation, payload: Row) -> Observation:
    return events.subagent(base, payload["agent_id"], payload.get("agent_type"))


def _call(hasher: Hasher, base: Observation, payload: Row) -> Observation:
    call = tools.call(base, payload.get("tool_use_id") or "", payload["tool_name"])
    tools.note_input(call, hasher, payload.get("tool_input"))
    call.key = call.key or hasher([base.session, base.turn, call.tool, call.input_hash])
    return call


def _finished_call(hasher: Hasher, base: Observation, payload: Row) -> Iterator[Observation]:
    call = _call(hasher, replace(base, part="after", ended_at=base.at), payload)
    response = payload.get("tool_response")
    if call.tool_type == "bash":
        # The response is the command's bare output, which can say anything.
        call.outcome, call.guessed = "ok", True
        for name in tools.skills_read(tools.command_of(payload.get("tool_input"))):
            yield events.skill(base, name)
    elif isinstance(response, dict) and response.get("isError"):
        note_failure(call, tools.text_of(response))
    else:
        tools.note_output(call, tools.text_of(response), succeeded=True)
    yield call
