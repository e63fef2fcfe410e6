"""Gap rows, which record in the call log that rows were lost. They are chained like any other."""

import sqlite3
from typing import Any

from bridgelog.core.calls import OWNER_ID, new_call_id, timestamp
from bridgelog.records.audit.activity import ActivityLine
from bridgelog.records.audit.rows import Row
from bridgelog.records.audit.spill import Unsaved

# No agent has this id, so no call can pass for a gap.
_AGENT_ID = "bridgelog"


def gap(reason: str, at: float) -> tuple[Row, ActivityLine]:
    row = {
        "id": new_call_id(),
        "at": at,
        "started_at": at,
        "agent_id": _AGENT_ID,
        "agent": "bridgelog",
        "session": "Bridgelog",
        "human": "Bridgelog",
        "tool": "audit_gap",
        "result": "error",
        "status": "error",
        "refs": "{}",
        "fields": "[]",
        "reason": reason,
    }
    unknown = dict.fromkeys(("profile", "writes", "connection", "duration_ms", "rule", "approved_by"))
    return row | unknown, ActivityLine(reason, "Bridgelog", OWNER_ID)


def describe(count: int, unsaved: Unsaved) -> str:
    return (
        f"The audit log could not be written, and lost {count:,} of its rows between {timestamp(unsaved.first)} "
        f"and {timestamp(unsaved.last + 1)}"
    )


def recorded(database: sqlite3.Connection) -> list[dict[str, Any]]:
    query = "SELECT id, reason FROM calls WHERE agent_id = ? ORDER BY seq"
    return [dict(row) for row in database.execute(query, (_AGENT_ID,))]
