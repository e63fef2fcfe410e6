"""The part of adding facts that needs no ledger, so that another process can do it."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import msgspec

from bridgelog.telemetry.ledger.cleaning import clean
from bridgelog.telemetry.ledger.event import Event
from bridgelog.telemetry.ledger.evidence import Evidence, Identity, as_evidence
from bridgelog.telemetry.ledger.keys import SessionKey, digests
from bridgelog.telemetry.ledger.record import Record
from bridgelog.telemetry.observations import Fact, Measure, Observation

_BATCH = 5000


class Draft(msgspec.Struct, array_like=True, gc=False):
    """A sighting that `drafts` has made an event of."""

    # In the batch, as `ObservationBatch.positions` counts.
    position: int
    event: Event
    record: msgspec.Raw
    slot: str
    at: float
    aliases: tuple[str, ...]
    # The key's, and then each alias's.
    digests: list[int]


class ObservationBatch(msgspec.Struct, array_like=True):
    """A batch of one person's facts, cleaned and sorted by what they tell."""

    person: int
    measures: list[Measure] = []
    # What this batch alone tells of each key and alias, in the order in which they came up.
    evidence: dict[Identity, Evidence] = {}
    # Of those, in the same order.
    digests: list[int] = []
    # When a session was first seen in a folder.
    folders: dict[tuple[SessionKey, str], float] = {}
    # A session, the name of a part of it, and the subagent that the part is.
    parts: list[tuple[SessionKey, str, str | None]] = []
    # What these tell is not in `evidence`.
    drafts: list[Draft] = []
    # Where the keys of `evidence` first came up among the drafts. Events that share a time are shown in this order.
    positions: dict[Identity, int] = {}

    def note_sessions(self, records: list[Record]) -> None:
        for record in records:
            if not (session := record.session):
                continue
            if record.folder:
                place = ((session, record.agent_tool, self.person), record.folder)
                if record.at < self.folders.setdefault(place, record.at):
                    self.folders[place] = record.at
            if part := record.session_alias:
                subagent = part if record.kind == "subagent" else None
                self.parts.append(((session, record.agent_tool, self.person), part, subagent))

    def gather(self, records: list[Record]) -> None:
        """Sets `evidence`. That strips the records of what `note_sessions` reads, so it comes second."""
        evidence: defaultdict[Identity, Evidence] = defaultdict(Evidence)
        for record in records:
            agent_tool, kind, key, aliases = record.agent_tool, record.kind, record.key, record.aliases
            evidence[self.person, agent_tool, kind, key].add(as_evidence(record), record)
            for alias in aliases:
                if alias != key and not record.weak:
                    evidence[self.person, agent_tool, kind, alias].claim(key, record.at)
        self.evidence, self.digests = evidence, digests(evidence)


def hearings(facts: Iterable[Fact], person: int) -> Iterator[ObservationBatch]:
    remaining = iter(facts)
    while batch := list(islice(remaining, _BATCH)):
        yield hear(batch, person)


def hear(facts: Sequence[Fact], person: int) -> ObservationBatch:
    hearing = ObservationBatch(person, [fact for fact in facts if isinstance(fact, Measure)])
    records = clean([fact for fact in facts if isinstance(fact, Observation)], time.time())
    hearing.note_sessions(records)
    hearing.gather(records)
    return hearing
