"""Limits an agent's telemetry query to what it may see, and finds the session that it names."""

import sqlite3
import time
from typing import Any

import msgspec

from bridgelog.core.calls import CliCall
from bridgelog.core.errors import NotFoundError, UsageError
from bridgelog.telemetry.queries.scope import Scope

THIS_SESSION = "this"
# The CLI reported the call just before it sent it. This only bounds the search, as keys have no index.
_LONGEST_LEAD_SECONDS = 3600


class Caller(msgspec.Struct, frozen=True):
    person: int
    project: str
    sees_all_projects: bool
    # None for a client that is no known CLI.
    agent_tool: str | None
    call: CliCall | None
    # A local agent chooses its project by its folder, so trusting the session that it reports grants nothing new.
    is_local: bool

    def scope(self, asked: Scope) -> Scope:
        """Restricts `asked` to the events that this agent may see."""
        filters = dict(asked.filters)
        if not self.sees_all_projects and filters.setdefault("project", self.project) != self.project:
            raise UsageError(f"Your profile shows only your own project, {self.project}.")
        return msgspec.structs.replace(asked, filters=filters, person=self.person)


def resolve_scope(
    database: sqlite3.Connection, caller: Caller, asked: Scope, session: str | None
) -> tuple[Scope, dict[str, Any]]:
    """Returns the scope to query, and the fields that describe it in the reply."""
    if not session:
        scope = caller.scope(asked)
        return scope, {"project": scope.filters.get("project", "(all)")}
    found, how = (
        _own_session(database, caller)
        if session == THIS_SESSION
        else (_named_session(database, caller, session), None)
    )
    filters = {"agent_tool": found["agent_tool"], **asked.filters, "session": found["session"]}
    about = {name: found[name] for name in ("project", "session", "agent_tool")}
    scope = msgspec.structs.replace(asked, filters=filters, person=caller.person)
    return scope, about | ({"session_found_by": how} if how else {})


def _named_session(database: sqlite3.Connection, caller: Caller, session: str) -> sqlite3.Row:
    found = _latest(database, caller.scope(Scope(filters={"session": session})))
    if (
        found is None
        and (reported := _reported_session(database, caller))
        and reported[0]["session"] == session
    ):
        return reported[0]
    if found is None:
        found = _session_by_prefix(database, caller.scope(Scope()), session)
    if found is None:
        raise NotFoundError('You can see no such session. telemetry_query lists them, with by: ["session"].')
    return found


def _session_by_prefix(database: sqlite3.Connection, scope: Scope, start: str) -> sqlite3.Row | None:
    """Finds a session by a prefix of its id, which is all that the web app shows."""
    matching, values = scope.matching()
    query = f"SELECT * FROM sessions WHERE {matching} AND instr(session, ?) = 1 LIMIT 2"
    found: list[sqlite3.Row] = database.execute(query, (*values, start)).fetchall()
    if len(found) > 1:
        raise UsageError("Several sessions begin like that. Give more of the id.")
    return found[0] if found else None


def _own_session(database: sqlite3.Connection, caller: Caller) -> tuple[sqlite3.Row, str]:
    if reported := _reported_session(database, caller):
        return reported
    filters: dict[str, str | None] = {"project": caller.project}
    if caller.agent_tool:
        filters["agent_tool"] = caller.agent_tool
    is_named = caller.call and caller.call.session
    if not is_named and (found := _latest(database, Scope(filters=filters, person=caller.person))):
        return found, f"a guess: the latest session of {caller.agent_tool or 'any CLI'} in this project"
    raise NotFoundError(
        "The ledger has nothing of this session that you can see. If that lasts, ask the user to run "
        '`bridgelog doctor`. telemetry_query lists other sessions, with by: ["session"].'
    )


def _reported_session(database: sqlite3.Connection, caller: Caller) -> tuple[sqlite3.Row, str] | None:
    if (call := caller.call) is None:
        return None
    event = database.execute(
        "SELECT session FROM events WHERE at >= ? AND key = ? AND kind = 'tool' AND agent_tool = ? "
        "AND person = ? ORDER BY at DESC LIMIT 1",
        (time.time() - _LONGEST_LEAD_SECONDS, call.key, call.agent_tool, caller.person),
    ).fetchone()
    for session, how in (
        (event and event[0], "the id of this call"),
        (call.session, "your client's word"),
        (call.first_session, "the id that your client started with, which is an older one after /clear"),
    ):
        scope = Scope(filters={"session": session, "agent_tool": call.agent_tool}, person=caller.person)
        if session and (found := _latest(database, scope if caller.is_local else caller.scope(scope))):
            return found, how
    return None


def _latest(database: sqlite3.Connection, scope: Scope) -> sqlite3.Row | None:
    matching, values = scope.matching()
    query = f"SELECT * FROM sessions WHERE {matching} ORDER BY last_at DESC LIMIT 1"
    found: sqlite3.Row | None = database.execute(query, values).fetchone()
    return found
