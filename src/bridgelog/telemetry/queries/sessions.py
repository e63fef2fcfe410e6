"""Sessions: a list of them, and finding one."""

import sqlite3

from typing_extensions import TypedDict

from bridgelog.core.errors import NotFoundError
from bridgelog.telemetry.queries.grouping import Figures
from bridgelog.telemetry.queries.scope import Scope
from bridgelog.telemetry.queries.stats import stats


class SessionSummary(TypedDict):
    session: str
    agent_tool: str
    project: str | None
    started_at: float
    last_at: float


class SessionRow(SessionSummary, Figures):
    pass


class SessionPage(TypedDict):
    sessions: list[SessionRow]
    next: str | None


def sessions(
    database: sqlite3.Connection, scope: Scope, limit: int = 50, cursor: str | None = None
) -> SessionPage:
    """Lists sessions, latest first. The figures cover the scope's events, and the times the whole session."""
    page = stats(database, scope, ("session", "agent_tool", "project"), limit, cursor)
    rows = []
    for row in page["rows"]:
        if row["session"] is not None:
            found = find_session(database, row["session"], scope.person, row["agent_tool"])
            rows.append(row | {"started_at": found["started_at"], "last_at": found["last_at"]})
    return {"sessions": rows, "next": page["next"]}


def find_session(
    database: sqlite3.Connection, session: str, person: int | None, agent_tool: str | None = None
) -> sqlite3.Row:
    """Returns the latest row of `sessions` with this id that the person may see."""
    filters: dict[str, str | None] = {"session": session}
    if agent_tool:
        filters["agent_tool"] = agent_tool
    matching, values = Scope(filters=filters, person=person).matching()
    query = f"SELECT * FROM sessions WHERE {matching} ORDER BY last_at DESC"
    found: sqlite3.Row | None = database.execute(query, values).fetchone()
    if found is None:
        raise NotFoundError(f"The ledger has no session {session!r}.")
    return found
