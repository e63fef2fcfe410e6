"""Reversible changes to a settings file."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Any, Protocol

from bridgelog.agents.settings.document import Document, SettingsFile
from bridgelog.agents.settings.syntax import Keys


class Edit(Protocol):
    """Applying it twice is the same as once. `plan` removes the tables, lists and files that it leaves empty."""

    @property
    def file(self) -> SettingsFile: ...

    def apply(self, document: Document) -> None: ...

    def undo(self, document: Document, made: Set[Keys]) -> None:
        """Takes out what `apply` puts in. `made` has the tables, lists and list items that `setup` added."""


@dataclass(frozen=True, slots=True)
class Default:
    """A value inside a table of Bridgelog's own. Any other value there is the user's, and stays."""

    file: SettingsFile
    keys: Keys
    value: Any

    def is_in(self, document: Document) -> bool:
        return bool(document.get(self.keys) == self.value)

    def apply(self, document: Document) -> None:
        if document.get(self.keys) is None:
            document.put(self.keys, self.value)

    def undo(self, document: Document, made: Set[Keys]) -> None:
        if self.is_in(document):
            document.remove(self.keys)


@dataclass(frozen=True, slots=True)
class ListItem:
    """An item of a list that the user writes in too. If the user put it there, it stays."""

    file: SettingsFile
    keys: Keys
    value: str

    def is_in(self, document: Document) -> bool:
        return self.value in document.items(self.keys)

    def apply(self, document: Document) -> None:
        if not self.is_in(document):
            document.put(self.keys, [*document.items(self.keys), self.value])

    def undo(self, document: Document, made: Set[Keys]) -> None:
        if (*self.keys, self.value) in made and self.is_in(document):
            items = document.items(self.keys)
            items.remove(self.value)
            document.put(self.keys, items)
