"""Which sessions are likely to hold the worst turns. SQL estimates that far faster than turns can be built."""

import sqlite3
from typing import Literal

from bridgelog.telemetry.ledger.keys import OF_SESSION

Rank = Literal["latency", "retries", "cost"]

_ESTIMATES: dict[Rank, str] = {
    "latency": "(max(ifnull(ended_at, at)) - min(at)) * 1000 - total(waited_ms)",
    "retries": "total(kind = 'request_error') + total(attempts - 1) "
    "+ min(total(outcome = 'failed'), count(input_hash) - count(DISTINCT input_hash))",
    "cost": "total(cost_usd)",
}
_WORST_TURN = f"""
    SELECT ifnull(max((
        SELECT {{estimate}} FROM events
        WHERE {OF_SESSION} AND at >= turn.start AND at < turn.next
        AND kind IN ('prompt', 'request', 'request_error', 'tool')
    )), 0) FROM (
        SELECT at AS start, lead(at, 1, 1e99) OVER (ORDER BY at) AS next FROM (
            SELECT at FROM events WHERE {OF_SESSION} AND at > ? AND kind = 'prompt' UNION ALL SELECT ?
        )
    ) AS turn
"""


def estimate_worst_turn(
    database: sqlite3.Connection, session: sqlite3.Row, since: float, rank: Rank
) -> float:
    """Estimates the rank of a session's worst turn in SQL, which is far faster than building its turns.

    A turn is taken to last from one prompt to the next.
    """
    named = (session["session"], session["agent_tool"], session["person"])
    query = _WORST_TURN.format(estimate=_ESTIMATES[rank])
    return float(database.execute(query, (*named, *named, since, since)).fetchone()[0])
