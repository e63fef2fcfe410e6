"""Joins a request to the records of a source that knows it only under another id, or by a fingerprint.

The alias keeps its records, and lends them to the keys that claim it. Several may, since fingerprints repeat.
Who gets which is worked out afresh at each change, so it does not depend on who came first.
"""

from bridgelog.telemetry.ledger.evidence import Identity
from bridgelog.telemetry.ledger.evidence_store import EvidenceStore
from bridgelog.telemetry.ledger.pairing import matches, pair


def _lend_to_claimants(store: EvidenceStore, alias: Identity) -> list[Identity]:
    """Joins requests to the records of a source that knows them only by an alias. Returns the keys that changed.

    The alias keeps its records, and lends them to the keys that claim it. Several may, since fingerprints repeat.
    The assignment is made afresh at each change, so it does not depend on the order of arrival.
    """
    lender, name = store[alias], alias[3]
    paired = pair(lender.records)
    times = [(lender.records[slots[0]].at, place) for place, slots in enumerate(paired)]
    places = dict(matches(sorted((at, key) for key, at in lender.claims.items()), times))
    lender.lent = sorted(paired[place][0] for place in places.values())
    claimants = [(*alias[:3], key) for key in lender.claims]
    store.load(claimants)
    seqs = {slot: seq for seq, slots in lender.events.items() for slot in slots}
    changed = []
    for claimant in claimants:
        borrower = store[claimant]
        slots = paired[places[claimant[3]]] if claimant[3] in places else []
        if (loan := [lender.records[slot] for slot in slots]) != borrower.borrowed.get(name, []):
            borrower.borrowed[name] = loan
            changed.append(claimant)
        # The event keeps its number, so the export does not send it twice.
        for slot in slots:
            if not borrower.events and seqs.get(slot) in lender.events:
                del lender.events[seqs[slot]]
                borrower.events[seqs[slot]] = []
    return changed
