"""Classifies Claude Code's tool calls and their outcomes, in the same way for every source."""

import re
from collections.abc import Mapping
from typing import Any

from bridgelog.agents.reader_helpers import note_failure, text
from bridgelog.telemetry.ingest.classify import traits_of
from bridgelog.telemetry.ingest.hashing import Hasher
from bridgelog.telemetry.ledger.observations import Observation

_SHELLS = frozenset({"Bash", "PowerShell"})
# "Task" is the older name.
_AGENTS = frozenset({"Agent", "Task"})
_EDITORS = frozenset({"Edit", "MultiEdit", "Write", "NotebookEdit"})

_EXIT_CODE = re.compile(r"(?:Error: )?Exit code (\d{1,3})\b")
# Hooks and older transcripts tell a denial from a failure only by what the model was told.
_DENIAL = re.compile(
    r"""(?:<tool_use_error>|Error:\ )?(?:
        PreToolUse:\S+\ hook\ (?:blocking\ )?error | Hook\ PreToolUse:\S+\ denied | \S+\ operation\ blocked\ by\ hook
        | The\ user\ doesn't\ want\ to\ (?:proceed|take\ this\ action) | User\ rejected\ tool\ use
        | Permission\ to\ (?:use|read|edit|write)\ [\s\S]{0,20000}?\ has\ been\ denied
        | Permission\ for\ this\ (?:tool\ use|action|command)\ | Claude\ requested\ permissions\ to
        | This\ (?:Bash\ )?command\ (?:requires\ approval|contains\ multiple\ operations)
        | [\w\ ]{1,30}\ '[^\n]{1,500}'\ (?:was\ blocked\.\ For\ security|needs\ approval)
    )""",
    re.VERBOSE,
)


def describe(call: Observation, name: str, arguments: Mapping[str, Any]) -> None:
    """Sets a call's tool and type. `arguments` may be only some of the call's, as OpenTelemetry gives them."""
    call.tool = name
    if name in _SHELLS:
        call.tool_type = "bash"
        if command := text(arguments.get("command")):
            call.bash_cli, call.edits, call.commits, call.remote = traits_of(command)
    elif name.startswith("mcp__"):
        server, _, tool = name.removeprefix("mcp__").partition("__")
        call.tool_type, call.mcp_server, call.tool = "mcp", server or None, tool or None
    elif name == "Skill":
        call.tool_type = "skill"
        call.skill = skill_name(arguments.get("skill") or arguments.get("command"))
    elif name in _AGENTS:
        call.tool_type = "agent"
        call.subagent_type = text(arguments.get("subagent_type"))
    else:
        call.tool_type = "builtin"
        call.edits = name in _EDITORS


def describe_whole(call: Observation, name: str, arguments: object, hasher: Hasher) -> None:
    """As `describe`, given all the arguments. Also sets the input's hash."""
    known = arguments if isinstance(arguments, dict) else {}
    describe(call, name, known)
    # The model words a command's description anew each time, which would hide a loop.
    call.input_hash = hasher(known.get("command") if name in _SHELLS else arguments)
    if name in _AGENTS and not call.subagent_type:
        call.subagent_type = "general-purpose"


def skill_name(value: object) -> str | None:
    # The logs' placeholder for a name that they withhold.
    return value.removeprefix("/") if isinstance(value, str) and value not in ("", "custom_skill") else None


def activation(call: Observation, skill: str | None) -> Observation:
    """Returns a skill's activation, with the key of the Skill call or typed prompt that caused it."""
    return Observation(
        call.agent_tool,
        "skill",
        call.key,
        call.source,
        call.session,
        call.at,
        occurrence=call.occurrence,
        provisional=call.provisional,
        folder=call.folder,
        turn=call.turn,
        subagent=call.subagent,
        skill=skill,
    )


def text_of(content: object) -> str:
    """The text of a result, which is a string or a list of blocks."""
    if isinstance(content, list):
        return "\n".join(text(block.get("text")) or "" for block in content if isinstance(block, dict))
    return text(content) or ""


def is_denial(content_text: str) -> bool:
    return _DENIAL.match(content_text) is not None


def looks_like_error(content_text: str) -> bool:
    return content_text.startswith("<tool_use_error>") or _EXIT_CODE.match(content_text) is not None


def fail(call: Observation, content_text: str) -> None:
    code = _EXIT_CODE.match(content_text)
    note_failure(call, content_text, int(code[1]) if code else None)
