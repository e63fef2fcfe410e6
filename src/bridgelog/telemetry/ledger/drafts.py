"""A short way for a sighting whose key and aliases nothing else has, as holds for nearly all of an import's.

`pack` needs no ledger, so it can run in another process. It makes the event, and encodes the record as it will be
stored. `Adoption` then only checks that the ledger has none of those names either. If it has one, the sighting takes
the usual way.
"""

import math
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator

import msgspec

from bridgelog.telemetry.ledger.batch import Draft, ObservationBatch
from bridgelog.telemetry.ledger.cleaning import clean
from bridgelog.telemetry.ledger.event import Event
from bridgelog.telemetry.ledger.events import Events
from bridgelog.telemetry.ledger.evidence import Evidence, Identity, as_evidence
from bridgelog.telemetry.ledger.evidence_store import stored_among, write_evidence
from bridgelog.telemetry.ledger.keys import digests
from bridgelog.telemetry.ledger.merge import merge
from bridgelog.telemetry.ledger.record import Record
from bridgelog.telemetry.observations import Observation

_encode = msgspec.msgpack.Encoder().encode
_decode_record = msgspec.msgpack.Decoder(Record).decode
unpack = msgspec.msgpack.Decoder(ObservationBatch).decode


def pack(observations: list[Observation], person: int) -> bytes:
    """What `hear` would make of them, but with drafts, and encoded."""
    hearing, records = ObservationBatch(person), clean(observations, time.time())
    hearing.note_sessions(records)
    identities = [
        (person, each.agent_tool, each.kind, key) for each in records for key in (each.key, *each.aliases)
    ]
    all_digests = digests(identities)
    shared = {digest for digest, count in Counter(all_digests).items() if count > 1}
    rest, end = [], 0
    for record in records:
        aliases = record.aliases
        start, end = end, end + 1 + len(aliases)
        own = all_digests[start:end]
        if record.weak or not shared.isdisjoint(own):
            rest.append(record)
            for position in range(start, end):
                hearing.positions.setdefault(identities[position], position)
            continue
        slot = as_evidence(record)
        event = merge(identities[start], [record])
        # Encoded as a record, and decoded as its bytes.
        hearing.drafts.append(Draft(start, event, record, slot, record.at, aliases, own))  # type: ignore[arg-type]
    hearing.gather(rest)
    return _encode(hearing)


class Adoption:
    """Takes the drafts that the ledger knows nothing of. The others join the hearing's evidence at once."""

    def __init__(self, events: Events, hearing: ObservationBatch) -> None:
        self._events = events
        self._positions = hearing.positions
        self._waiting: deque[Draft] = deque()
        self._numbered: dict[int, Draft] = {}
        stored = stored_among(events.database, [each for draft in hearing.drafts for each in draft.digests])
        for draft in hearing.drafts:
            if stored.isdisjoint(draft.digests):
                self._waiting.append(draft)
            else:
                _withdraw(draft, hearing)

    def in_turn(self, others: Iterable[Identity]) -> Iterator[Identity]:
        """Yields the other keys in the order in which they were heard of, and numbers the drafts between them."""
        for identity in sorted(others, key=self._position):
            self._number_before(self._position(identity))
            yield identity
        self._number_before(math.inf)

    def save(self) -> dict[int, Event]:
        """Writes the evidence of the numbered drafts, and returns their events."""
        drafts = self._numbered
        write_evidence(
            self._events.database,
            [digest for draft in drafts.values() for digest in draft.digests],
            [
                each
                for seq, draft in drafts.items()
                for each in _evidence(draft, draft.record, {seq: [draft.slot]})
            ],
        )
        return {seq: draft.event for seq, draft in drafts.items()}

    def _position(self, identity: Identity) -> float:
        return self._positions.get(identity, math.inf)

    def _number_before(self, position: float) -> None:
        while self._waiting and self._waiting[0].position < position:
            self._numbered[self._events.next_seq()] = self._waiting.popleft()


def _withdraw(draft: Draft, hearing: ObservationBatch) -> None:
    event = draft.event
    evidence = _evidence(draft, _decode_record(draft.record), {})
    for key, each in zip((event.key, *draft.aliases), evidence, strict=True):
        identity = event.person, event.agent_tool, event.kind, key
        hearing.evidence[identity], hearing.positions[identity] = each, draft.position
    hearing.digests += draft.digests


def _evidence(draft: Draft, record: Record | msgspec.Raw, events: dict[int, list[str]]) -> list[Evidence]:
    """Of its key, and then of each alias. With a raw record it is only fit to be encoded."""
    evidence = [Evidence({draft.slot: record}, events, draft.at)]  # type: ignore[dict-item]
    for _ in draft.aliases:
        evidence.append(Evidence(last_at=draft.at, claims={draft.event.key: draft.at}))
    return evidence
