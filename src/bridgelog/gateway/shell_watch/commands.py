"""Finds the remote commands in a shell script, and masks the passwords in it."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass

from bridgelog.connectors.clients import ClientCommand
from bridgelog.connectors.registry import ConnectorRegistry
from bridgelog.guards.shell.outline import Invocation, invocations
from bridgelog.guards.shell.syntax import ParseError
from bridgelog.masking.heuristics import is_weak
from bridgelog.masking.marker import MARKER_PREFIX, marker
from bridgelog.masking.masker import Masker
from bridgelog.telemetry.ingest.classify import is_remote

_MOST_REMOTES = 20
_MARKER = rf"({re.escape(MARKER_PREFIX)}[\w-]+\])"
# After one of these, the files as they are now may not say which context is the current one.
_SWITCHES = re.compile(
    r"(\.|source|eval|kubectx|kubens) "
    r"|(kubectl|aws|gcloud|az|doctl) .*\b(use-context|update-kubeconfig|get-credentials|kubeconfig save)\b"
)


@dataclass(frozen=True, slots=True)
class RemoteCommand:
    program: str
    reach: ClientCommand


class ShellScript:
    """A parsed script: its remote commands, and its masked text."""

    def __init__(
        self, text: str, folder: str | None, masker: Masker, registry: ConnectorRegistry, *, reads_files: bool
    ) -> None:
        self._masker = masker
        self.remotes: list[RemoteCommand] = []
        self.is_compound = False
        passwords = set()
        with suppress(ParseError):
            commands = invocations(text)
            moves = any(command.program in ("cd", "pushd") for command in commands)
            self.is_compound = len(commands) > 1
            for command in commands:
                if _SWITCHES.match(" ".join([command.program, *command.arguments])):
                    reads_files = False
                if not is_remote(command):
                    continue
                reach = registry.clients[command.program].read(command, reads_files=reads_files)
                if not _is_self_contained(command, reach):
                    reach.tool = None
                elif path := reach.arguments.get("local_path"):
                    # The tool starts from the folder in which the agent began, which its shell may have left.
                    reach.arguments["local_path"] = _absolute(path, folder or "/")
                    if path.startswith("~") or ((moves or not folder) and not os.path.isabs(path)):
                        reach.tool = None
                passwords |= {each for each in reach.passwords if each and not _has_variable(each, command)}
                self.remotes.append(RemoteCommand(command.program, reach))
        self._secrets = {value: mask for each in self.remotes for value, mask in each.reach.secrets.items()}
        self.is_complete = len(self.remotes) <= _MOST_REMOTES
        del self.remotes[_MOST_REMOTES:]
        masked = masker.mask_command(text)
        # The masker knows a password by its place, and so can miss one that came through a variable.
        self._missed = [each for each in passwords if masked.count(each) >= text.count(each)]
        self.shown = self.mask(text)
        self.has_password = bool(passwords) or self.shown.count(marker("password")) > text.count(
            marker("password")
        )

    def mask(self, text: str) -> str:
        for value in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(value, self._secrets[value])
        # One such as `pass` goes last, or it would take away the words by which the masker knows the others.
        text = _mask_passwords([each for each in self._missed if not is_weak(each)], text)
        return _mask_passwords(
            [each for each in self._missed if is_weak(each)], self._masker.mask_command(text)
        )


def _absolute(path: str, folder: str) -> str:
    """Makes a path absolute. It keeps a final `/` or `/.`, which tells a folder from a file or from its
    content.
    """
    ending = re.search(r"/\.?$", f"/{path}")
    whole = os.path.normpath(os.path.join(folder, path))
    return whole.rstrip("/") + ending[0] if ending else whole


def _mask_passwords(passwords: list[str], text: str) -> str:
    if not passwords:
        return text
    pattern = "|".join([_MARKER, *map(re.escape, sorted(passwords, key=len, reverse=True))])
    return re.sub(pattern, lambda found: found[1] or marker("password"), text)


def _has_variable(value: str, command: Invocation) -> bool:
    return "$" in value and any(value in word for word in command.unknown)


def _is_self_contained(command: Invocation, reach: ClientCommand) -> bool:
    """Whether the tool call needs nothing that only the agent's shell has: a variable, a pipe or a file."""
    values = [*reach.arguments.get("args", ()), *reach.arguments.values(), reach.place.host, reach.place.user]
    texts = [value for value in values if isinstance(value, str)]
    return not (
        (command.is_fed and command.input is None)
        or any(not path.startswith("/dev/") for path in command.written_files)
        or any(
            _has_variable(text, command) or any(word in text for word in command.unknown) for text in texts
        )
    )
