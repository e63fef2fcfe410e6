"""Tells an agent which tool calls to make in place of its own remote commands."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bridgelog.agents.setup.edits import SERVER_NAME
from bridgelog.config.model import Connection
from bridgelog.connectors.clients import EndpointMatch
from bridgelog.connectors.registry import ConnectorRegistry
from bridgelog.gateway.rights import Rights
from bridgelog.gateway.shell_watch.commands import RemoteCommand, ShellScript
from bridgelog.masking.marker import MARKER_PREFIX


@dataclass(frozen=True, slots=True)
class Match:
    name: str
    serves: bool


def matches_of(
    remote: RemoteCommand,
    connections: Mapping[str, Connection],
    registry: ConnectorRegistry,
    *,
    resolve: bool,
) -> list[Match]:
    """Returns the saved connections that a command may reach, best first. With `resolve`, it may block."""
    typed = remote.reach.place
    found = [
        Match(name, fit is EndpointMatch.SERVES)
        for name, connection in connections.items()
        if typed.host
        and (clients := registry.for_target(connection.target).clients)
        and remote.program in clients.programs
        and (fit := clients.fit(typed, name, connection, resolve=resolve)) is not EndpointMatch.ELSEWHERE
    ]
    return sorted(found, key=lambda match: (not match.serves, match.name != typed.host))


_KEEP_CONDITIONS = "Keep the script's order and conditions: make a call only if its command would have run."


def advice_for(script: ShellScript, matches: list[list[Match]], rights: list[Rights]) -> str | None:
    """Returns the message that names the tool calls to make.

    Returns None unless every remote command of the script has a call that all of these rights allow.
    """
    calls = []
    for remote, found in zip(script.remotes, matches, strict=True):
        if not (tool := remote.reach.tool) or not all(each.may_call(tool) for each in rights):
            return None
        path = remote.reach.arguments.get("local_path")
        if path and not all(Path(path).is_relative_to(each.session.project.worktree) for each in rights):
            return None
        usable = (
            match.name
            for match in found
            if match.serves and all(each.connection(match.name) for each in rights)
        )
        if not (connection := next(usable, None)):
            return None
        arguments = {name: _masked(value, script) for name, value in remote.reach.arguments.items()}
        calls.append(f"{tool} {json.dumps({'connection': connection, **arguments}, ensure_ascii=False)}")
    if not (calls and script.is_complete):
        return None
    listed = "\n".join(calls)
    lines = [
        f"Nothing ran. The user has saved this connection in the `{SERVER_NAME}` MCP server, which logs in for you.",
        f"Make {'this tool call' if len(calls) == 1 else 'these tool calls'} instead:",
        listed,
        f"Put back what you wrote where it reads {MARKER_PREFIX}…]." if MARKER_PREFIX in listed else "",
        _KEEP_CONDITIONS if script.is_compound else "",
        "If the command had a local part, run that by itself.",
    ]
    return "\n".join(filter(None, lines))


def _masked(value: Any, script: ShellScript) -> Any:
    # A list is masked as one line, since a word can tell that the next is a password.
    return script.mask(value) if isinstance(value, str) else shlex.split(script.mask(shlex.join(value)))
