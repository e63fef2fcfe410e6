"""Says which records of one key are the same event."""

from collections import defaultdict
from typing import Any

from bridgelog.telemetry.ledger.evidence import certainty
from bridgelog.telemetry.ledger.record import Record

# A slot, or the place of an event, behind its time.
_Timed = tuple[float, Any]


def pair(records: dict[str, Record]) -> list[list[str]]:
    """The slots of each event, in order of time.

    There are as many events as the fullest source saw. Clocks only choose the partners, never the number, since a
    hook's time is that of its arrival.
    """
    if len(records) == 1:
        [(slot, record)] = records.items()
        return [] if record.weak else [[slot]]
    establishing = [record for record in records.values() if not record.weak]
    if all(record.provisional for record in establishing) and (
        not establishing or any(record.overrules for record in records.values())
    ):
        return []
    if not any(record.occurrence for record in records.values()):
        return [sorted(records)]
    lanes: defaultdict[tuple[bool, str, str], list[tuple[float, str]]] = defaultdict(list)
    for slot, record in records.items():
        lanes[record.weak, record.source, record.part].append((record.at, slot))
    fullest, *others = sorted(lanes, key=lambda lane: (lane[0], -len(lanes[lane]), lane))
    spine = sorted(lanes[fullest])
    events = [[slot] for _, slot in spine]
    # Lanes that know the input go first: they tell the events' outcomes to those that do not.
    for other in sorted(others, key=lambda lane: not records[min(lanes[lane])[1]].input_hash):
        lane, free = sorted(lanes[other]), [(at, place) for place, (at, _) in enumerate(spine)]
        # Parallel calls end in another order than they began, so time is the last resort.
        for likeness in (_input, _mishap, _anything):
            alike: defaultdict[object, tuple[list[_Timed], list[_Timed]]] = defaultdict(lambda: ([], []))
            for timed in lane:
                alike[likeness([records[timed[1]]], False)][0].append(timed)
            for event in free:
                alike[likeness([records[slot] for slot in events[event[1]]], True)][1].append(event)
            alike.pop(None, None)
            matched = {slot: place for group in alike.values() for slot, place in matches(*group)}
            for slot, place in matched.items():
                events[place].append(slot)
            taken = set(matched.values())
            lane = [timed for timed in lane if timed[1] not in matched]
            free = [event for event in free if event[1] not in taken]
            if not lane:
                break
    return events


def _input(records: list[Record], _is_event: bool) -> object:
    return next((record.input_hash for record in records if record.input_hash), None)


def _mishap(records: list[Record], is_event: bool) -> object:
    """An event that no source saw end may be the one that another knows to be denied."""
    outcome = max(records, key=certainty).outcome or ("denied" if is_event else None)
    return None if outcome == "ok" else outcome


def _anything(_records: list[Record], _is_event: bool) -> object:
    return True


def matches(lane: list[_Timed], events: list[_Timed]) -> list[tuple[str, int]]:
    """Both are in order of time. Each of the shorter list gets a partner."""
    if len(lane) <= len(events):
        return [(slot, events[at][1]) for (_, slot), at in zip(lane, _places(lane, events), strict=True)]
    return [(lane[at][1], place) for (_, place), at in zip(events, _places(events, lane), strict=True)]


def _places(few: list[_Timed], many: list[_Timed]) -> list[int]:
    """For each of the few, the nearest of the many that keeps the order and leaves room for the rest."""
    places, place = [], 0
    for index, (at, _) in enumerate(few):
        last = len(many) - len(few) + index
        while place < last and abs(many[place + 1][0] - at) <= abs(many[place][0] - at):
            place += 1
        places.append(place)
        place += 1
    return places
