"""The loops and the spend without progress that are going on now."""

import math
import sqlite3
from collections.abc import Iterator
from typing import Literal

from bridgelog.telemetry.insights.finding import SESSION, SessionName, SessionRef
from bridgelog.telemetry.insights.loops import loops_in
from bridgelog.telemetry.insights.stalls import stalls_in
from bridgelog.telemetry.insights.steps import steps_of

# A session that has been silent for longer is no longer at it.
LIVE_SECONDS = 300
_MOST_SESSIONS = 100
_MOST_STEPS = 300
# What only a transcript tells of was imported. A turn's end is not enough to end a loop that a script drives.
_AT_WORK = f"""
    SELECT {SESSION} FROM sessions AS s WHERE last_at >= :since AND (
        SELECT kind != 'session_end' FROM events AS e
        WHERE (e.session, e.agent_tool, e.person) = (s.session, s.agent_tool, s.person)
        AND at >= :since AND NOT only_transcript ORDER BY at DESC LIMIT 1
    ) ORDER BY last_at DESC LIMIT {_MOST_SESSIONS}
"""


NoticeKind = Literal["loop", "no_progress"]


class LiveNotice(SessionName):
    person: int
    id: str
    kind: NoticeKind
    text: str
    until: float


def going_on(database: sqlite3.Connection, now: float) -> list[LiveNotice]:
    """An `id` stays the same for as long as its trouble lasts. Without further news, it is over at `until`."""
    return [
        {
            "session": session.session,
            "agent_tool": session.agent_tool,
            "person": session.person,
            "project": session.project,
            "id": f"{kind}/{session.session}/{subject}",
            "kind": kind,
            "text": text,
            "until": end + LIVE_SECONDS,
        }
        for session in map(
            SessionRef._make, database.execute(_AT_WORK, {"since": now - LIVE_SECONDS}).fetchall()
        )
        for kind, subject, end, text in _troubles(database, session)
        if end + LIVE_SECONDS > now
    ]


def _troubles(
    database: sqlite3.Connection, session: SessionRef
) -> Iterator[tuple[NoticeKind, str, float, str]]:
    """A long trouble began before the steps that are read, so its start cannot name it."""
    steps = steps_of(database, session, 0, math.inf, _MOST_STEPS)
    for run in loops_in(steps):
        if not run.is_over:
            text = f"The same {run.name} call has failed {len(run.tries)} times, with no fix in between."
            first = run.tries[0]
            yield "loop", f"{first.subagent}/{first.input_hash}", run.tries[-1].end, text
    for stall in stalls_in(steps):
        if not stall.is_over:
            text = f"{stall.requests} requests have used {stall.spent}, with no edit, commit or new call."
            yield "no_progress", "", stall.end, text
