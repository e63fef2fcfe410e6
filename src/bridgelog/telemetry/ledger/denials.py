"""A denial that its source has no id for is the same event as a call that others saw begin and never end."""

from collections.abc import Iterable
from operator import attrgetter

from bridgelog.telemetry.ledger.event import Event
from bridgelog.telemetry.ledger.events import Events
from bridgelog.telemetry.ledger.evidence import Identity
from bridgelog.telemetry.ledger.evidence_store import EvidenceStore
from bridgelog.telemetry.ledger.keys import OF_SESSION, SessionKey
from bridgelog.telemetry.ledger.merge import merge

_call_traits = attrgetter("tool_type", "tool", "input_hash")


def _match_denials(events: Events, store: EvidenceStore, merged: Iterable[Event]) -> None:
    """Matches each denial that has no call id to the unfinished tool call that it refers to."""
    sessions: set[SessionKey] = set()
    for event in merged:
        if event.kind == "tool":
            sessions.add(session := (event.session, event.agent_tool, event.person))
            if event.stands_in:
                events.database.execute(
                    "REPLACE INTO stand_ins VALUES (?, ?, ?, ?, ?)", (*session, event.key, event.at)
                )
    for session in sessions:
        query = f"SELECT key FROM stand_ins WHERE {OF_SESSION} ORDER BY at, key"
        if keys := [key for (key,) in events.database.execute(query, session)]:
            _match_in_session(events, store, session, keys)


def _match_in_session(events: Events, store: EvidenceStore, session: SessionKey, keys: list[str]) -> None:
    """Matches afresh from the evidence, since an unfinished call may have got its own outcome meanwhile."""
    query = f"SELECT key FROM events WHERE {OF_SESSION} AND kind = 'tool' AND ifnull(outcome, 'denied') = 'denied'"
    others = sorted({key for (key,) in events.database.execute(query, session)} - set(keys))
    identities: dict[str, Identity] = {key: (session[2], session[1], "tool", key) for key in (*keys, *others)}
    store.load(identities.values())
    seqs, records, calls = {}, {}, {}
    for key, identity in identities.items():
        if len((evidence := store[identity]).events) == 1:
            seqs[key] = min(evidence.events)
            records[key] = [record for _, record in sorted(evidence.records.items())]
            calls[key] = merge(identity, records[key])
    unanswered = [key for key in others if key in calls and calls[key].guessed != 0]
    for key in filter(calls.__contains__, keys):
        denial = calls[key]
        if alike := [other for other in unanswered if _may_be_one(calls[other], denial)]:
            nearest = min(alike, key=lambda other: abs(calls[other].at - denial.at))
            unanswered.remove(nearest)
            calls[nearest] = merge(identities[nearest], records[nearest] + records[key])
            del calls[key]
    events.remove([seq for key, seq in seqs.items() if key not in calls])
    events.put({seqs[key]: call for key, call in calls.items()})


def _may_be_one(call: Event, denial: Event) -> bool:
    return all(
        None in pair or pair[0] == pair[1]
        for pair in zip(_call_traits(call), _call_traits(denial), strict=True)
    )
