"""Keyed hashes. They show whether two inputs are equal, and nobody can test a guess without the key."""

import hashlib
import math

import msgspec

from bridgelog.host.files import key_in
from bridgelog.host.home import Home


class Hasher:
    def __init__(self, key: bytes) -> None:
        self._key = key

    @classmethod
    def of(cls, home: Home) -> "Hasher":
        return cls(key_in(home.create().ledger_key))

    def __call__(self, value: object) -> str:
        """Hashes any value that came out of a JSON parser."""
        data = msgspec.json.encode(_with_stored_numbers(value), order="sorted")
        return hashlib.blake2b(data, key=self._key, digest_size=8).hexdigest()


def _with_stored_numbers(value: object) -> object:
    """Spells large numbers as they are in stored hashes: `1e+16`, and an integer beyond 64 bits as a float."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return {key: _with_stored_numbers(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_stored_numbers, value))
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        value = float(value)
    if isinstance(value, float) and 1e16 <= abs(value) < math.inf:
        return msgspec.Raw(repr(value))
    return value
