"""Bridgelog's part of Codex's `notify`."""

from collections.abc import Set
from dataclasses import dataclass

from bridgelog.agents.hook_entries import SIGNATURE, hook_command
from bridgelog.agents.settings.document import Document, SettingsFile
from bridgelog.agents.settings.syntax import Keys
from bridgelog.host.home import Home

_NOTIFY = ("notify",)


@dataclass(frozen=True, slots=True)
class Notifier:
    """Codex runs one program. So a shell goes in front of the user's, and hands the event to both."""

    file: SettingsFile
    home: Home

    def apply(self, document: Document) -> None:
        script = (
            f'for event; do :; done; {hook_command(self.home, "codex")} "$event" >/dev/null 2>&1; '
            '[ $# -gt 1 ] || exit 0; exec "$@"'
        )
        ours = ["/bin/sh", "-c", script, "bridgelog-notify"]
        if document.items(_NOTIFY)[: len(ours)] != ours:
            self.undo(document, set())
            document.put(_NOTIFY, [*ours, *document.items(_NOTIFY)])

    def undo(self, document: Document, made: Set[Keys]) -> None:
        match document.get(_NOTIFY):
            case [_, "-c", str(script), _, *own] if SIGNATURE in script:
                document.put(_NOTIFY, own)
