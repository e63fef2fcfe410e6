"""The values that the filter bar offers."""

import sqlite3

from typing_extensions import TypedDict

from bridgelog.telemetry.ledger.keys import setting
from bridgelog.telemetry.ledger.periods import LEVELS
from bridgelog.telemetry.queries.scope import Scope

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
