"""The scope of a query (time range, filters and person), and the values that its filters can take."""

import sqlite3
from collections.abc import Iterable
from datetime import tzinfo
from typing import Any

import msgspec
from typing_extensions import TypedDict

from bridgelog.core.errors import UsageError
from bridgelog.telemetry.ledger.keys import setting
from bridgelog.telemetry.ledger.periods import LEVELS, zone_named
from bridgelog.telemetry.ledger.rollups import TOOL_FIELDS

FILTERS = ("agent_tool", "tool_type", *TOOL_FIELDS, "model", "project", "session")
FIELDS = (*FILTERS, "day")


def check_fields(names: Iterable[str], allowed: tuple[str, ...]) -> None:
    for name in names:
        if name not in allowed:
            raise UsageError(f"There is no field {name!r}. Choose from {', '.join(allowed)}.")


class Scope(msgspec.Struct, frozen=True):
    # In seconds. `since` is included and `until` is not.
    since: float | None = None
    until: float | None = None
    # None matches the events that have no such value.
    filters: dict[str, str | None] = {}
    # None is everyone.
    person: int | None = None
    # An IANA name, for days. None is this machine's zone.
    zone: str | None = None

    def matching(self) -> tuple[str, list[Any]]:
        """Returns the SQL condition for the filters and the person, and its parameters."""
        check_fields(self.filters, FILTERS)
        wanted = {**self.filters, **({} if self.person is None else {"person": self.person})}
        return " AND ".join(f"{field} IS ?" for field in wanted) or "1", list(wanted.values())

    def where(self) -> tuple[str, list[Any]]:
        """SQL that selects the scope's rows of `events`, and its parameters."""
        sql, values = self.matching()
        for condition, bound in (("at >= ?", self.since), ("at < ?", self.until)):
            if bound is not None:
                sql, values = f"{sql} AND {condition}", [*values, bound]
        return sql, values

    def time_zone(self) -> tzinfo | None:
        if self.zone is None:
            return None
        if (zone := zone_named(self.zone)) is None:
            raise UsageError(f"{self.zone!r} is not a time zone. Write it like Europe/Rome.")
        return zone


# The setting that marks a ledger of made-up sessions.
SAMPLE = "sample"
_MOST_CHOICES = 1000
# A cell outlasts its events, as when a session turns out to belong to another project.
_HAS_EVENTS = f"""
    NOT by_tool
    AND EXISTS (SELECT 1 FROM rollups WHERE level = {LEVELS[-1]} AND shelf = cells.shelf AND cell = cells.id)
"""


class Choices(TypedDict):
    agent_tool: list[str]
    model: list[str]
    project: list[str]
    sample: bool
    """Whether the ledger holds the demo's made-up sessions."""


def choices(database: sqlite3.Connection, person: int | None) -> Choices:
    matching, values = Scope(person=person).matching()

    def named(field: str, condition: str = "1") -> list[str]:
        query = f"SELECT DISTINCT {field} FROM cells WHERE {matching} AND {field} NOT NULL AND {condition}"
        return [name for (name,) in database.execute(f"{query} ORDER BY 1 LIMIT {_MOST_CHOICES}", values)]

    return {
        "agent_tool": named("agent_tool"),
        "model": named("model"),
        "project": named("project", _HAS_EVENTS),
        "sample": setting(database, SAMPLE) is not None,
    }
