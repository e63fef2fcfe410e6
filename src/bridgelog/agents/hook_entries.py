"""Bridgelog's entries among a CLI's hooks."""

import shlex
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

from bridgelog.agents.server_entry import ServerCommand
from bridgelog.agents.settings.document import Document, SettingsFile
from bridgelog.agents.settings.syntax import Keys, lookup
from bridgelog.host.home import Home

# In every command that `setup` has written, wherever Bridgelog and its home were then.
SIGNATURE = " -m bridgelog hook "


def hook_command(home: Home, cli: str) -> str:
    relay = ServerCommand.of(home)
    variables = [f"{name}={shlex.quote(value)}" for name, value in relay.env.items()]
    return " ".join([*variables, shlex.join([relay.command, *relay.args[:-1], "hook", cli])])


def hook_handler(home: Home, cli: str, *, steer: bool, background: bool = False) -> dict[str, Any]:
    """The shell keeps it silent and successful even after Bridgelog has been uninstalled."""
    ending = "--steer 2>/dev/null" if steer else ">/dev/null 2>&1"
    handler = {"type": "command", "command": f"{hook_command(home, cli)} {ending} || true"}
    return {**handler, "async": True} if background and not steer else handler


@dataclass(frozen=True, slots=True)
class HookEntries:
    """One handler for each event, after the user's own. All three CLIs share this layout."""

    file: SettingsFile
    handlers: Mapping[str, Mapping[str, Any]]

    def places(self, document: Document) -> Iterator[tuple[str, int, int]]:
        """The event, the group and the position of each handler that is Bridgelog's."""
        for event, groups in document.table(("hooks",)).items():
            for number, group in enumerate(groups if isinstance(groups, list) else ()):
                if isinstance(handlers := lookup(group, ("hooks",)), list):
                    for position, handler in enumerate(handlers):
                        if SIGNATURE in str(lookup(handler, ("command",))):
                            yield event, number, position

    def apply(self, document: Document) -> None:
        found = {event: place for event, *place in self.places(document)}
        for event, handler in self.handlers.items():
            if event in found:
                # In place, since Codex trusts the user's hooks by their position.
                _replace(document, event, *found[event], handlers=[handler])
            else:
                document.put(("hooks", event), [*document.items(("hooks", event)), {"hooks": [handler]}])

    def undo(self, document: Document, made: Set[Keys]) -> None:
        for place in reversed(list(self.places(document))):
            _replace(document, *place, handlers=[])


def _replace(document: Document, event: str, number: int, position: int, *, handlers: list[Any]) -> None:
    groups = document.items(("hooks", event))
    before = groups[number]["hooks"]
    after = [*before[:position], *handlers, *before[position + 1 :]]
    groups[number : number + 1] = [groups[number] | {"hooks": after}] if after else []
    document.put(("hooks", event), groups)
