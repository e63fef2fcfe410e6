"""A sighting as the ledger holds it."""

from typing import Any, Literal

import msgspec

from bridgelog.telemetry.observations import Key, Kind, Name, Observation, Source


class Record(Observation):
    """An observation as evidence stores it. Defaults are not stored, so the fields of its key take no room."""

    agent_tool: str = ""
    kind: Kind | Literal[""] = ""  # type: ignore[assignment]
    key: Key = ""
    source: Source | Literal[""] = ""  # type: ignore[assignment]
    session: Name = ""
    # Unbounded, since it may be this machine's own clock.
    at: float = 0
    # In evidence this takes the place of `session`: when each of a fork's copies was recorded.
    # The stored form always has it, and msgspec would leave out an empty one that `dict` made.
    sessions: dict[str, float] = msgspec.field(default_factory={}.copy)


def known(observation: Observation) -> dict[str, Any]:
    """Returns the fields that differ from their defaults."""
    fields: dict[str, Any] = msgspec.to_builtins(observation)
    return fields
