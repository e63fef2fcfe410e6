"""Classifies Codex's tool calls and their outcomes. Each source spells a tool's name differently."""

import re
import shlex
from typing import Any

from msgspec.structs import replace

from bridgelog.agents.codex.events import DEFAULT_ROLE
from bridgelog.agents.reader_helpers import json_object, note_command, note_exit, note_failure
from bridgelog.telemetry.ingest.hashing import Hasher
from bridgelog.telemetry.ledger.observations import Observation

SHELL = "exec_command"
PATCH = "apply_patch"
MCP_PREFIX = "mcp__"
# Code mode's own tools, which run a script and wait for it. The calls inside the script are what counts.
WRAPPERS = frozenset({"exec", "wait"})
_SHELLS = frozenset({SHELL, "Bash", "shell", "shell_command", "local_shell", "container.exec"})
# Hooks and spans join a namespace to a name with nothing between.
_NAMESPACE = re.compile(r"^(?:collaboration|multi_agent_v\d)[._]*")
_DENIAL = re.compile(
    r"(?:Wall time: .*\nOutput:\n)?(?:(?:Command|Tool call) blocked by PreToolUse hook"
    r"|(?:exec command |patch )?rejected by user|patch rejected:|user (?:rejected|cancelled) MCP tool call"
    r"|MCP tool call cancelled|exec_command failed.*rejected by user)"
)
_FAILURE = re.compile(
    r"(?:Wall time: .*\s(?:Output:\n)?)?(?:tool call error|aborted|\w+ (?:verification )?failed(?::| for )"
    r"|failed (?:to parse function arguments|in sandbox)|execution error|unsupported (?:custom tool )?call)"
)
_EXIT = re.compile(r"(?:(?:Chunk ID|Wall time): .*\n)*(?:Process exited with code|Exit code:) (-?\d+)")
_OLDER_EXIT = re.compile(r'"metadata": ?\{"exit_code": ?(-?\d+)[^{]*$')
_SKILL_FILE = re.compile(
    r"\b(?:cat|sed|head|tail|nl|less|bat|Get-Content)\s[^|;&>\n]{0,300}?"
    r"skills[/\\](?:[\w.-]+[/\\])*([\w.-]+)[/\\]SKILL\.md"
)
_SCRIPT_CALL = re.compile(r"\btools\.(\w+)\(")
_SCRIPT_COMMAND = re.compile(r'\bcmd"?: ?("(?:[^"\\]|\\.)*")')
_SCRIPT_BLOCKED = re.compile(
    r"^Script error:\n.*?(?:(Command)|Tool call) blocked by PreToolUse hook", re.MULTILINE
)


def call(base: Observation, call_id: str, name: str, namespace: str | None = None) -> Observation:
    if namespace and namespace.startswith(MCP_PREFIX):
        name = f"{namespace.removesuffix('__')}__{name}"
    if name.startswith(MCP_PREFIX):
        server, _, tool = name.removeprefix(MCP_PREFIX).partition("__")
        return mcp_call(base, call_id, server, tool) if tool else mcp_call(base, call_id, None, None)
    if name in _SHELLS:
        return replace(base, kind="tool", key=call_id, tool=SHELL, tool_type="bash")
    name = _NAMESPACE.sub("", name)
    return replace(
        base,
        kind="tool",
        key=call_id,
        tool=name,
        tool_type="agent" if name == "spawn_agent" else "builtin",
        edits=name == PATCH,
    )


def mcp_call(base: Observation, call_id: str, server: str | None, tool: str | None) -> Observation:
    # Hooks have only the name that the model sees, so that spelling is the one that all sources can give.
    server, tool = (name and name.replace("-", "_") for name in (server, tool))
    return replace(base, kind="tool", key=call_id, tool=tool, tool_type="mcp", mcp_server=server)


def note_input(call: Observation, hasher: Hasher, given: Any) -> None:
    """Sets a call's input hash and traits. `given` is the arguments, their JSON, or a free-form tool's text."""
    arguments = given if isinstance(given, dict) else json_object(given)
    if call.tool_type == "bash":
        if command := command_of(arguments):
            note_command(call, hasher, command)
    elif call.tool == PATCH and arguments:
        call.input_hash = hasher(arguments.get("command") or arguments.get("input"))
    elif arguments is not None:
        call.input_hash = hasher(arguments)
        if call.tool_type == "agent":
            call.subagent_type = arguments.get("agent_type") or DEFAULT_ROLE
    elif given:
        call.input_hash = hasher(given)


def command_of(arguments: dict[str, Any] | None) -> str | None:
    command = arguments and (arguments.get("cmd") or arguments.get("command"))
    if isinstance(command, list):
        in_shell = len(command) > 2 and command[-2] in {"-lc", "-c", "-Command", "/c"}
        return str(command[-1]) if in_shell else shlex.join(command)
    return command if isinstance(command, str) else None


def note_output(call: Observation, output: str, *, succeeded: bool | None = None) -> None:
    """Sets the outcome from the output that the model got. Codex reports every command that ran as a success."""
    runs_commands = call.tool_type == "bash" or call.tool == PATCH
    if runs_commands and (found := _EXIT.match(output) or _OLDER_EXIT.search(output[-100:])):
        note_exit(call, int(found[1]), output)
    elif not succeeded and _DENIAL.match(output):
        call.outcome = "denied"
    elif succeeded is False or (succeeded is None and _FAILURE.match(output)):
        note_failure(call, output)
    else:
        call.outcome, call.guessed = "ok", call.tool_type == "bash"


def skills_read(command: str | None) -> list[str]:
    return _SKILL_FILE.findall(command) if command and "SKILL.md" in command else []


def scripted_call(base: Observation, hasher: Hasher, wrapper_id: str, script: str) -> Observation:
    """The call that a script makes, as far as its text shows that without running it."""
    names = _SCRIPT_CALL.findall(script)
    if len(set(names)) != 1:
        return replace(base, kind="tool", key=wrapper_id)
    made = call(base, wrapper_id, names[0])
    if len(names) == 1 and made.tool_type == "bash" and (literal := _SCRIPT_COMMAND.search(script)):
        note_input(made, hasher, f'{{"cmd": {literal[1]}}}')
    return made


def blocked_in_script(scripted: Observation, output: str) -> Observation | None:
    """Returns the denied call if a script's error shows one. A blocked call has no log or row of its own."""
    if not (blocked := _SCRIPT_BLOCKED.search(output)):
        return None
    if blocked[1] and not scripted.tool_type:
        scripted = call(scripted, scripted.key, SHELL)
    return replace(scripted, outcome="denied", stands_in=True)


def text_of(content: Any) -> str:
    """A string, or the text in a list of content blocks."""
    if isinstance(content, dict):
        content = content.get("content")
    if isinstance(content, list):
        return "\n".join(block.get("text") or "" for block in content)
    return content if isinstance(content, str) else ""
