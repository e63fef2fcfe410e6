"""Reads the records a page at a time, through connections that cannot write."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from bridgelog.host.home import Home
from bridgelog.records.schema import AUDIT_MIGRATIONS, HISTORY_MIGRATIONS
from bridgelog.store.cursors import parse_cursor
from bridgelog.store.database import explained, open_for_reading

Page = tuple[list[dict[str, Any]], str | None]


@contextmanager
def _reading(path: Path, migrations: Sequence[str]) -> Iterator[sqlite3.Connection]:
    try:
        with closing(open_for_reading(path, migrations)) as database:
            # One snapshot, however many statements read it.
            database.execute("BEGIN")
            yield database
    except sqlite3.Error as error:
        raise explained(error, "read", path) from error


@contextmanager
def reading_audit(home: Home) -> Iterator[sqlite3.Connection]:
    with _reading(home.audit, AUDIT_MIGRATIONS) as database:
        yield database


@contextmanager
def reading_history(home: Home) -> Iterator[sqlite3.Connection]:
    with _reading(home.history, HISTORY_MIGRATIONS) as database:
        yield database


def page(
    database: sqlite3.Connection, table: str, conditions: Mapping[str, Any], limit: int, cursor: str | None
) -> Page:
    """Newest first. Each condition is SQL of ours with one `?`, and counts unless its value is None."""
    given = {"seq < ?": parse_cursor(cursor), **conditions}
    active = {condition: value for condition, value in given.items() if value is not None}
    query = f"SELECT * FROM {table} WHERE {' AND '.join(active) or 1} ORDER BY seq DESC LIMIT ?"
    rows = [dict(row) for row in database.execute(query, [*active.values(), limit + 1])]
    return rows[:limit], str(rows[limit - 1]["seq"]) if len(rows) > limit else None
