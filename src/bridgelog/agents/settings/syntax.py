"""What a settings file's format has to offer."""

from collections.abc import Mapping
from typing import Any, Protocol

Keys = tuple[str, ...]


class Spelled(str):
    """A value's own text, to be put back exactly."""


class Syntax(Protocol):
    """Reads and changes text. The text comes without a byte order mark.

    A layout that it cannot change raises `ValueError`.
    """

    name: str
    blank: str

    def parse(self, text: str) -> Any:
        """Raises `ValueError`, whose message has the line and none of the text."""

    def put(self, text: str, keys: Keys, value: Any) -> str:
        """Sets a value, and makes the tables that lead to it."""

    def spelling(self, text: str, keys: Keys) -> str | None:
        """A value that exists as it is written, which `put` takes as `Spelled`. None if it is not in one piece."""

    def remove(self, text: str, keys: Keys) -> str:
        """Removes a value that exists."""


def lookup(data: Any, keys: Keys) -> Any:
    """The value at `keys`, or None."""
    for key in keys:
        data = data.get(key) if isinstance(data, Mapping) else None
    return data


def nest(keys: Keys, value: Any) -> Any:
    for key in reversed(keys):
        value = {key: value}
    return value
