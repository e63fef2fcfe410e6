"""The interface that an agent CLI's `setup.py` implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pkgutil import resolve_name
from typing import ClassVar

from bridgelog.agents.collector import Collector
from bridgelog.agents.exporter import Exporter
from bridgelog.agents.hook_entries import HookEntries
from bridgelog.agents.overrides import Override
from bridgelog.agents.registry import manifests
from bridgelog.agents.server_entry import ServerEntry
from bridgelog.agents.settings.edits import Default, Edit, ListItem
from bridgelog.core.manifest import Manifest
from bridgelog.host.home import Home


class Setup(ABC):
    """The edits that `setup` makes to one CLI's settings. `--dry-run`, `--undo` and `doctor` follow from them.

    A subclass finds its files from the environment, as the CLI does. The CLI need not be installed.
    """

    # What the user should know after `setup`.
    advice: ClassVar[tuple[str, ...]] = ()
    # What a run with no terminal does while the tools are not pre-approved.
    headless_advice: ClassVar[str]

    def __init__(self, manifest: Manifest, home: Home) -> None:
        self.manifest = manifest
        self.name, self.title = manifest.name, manifest.title
        self.home = home

    @abstractmethod
    def server_entry(self) -> ServerEntry:
        """Returns the edit that registers Bridgelog as an MCP server."""

    @abstractmethod
    def pre_approval(self) -> Default | ListItem:
        """Returns the setting with which the CLI uses Bridgelog's tools without asking."""

    def hooks(self, *, steer: bool = False) -> HookEntries | None:
        """Returns the edit that registers each event that the hook reader uses, if the CLI has one."""
        return None

    def collector(self, exporter: Exporter) -> Collector | None:
        """Returns the edit that points the CLI's OpenTelemetry at Bridgelog, if it has an OTLP reader."""
        return None

    def edits(self, *, steer: bool) -> Sequence[Edit]:
        """Returns all the edits except the pre-approval and the collector."""
        hooks = self.hooks(steer=steer)
        return [self.server_entry(), hooks] if hooks else [self.server_entry()]

    def obstacles(self) -> list[str]:
        """Returns the user's own settings that keep a registered server from working, each with its remedy."""
        return []

    def hook_obstacle(self) -> str | None:
        """Returns why the CLI would skip hooks that are registered, with the remedy."""
        return None

    def overrides(self, exporter: Exporter | None) -> Iterator[Override]:
        """Yields the environment variables that are set and override what `setup` writes.

        `exporter` is None when the CLI's telemetry goes to the user's own collector.
        """
        yield from ()


def setups(home: Home) -> dict[str, Setup]:
    """Returns the setup of each CLI that has one, by name."""
    return {cli.name: resolve_name(cli.setup)(cli, home) for cli in manifests() if cli.setup}
