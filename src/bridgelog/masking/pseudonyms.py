"""Stable pseudonyms for email addresses and phone numbers, and the values behind them."""

import hashlib
import re
from collections.abc import Callable, Iterable
from functools import cached_property

KINDS = frozenset({"email", "phone"})
# An agent may escape the brackets, as it would for `grep`.
PSEUDONYM = re.compile(
    r"(?:\\(?=\[masked:\w+:\w+\\\]))?\[masked:(?P<kind>email|phone):(?P<tag>[A-Za-z0-9]+)\\?\]"
)
MOST_VALUES = 100_000
_TAG_BYTES = 6


class Pseudonyms:
    """Makes tags with a keyed hash, and remembers the most recently used values by the connection they came from."""

    def __init__(self, key: Callable[[], bytes]) -> None:
        """`key` is called when the first tag is needed."""
        self._key = key
        # When the newer half is full the older is dropped, which costs less for each value than an exact order.
        self._newer: dict[tuple[str, str], str] = {}
        self._older: dict[tuple[str, str], str] = {}

    @cached_property
    def _hash(self) -> hashlib.blake2s:
        return hashlib.blake2s(key=self._key(), digest_size=_TAG_BYTES)

    def tag(self, value: str, connection: str | None) -> str:
        """Returns the value's tag. It can be resolved later only if the value came from a connection."""
        digest = self._hash.copy()
        digest.update(value.encode("utf-8", "surrogatepass"))
        tag = digest.hexdigest()
        if connection is not None:
            if len(self._newer) >= MOST_VALUES // 2:
                self._newer, self._older = {}, self._newer
            self._newer[connection, tag] = value
        return tag

    def resolve(self, tag: str, connections: Iterable[str]) -> str | None:
        """Returns the value behind a tag, if it came from one of these connections and is still remembered."""
        for connection in connections:
            if value := self._newer.get((connection, tag)) or self._older.get((connection, tag)):
                self.tag(value, connection)
                return value
        return None
