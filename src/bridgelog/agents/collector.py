"""The edit that points a CLI's OpenTelemetry at Bridgelog."""

import os
import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

from bridgelog.agents.settings.document import Document, SettingsFile
from bridgelog.agents.settings.syntax import Keys

TOKEN = re.compile("blt_[0-9]+_[0-9a-f]{64}")
_SENDS_NOWHERE = (None, False, "", "0", "false", "none", "statsig")


@dataclass(frozen=True, slots=True)
class Collector:
    """A CLI has one collector, so what was there is noted in `Document.replaced`, and an undo puts it back."""

    file: SettingsFile
    table: str
    # None takes a setting out.
    values: Mapping[Keys, Any]
    # The keys of the table, and the variables, that show that the CLI already sends its telemetry somewhere.
    signs: Sequence[str]
    variables: Sequence[str] = ()
    # Whether the CLI prefers those variables to its settings.
    variables_win: bool = False

    def is_in(self, document: Document) -> bool:
        return bool(TOKEN.search(str(document.get((self.table,))))) and not self._own_settings(document)

    def is_current(self, document: Document) -> bool:
        return all(document.get(keys) == value for keys, value in self.values.items())

    def rival(self, document: Document, *, take: bool = False) -> str | None:
        """Where the user's own collector is set, if one stands in the way."""
        variables = [name for name in self.variables if os.environ.get(name) not in _SENDS_NOWHERE]
        # What `bridgelog env` prints is no rival.
        in_environment = variables and not TOKEN.search(os.environ.get("OTEL_EXPORTER_OTLP_HEADERS", ""))
        if in_environment and (self.variables_win or not (take or self.is_in(document))):
            return f"{variables[0]} in your environment"
        if not take and (names := self._own_settings(document)):
            return f"`{self.table}.{names[0]}` in {document.path}"
        return None

    def remedy(self, cli: str, rival: str) -> str:
        if self.variables_win and rival.startswith(tuple(self.variables)):
            return f"No setting overrides that variable. Unset it, and run `bridgelog setup {cli}` again."
        return f"`bridgelog setup {cli} --take-telemetry` replaces it, and `--undo` brings it back."

    def apply(self, document: Document) -> None:
        if not document.replaced_in((self.table,)) and self.is_in(document):
            self.undo(document, set())
        if document.get((self.table,)) is None:
            document.put((self.table,), {})
        for keys, value in self.values.items():
            document.replace(keys, value)

    def undo(self, document: Document, made: Set[Keys]) -> None:
        if not document.replaced_in((self.table,)) and self.is_in(document):
            # Another home wrote these, or one that is gone.
            for keys, value in self.values.items():
                if value is not None:
                    document.remove(keys)
        document.restore((self.table,))

    def _own_settings(self, document: Document) -> list[str]:
        table = document.table((self.table,))
        written = {keys[-1]: each.written for keys, each in document.replaced_in((self.table,)).items()}
        names = [name for name in self.signs if table.get(name) not in _SENDS_NOWHERE]
        if not TOKEN.search(str(table)):
            return names
        return [name for name in names if table[name] != written.get(name, self._usual(name, table))]

    def _usual(self, name: str, table: Mapping[str, Any]) -> Any:
        """Beside Bridgelog's token, a key that `setup` writes is its own unless the receipt says otherwise."""
        return None if self.values.get((self.table, name)) is None else table[name]
