"""The keyed hashes that tie the call log's rows together.

There are two chains, one of `ok` rows and one of the rest, because the two expire at different ages: each then
only ever loses its start. A signed record of where each starts and ends shows a cut at either end.
"""

import hmac
import json
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

KEY_PURPOSE = "audit chain"

_BROKEN = "0:unknown:broken"


def chain_of(row: Mapping[str, Any]) -> str:
    return "ok" if row["result"] == "ok" else "other"


def link_to(row: Mapping[str, Any]) -> str:
    return f"{row['seq']}:{row['id']}:{row['hash']}"


def _seq_of(link: str) -> int:
    return int(link.partition(":")[0] or 0)


def _unlinked() -> dict[str, str]:
    return {"ok": "", "other": ""}


@dataclass
class Ends:
    seq: int = 0
    # For each chain, the link to its last expired row, and to its newest.
    expired: dict[str, str] = field(default_factory=_unlinked)
    newest: dict[str, str] = field(default_factory=_unlinked)


@dataclass(frozen=True, slots=True)
class Verification:
    """The result of `HashChain.verify`: how many rows are intact, and the first problem if there is one."""

    rows: int
    problem: str | None = None
    id: str | None = None


class HashChain:
    def __init__(self, database: sqlite3.Connection, key: bytes) -> None:
        self._database = database
        self._keyed = hmac.new(key, digestmod="sha256")

    def append(self, row: dict[str, Any]) -> None:
        """Signs a row and inserts it. Call it in a transaction."""
        ends = self._load() or self._after_tampering()
        ends.seq += 1
        row = row | {"seq": ends.seq, "previous": ends.newest[chain_of(row)]}
        row["hash"] = self._hash_of(row)
        ends.newest[chain_of(row)] = link_to(row)
        self._database.execute(f"INSERT INTO calls ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
        self._save(ends)

    def expire(self, name: str, before: float, now: float, most: int) -> int:
        """Removes old rows from the start of a chain. Call it in a transaction."""
        ends = self._load()
        if ends is None:
            return 0
        among = f"result {'=' if name == 'ok' else '!='} 'ok' AND seq > ?"
        start = _seq_of(ends.expired[name])
        last, count = None, 0
        oldest_first = f"SELECT * FROM calls WHERE {among} ORDER BY seq LIMIT ?"
        for number, row in enumerate(self._database.execute(oldest_first, (start, most)).fetchall(), 1):
            # A date far ahead came from a wrong clock, and must not hold up the rows behind it.
            if before <= row["at"] <= now + 86400:
                break
            # Otherwise a backdated row would be removed, and the chain signed as whole.
            if row["hash"] != self._hash_of(dict(row)):
                break
            if row["at"] < before:
                last, count = row, number
        if last:
            self._database.execute(f"DELETE FROM calls WHERE {among} AND seq <= ?", (start, last["seq"]))
            ends.expired[name] = link_to(last)
            self._save(ends)
        return count

    def verify(self) -> Verification:
        ends = self._load()
        expected = dict(ends.expired) if ends else {}
        # Expiry leaves gaps in the numbers up to here, and none beyond.
        unbroken_to = max(map(_seq_of, ends.expired.values())) if ends else None
        rows = 0
        removed: list[str] = []
        changed: dict[str, Any] | None = None
        for stored in self._database.execute("SELECT * FROM calls ORDER BY seq"):
            row = dict(stored)
            if row["seq"] - 1 == unbroken_to:
                unbroken_to = row["seq"]
            if row["hash"] != self._hash_of(row):
                changed = changed or row
                # Its fields cannot be trusted, so its neighbours in either chain cannot be checked.
                expected.clear()
                continue
            if row["previous"] != expected.get(chain_of(row), row["previous"]):
                removed.append(row["previous"])
            expected[chain_of(row)] = link_to(row)
            rows += 1
        if ends is None:
            removed.append(_BROKEN)
        else:
            removed += [link for name, link in ends.newest.items() if link != expected.get(name, link)]
        missing = unbroken_to + 1 if ends and unbroken_to is not None and unbroken_to < ends.seq else None
        return _earliest(rows, changed, missing, removed)

    def _hash_of(self, row: Mapping[str, Any]) -> str:
        # Without its nulls, so that a column added later leaves older rows' hashes as they are.
        content = {name: value for name, value in row.items() if name != "hash" and value is not None}
        return self._sign(json.dumps(content, sort_keys=True, default=repr))

    def _sign(self, text: str) -> str:
        signer = self._keyed.copy()
        signer.update(text.encode(errors="replace"))
        return signer.digest()[:16].hex()

    def _load(self) -> Ends | None:
        """Reads the signed record of the ends. None if it is forged or missing."""
        row = self._database.execute("SELECT ends, hash FROM chain_ends").fetchone()
        if row is None:
            return None if self._database.execute("SELECT 1 FROM calls").fetchone() else Ends()
        return (
            Ends(**msgspec.json.decode(row["ends"])) if row["hash"] == self._sign(str(row["ends"])) else None
        )

    def _after_tampering(self) -> Ends:
        """New ends with which recording can go on, with a break that `verify` will report."""
        seq = self._database.execute("SELECT coalesce(max(seq), 0) FROM calls").fetchone()[0]
        return Ends(seq, newest=dict.fromkeys(_unlinked(), _BROKEN))

    def _save(self, ends: Ends) -> None:
        text = msgspec.json.encode(ends).decode()
        self._database.execute("INSERT OR REPLACE INTO chain_ends VALUES (1, ?, ?)", (text, self._sign(text)))


def _earliest(
    rows: int, changed: Mapping[str, Any] | None, missing: int | None, removed: list[str]
) -> Verification:
    """The earliest problem. `missing` is the first unused number, and `removed` the links that lead to no row."""
    found: dict[int, Verification] = {}
    if missing:
        found[missing] = Verification(
            rows, f"Row {missing} was removed, and rows after it were removed or changed."
        )
    for link in removed:
        if link not in ("", _BROKEN):
            seq, call_id, _ = link.split(":")
            found[int(seq)] = Verification(rows, f"Row {seq} (call {call_id}) was removed.", call_id)
    if changed:
        seq, call_id = changed["seq"], str(changed["id"])
        found[int(seq)] = Verification(rows, f"Row {seq} (call {call_id}) was changed.", call_id)
    if found:
        return found[min(found)]
    return Verification(
        rows, "The signed record of the log's start and end was changed or removed." if removed else None
    )
