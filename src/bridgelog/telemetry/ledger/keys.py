"""Keys, digests and small SQL helpers that the ledger's modules share."""

import hashlib
import sqlite3
import struct
from collections.abc import Iterable

import msgspec

# A session's id, its CLI and its person, as `OF_SESSION` takes them. Metrics may have no id.
SessionKey = tuple[str | None, str, int]
OF_SESSION = "session IS ? AND agent_tool = ? AND person = ?"
# Takes any number of values as the one parameter that `listed` makes.
IN_LIST = "IN (SELECT value FROM json_each(?))"
# A copy costs less than a new one.
_NEW_HASH = hashlib.blake2b(digest_size=8)


def listed(values: list[int] | list[str]) -> str:
    return msgspec.json.encode(values).decode()


def digest(*parts: object) -> int:
    """Hashes the parts to a 64-bit integer, for use in an index."""
    return digests([parts])[0]


def digests(many: Iterable[tuple[object, ...]]) -> list[int]:
    hashes = []
    for text in map(msgspec.json.encode, many):
        hashing = _NEW_HASH.copy()
        hashing.update(text)
        hashes.append(hashing.digest())
    return list(struct.unpack(f">{len(hashes)}q", b"".join(hashes)))


def setting(database: sqlite3.Connection, name: str) -> str | None:
    row = database.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
    return str(row[0]) if row else None
