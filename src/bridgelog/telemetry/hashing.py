"""Keyed hashes, which tell equal inputs from different ones and let nobody test a guess without the key."""

import hashlib

import orjson

from bridgelog.host.files import key_in
from bridgelog.host.home import Home


class Hasher:
    def __init__(self, key: bytes) -> None:
        # A copy costs less than a new one.
        self._keyed = hashlib.blake2b(key=key, digest_size=8)

    @classmethod
    def of(cls, home: Home) -> "Hasher":
        return cls(key_in(home.create().ledger_key))

    def __call__(self, value: object) -> str:
        """`value` is anything that came out of a JSON parser."""
        hashing = self._keyed.copy()
        hashing.update(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))
        return hashing.hexdigest()
