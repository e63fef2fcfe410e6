"""Finds the loops and the spend without progress in the sessions that are active now."""

import math
import sqlite3
from collections.abc import Iterator
from typing import Literal

from bridgelog.telemetry.insights.finding import SESSION, SessionName, SessionRef
from bridgelog.telemetry.insights.loops import loops_in
from bridgelog.telemetry.insights.stalls import stalls_in
from bridgelog.telemetry.insights.steps import steps_of

# A session that has been silent for longer is not active.
LIVE_SECONDS = 300
_MOST_SESSIONS = 100
_MOST_STEPS = 300
# Events known only from a transcript were imported, so they do not count. Only a session's end makes it inactive,
# since a script may drive a loop across turns.
_ACTIVE_SESSIONS = f"""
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
    """Returns the current notices. An `id` stays the same while its problem lasts, and with no new event it
    ends at `until`.
    """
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
            SessionRef._make, database.execute(_ACTIVE_SESSIONS, {"since": now - LIVE_SECONDS}).fetchall()
        )
        for kind, subject, end, text in _problems(database, session)
        if end + LIVE_SECONDS > now
    ]


def _problems(
    database: sqlite3.Connection, session: SessionRef
) -> Iterator[tuple[NoticeKind, str, float, str]]:
    """Yields each problem's kind, subject, end and text. The subject omits the start, which may precede the
    steps read.
    """
    steps = steps_of(database, session, 0, math.inf, _MOST_STEPS)
    for loop in loops_in(steps):
        if not loop.is_over:
            text = f"The same {loop.name} call has failed {len(loop.tries)} times, with no fix in between."
            first = loop.tries[0]
            yield "loop", f"{first.subagent}/{first.input_hash}", loop.tries[-1].end, text
    for stall in stalls_in(steps):
        if not stall.is_over:
            text = f"{stall.requests} requests have used {stall.spent}, with no edit, commit or new call."
            yield "no_progress", "", stall.end, text
