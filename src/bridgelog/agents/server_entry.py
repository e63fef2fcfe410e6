"""Bridgelog's entry in a CLI's list of MCP servers."""

import sys
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ValidationError

from bridgelog.agents.settings.document import Document, SettingsFile
from bridgelog.agents.settings.syntax import Keys
from bridgelog.core.errors import BridgelogError
from bridgelog.host import location
from bridgelog.host.home import Home

SERVER_NAME = "bridgelog"
HOME_VARIABLE = "BRIDGELOG_HOME"


class ServerCommand(BaseModel):
    """How a CLI starts the relay. All of them use these three keys."""

    command: str
    args: list[str] = []
    env: dict[str, str] = {}

    @classmethod
    def of(cls, home: Home) -> "ServerCommand":
        # The interpreter's path is left unresolved: the virtual environment's link outlives an upgrade.
        # -E and -P keep the agent's PYTHONPATH and folder out of the import path.
        return cls(
            command=sys.executable,
            args=["-E", "-P", "-m", "bridgelog", "mcp"],
            env={} if str(home.path) == location.default_home() else {HOME_VARIABLE: str(home.path)},
        )


@dataclass(frozen=True, slots=True)
class ServerEntry:
    """The edit that registers the relay. It keeps what the user has added to the entry, or tuned in it."""

    file: SettingsFile
    servers_key: str
    defaults: Mapping[str, Any] = field(default_factory=dict)
    command: ServerCommand = field(kw_only=True)

    @property
    def keys(self) -> Keys:
        return self.servers_key, SERVER_NAME

    def is_remote(self, document: Document) -> bool:
        """Whether the user has pointed the entry at a URL. Such an entry may hold the only copy of a token."""
        return bool(document.table(self.keys).keys() & {"url", "httpUrl"})

    def registered(self, document: Document) -> ServerCommand | None:
        if not (entry := document.table(self.keys)):
            return None
        try:
            return ServerCommand.model_validate(entry)
        except ValidationError as error:
            name = ".".join((*self.keys, str(error.errors()[0]["loc"][0])))
            raise BridgelogError(f"{document.path}: `{name}` is missing or has the wrong type.") from error

    def apply(self, document: Document) -> None:
        if self.is_remote(document):
            raise BridgelogError(
                f"{document.path} already has a server named {SERVER_NAME}, reached by URL. "
                "Rename or remove it first."
            )
        entry = document.table(self.keys)
        if not entry:
            document.put(self.keys, {**self.command.model_dump(exclude_defaults=True), **self.defaults})
            return
        document.replace((*self.keys, "command"), self.command.command)
        document.replace((*self.keys, "args"), self.command.args + _own_options(entry.get("args")))
        for key, value in self.defaults.items():
            document.replace((*self.keys, key), entry.get(key, value))
        document.replace((*self.keys, "env", HOME_VARIABLE), self.command.env.get(HOME_VARIABLE))

    def undo(self, document: Document, made: Set[Keys]) -> None:
        """An entry that the user wrote is put back. One from any `setup`, also another home's, goes."""
        args = (*self.keys, "args")
        if self._has_our_args(document) and args in document.replaced:
            # Options that were added since must not keep these from going back with their command.
            document.put(args, document.replaced[args].written)
        document.restore(self.keys)
        if (self.keys in made or self._has_our_args(document)) and not self.is_remote(document):
            document.remove(self.keys)

    def _has_our_args(self, document: Document) -> bool:
        args = document.table(self.keys).get("args")
        return isinstance(args, list) and args[: len(self.command.args)] == self.command.args


def _own_options(args: Any) -> list[str]:
    """What the user put after `mcp`, such as `--agent NAME`."""
    return args[args.index("mcp") + 1 :] if isinstance(args, list) and "mcp" in args else []
