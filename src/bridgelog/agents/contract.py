"""What Bridgelog needs to know about one agent CLI."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

from bridgelog.agents.collector import Collector
from bridgelog.agents.exporter import Exporter
from bridgelog.agents.hook_entries import HookEntries
from bridgelog.agents.overrides import Override
from bridgelog.agents.server_entry import ServerEntry
from bridgelog.agents.settings.edits import Default, Edit, ListItem
from bridgelog.host.home import Home


class AgentCli(ABC):
    """Finds its files as the CLI does, from the environment. The CLI need not be installed."""

    # Its program, and the word that `setup` takes.
    name: ClassVar[str]
    title: ClassVar[str]
    # What the user should know after `setup`.
    advice: ClassVar[tuple[str, ...]] = ()
    # What a run with no terminal does while the tools are not pre-approved.
    headless_advice: ClassVar[str]

    def __init__(self, home: Home) -> None:
        self.home = home

    @abstractmethod
    def server_entry(self) -> ServerEntry: ...

    @abstractmethod
    def pre_approval(self) -> Default | ListItem:
        """The setting with which the CLI uses Bridgelog's tools without asking."""

    @abstractmethod
    def hooks(self, *, steer: bool = False) -> HookEntries:
        """Every event that the CLI's reader uses, and no other."""

    @abstractmethod
    def collector(self, exporter: Exporter) -> Collector: ...

    @abstractmethod
    def hook_obstacle(self) -> str | None:
        """Why the CLI would skip hooks that are registered, with the remedy."""

    @abstractmethod
    def overrides(self, exporter: Exporter | None) -> Iterator[Override]:
        """Those that are set. With no exporter, the telemetry is not Bridgelog's, and nothing overrides it."""

    @staticmethod
    def denial(reason: str) -> dict[str, object]:
        """What a hook prints to keep a tool from running."""
        decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}

    def edits(self, *, steer: bool) -> Sequence[Edit]:
        """All that `setup` changes, but for the pre-approval and the collector."""
        return [self.server_entry(), self.hooks(steer=steer)]

    def obstacles(self) -> list[str]:
        """The user's own settings that keep a registered server from working, each with its remedy."""
        return []
