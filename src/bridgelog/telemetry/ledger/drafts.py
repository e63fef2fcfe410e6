"""A short way for a sighting whose key and aliases nothing else has, as holds for nearly all of an import's.

Another process makes its event, and leaves its record as it will be stored. The one that stores only checks that the
ledger has none of its names either, and numbers it. If the ledger has one, the sighting takes the usual way.
"""

import time
from collections import Counter

import msgspec

from bridgelog.telemetry.facts import Sighting
from bridgelog.telemetry.ledger import dossiers
from bridgelog.telemetry.ledger.cleaning import Record, clean
from bridgelog.telemetry.ledger.event import Event
from bridgelog.telemetry.ledger.events import Events
from bridgelog.telemetry.ledger.evidence import Evidence, as_evidence
from bridgelog.telemetry.ledger.hearing import Draft, Hearing
from bridgelog.telemetry.ledger.keys import digests
from bridgelog.telemetry.ledger.merge import merge

_encode = msgspec.msgpack.Encoder().encode
_open = msgspec.msgpack.Decoder(Record).decode
unpack = msgspec.msgpack.Decoder(Hearing).decode


def pack(sightings: list[Sighting], person: int) -> bytes:
    """Their hearing, for a pipe."""
    hearing, records = Hearing(person), clean(sightings, time.time())
    hearing.note_places(records)
    names = [
        (person, each.agent_tool, each.kind, key) for each in records for key in (each.key, *each.aliases)
    ]
    all_digests = digests(names)
    shared = {digest for digest, count in Counter(all_digests).items() if count > 1}
    rest, end = [], 0
    for record in records:
        aliases = record.aliases
        start, end = end, end + 1 + len(aliases)
        own = all_digests[start:end]
        if record.weak or not shared.isdisjoint(own):
            rest.append(record)
            continue
        slot = as_evidence(record)
        event = merge(names[start], [record])
        # Written as a record, and read as its bytes.
        hearing.drafts.append(Draft(event, record, slot, record.at, aliases, own))  # type: ignore[arg-type]
    hearing.gather(rest)
    return _encode(hearing)


def adopt(events: Events, hearing: Hearing) -> list[Event]:
    """Stores the drafts that hold, and returns their events. The others join the hearing's evidence."""
    stored = dossiers.stored_among(
        events.database, [each for draft in hearing.drafts for each in draft.digests]
    )
    adopted, names, evidence = {}, [], []
    for draft in hearing.drafts:
        event, slot, at = draft.event, draft.slot, draft.at
        if stored and not stored.isdisjoint(draft.digests):
            _withdraw(draft, hearing)
            continue
        adopted[seq := events.next_seq()] = event
        names += draft.digests
        evidence.append(Evidence({slot: draft.record}, {seq: [slot]}, at))  # type: ignore[dict-item]
        for _ in draft.aliases:
            evidence.append(Evidence({}, {}, at, {event.key: at}))
    dossiers.save(events.database, names, evidence)
    events.put(adopted)
    return list(adopted.values())


def _withdraw(draft: Draft, hearing: Hearing) -> None:
    event = draft.event
    of_its_kind = event.person, event.agent_tool, event.kind
    hearing.evidence[*of_its_kind, event.key] = Evidence({draft.slot: _open(draft.record)}, last_at=draft.at)
    for alias in draft.aliases:
        hearing.evidence[*of_its_kind, alias] = Evidence(last_at=draft.at, claims={event.key: draft.at})
    hearing.digests += draft.digests
