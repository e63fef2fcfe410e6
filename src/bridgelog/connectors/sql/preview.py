"""The planner's row estimate for an UPDATE or DELETE, which EXPLAIN gives without running it."""

import json

from bridgelog.connectors.sql.session import DatabaseSession, Query

SECONDS = 2


async def estimate(dialect: str, query: Query, session: DatabaseSession) -> int | None:
    if dialect == "postgresql":
        plan = _explained("EXPLAIN (FORMAT JSON) ", query)
        await session.read([plan])
        if plan.truncated:
            return None
        node = json.loads(str(plan.rows[0][0]))[0]["Plan"]
        # The top node counts the rows returned, and its input those that would change.
        inputs = [
            each for each in node.get("Plans", []) if each["Parent Relationship"] in ("Outer", "Member")
        ]
        return sum(each["Plan Rows"] for each in inputs) if inputs else None
    # MySQL refuses to explain a write in a read-only transaction. This one is never committed.
    await session.execute(Query(f"SET autocommit = 0, lock_wait_timeout = {SECONDS}"))
    await session.execute(plan := _explained("EXPLAIN FORMAT=TRADITIONAL ", query))
    steps = [dict(zip((column.name for column in plan.columns), row, strict=True)) for row in plan.rows]
    # For a join, the plan has no one figure.
    if len(steps) != 1 or steps[0].get("rows") is None:
        return None
    return round(int(steps[0]["rows"] or 0) * float(steps[0].get("filtered") or 100) / 100)


def _explained(prefix: str, query: Query) -> Query:
    spans = [(start + len(prefix), end + len(prefix)) for start, end in query.spans]
    return Query(prefix + query.sql, query.params, spans)
