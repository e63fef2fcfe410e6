"""Adds a batch of sightings to their keys' evidence, and merges again the events that learned something."""

from bridgelog.telemetry.ledger.aliases import _lend_to_claimants
from bridgelog.telemetry.ledger.batch import ObservationBatch
from bridgelog.telemetry.ledger.denials import _match_denials
from bridgelog.telemetry.ledger.events import Events
from bridgelog.telemetry.ledger.evidence import Evidence, Identity
from bridgelog.telemetry.ledger.evidence_store import EvidenceStore
from bridgelog.telemetry.ledger.merge import merge
from bridgelog.telemetry.ledger.pairing import pair
from bridgelog.telemetry.ledger.record import Record


def add_observations(events: Events, batch: ObservationBatch) -> set[tuple[str, str]]:
    """Adds a batch to its keys' evidence, and merges the changed events. Returns the CLIs and sources of changes."""
    for session, part, subagent in batch.parts:
        events.note_part(session, part, subagent)
    for (session, folder), at in batch.folders.items():
        events.note_folder(session, at, folder)
    store = EvidenceStore(events.database)
    changes = store.absorb(batch)
    delivered: set[tuple[str, str]] = {
        (identity[1], incoming.records[slot].source)
        for identity, incoming in batch.evidence.items()
        if incoming.records
        for slot in changes.get(identity, ())
    }
    store.load(moved := events.take_moved())
    changes |= {identity: store[identity].records.keys() for identity in moved}
    for alias in [each for each in changes if (evidence := store[each]).claims and evidence.records]:
        changes |= {borrower: store[borrower].records.keys() for borrower in _lend_to_claimants(store, alias)}

    stale: list[tuple[int, Identity, list[Record]]] = []
    surplus: list[int] = []
    for identity in changes:
        if (evidence := store[identity]).records:
            before = evidence.events
            surplus += _number(evidence, events)
            for seq, slots in evidence.events.items():
                if slots != before.get(seq) or not changes[identity].isdisjoint(slots):
                    stale.append((seq, identity, evidence.records_of(slots)))
    merged = {seq: merge(identity, records) for seq, identity, records in stale}
    store.save(changes)
    events.remove(surplus)
    events.put(merged)
    _match_denials(events, store, merged.values())
    return delivered


def _number(evidence: Evidence, events: Events) -> list[int]:
    """Pairs the records afresh, and returns the numbers of the events that were overruled or lent.

    An event keeps its `seq` when earlier occurrences arrive, so the export does not send it twice.
    """
    paired = pair(evidence.records)
    if evidence.lent:
        lent = set(evidence.lent)
        paired = [slots for slots in paired if slots[0] not in lent]
    seqs: dict[int, int] = {}
    spare = []
    if evidence.events:
        places = {slot: place for place, slots in enumerate(paired) for slot in slots}
        for seq, slots in sorted(evidence.events.items()):
            if not slots or slots[0] not in places or seqs.setdefault(places[slots[0]], seq) != seq:
                spare.append(seq)
    evidence.events = {}
    for place, slots in enumerate(paired):
        evidence.events[seqs.get(place) or (spare.pop() if spare else events.next_seq())] = slots
    return spare
