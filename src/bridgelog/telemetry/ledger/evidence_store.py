"""Loads and saves the evidence of a batch's keys."""

import sqlite3
from collections.abc import Collection, Iterable, Sequence, Set

import msgspec

from bridgelog.store import bulk_insert
from bridgelog.telemetry.ledger.batch import ObservationBatch
from bridgelog.telemetry.ledger.evidence import Evidence, Identity
from bridgelog.telemetry.ledger.keys import digests, listed

# The keys that learned something, each with the slots that did.
News = dict[Identity, Set[str]]

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Evidence).decode


class EvidenceStore(dict[Identity, Evidence]):
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._digests: dict[Identity, int] = {}

    def absorb(self, hearing: ObservationBatch) -> News:
        """Comes before any `load`. The evidence of a key that is new is the hearing's own."""
        stored, news = self._look_up(hearing.evidence, hearing.digests), News()
        self.update(hearing.evidence)
        for (identity, heard), name in zip(hearing.evidence.items(), hearing.digests, strict=True):
            if name not in stored:
                news[identity] = heard.records.keys()
                continue
            self[identity] = evidence = _decode(stored[name])
            if (slots := evidence.absorb(heard)) is not None:
                news[identity] = slots
        return news

    def load(self, identities: Iterable[Identity]) -> None:
        """A key that was never heard of gets empty evidence."""
        if wanted := [identity for identity in identities if identity not in self]:
            stored = self._look_up(wanted, names := digests(wanted))
            for identity, name in zip(wanted, names, strict=True):
                self[identity] = _decode(stored[name]) if name in stored else Evidence()

    def save(self, identities: Collection[Identity]) -> None:
        write_evidence(
            self._database,
            [self._digests[each] for each in identities],
            [self[each] for each in identities],
            "ON CONFLICT (digest) DO UPDATE SET last_at = excluded.last_at, body = excluded.body",
        )

    def _look_up(self, identities: Iterable[Identity], names: list[int]) -> dict[int, bytes]:
        self._digests.update(zip(identities, names, strict=True))
        query = "SELECT digest, body FROM json_each(?) JOIN evidence ON digest = value"
        return dict(self._database.execute(query, (listed(names),)))


def stored_among(database: sqlite3.Connection, key_digests: list[int]) -> set[int]:
    query = "SELECT digest FROM json_each(?) JOIN evidence ON digest = value"
    return {digest for (digest,) in database.execute(query, (listed(key_digests),))}


def write_evidence(
    database: sqlite3.Connection, key_digests: list[int], evidence: Sequence[Evidence], tail: str = ""
) -> None:
    """Keys that are known to be new need no `tail`, and take a third less time without."""
    # Python binds a bytearray as it is, and first looks for an adapter for bytes.
    bodies = list(map(bytearray, map(_encode, evidence)))
    times = [each.last_at for each in evidence]
    bulk_insert.insert(
        database,
        "INSERT OR FAIL INTO evidence",
        {"digest": key_digests, "last_at": times, "body": bodies},
        tail,
    )
