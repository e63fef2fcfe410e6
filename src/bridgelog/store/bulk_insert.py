"""Inserts many rows with few statements."""

import sqlite3
from collections.abc import Sequence
from itertools import chain

_ROWS_A_STATEMENT = 32


def insert(
    database: sqlite3.Connection,
    head: str,
    columns: Sequence[str],
    rows: Sequence[Sequence[object]],
    tail: str = "",
) -> None:
    """Runs `head (columns) VALUES rows tail`.

    Each run of a statement opens its table and every index, which costs about as much as inserting a row.
    """
    placeholders = f"({', '.join('?' * len(columns))})"
    for first in range(0, len(rows), _ROWS_A_STATEMENT):
        chunk = rows[first : first + _ROWS_A_STATEMENT]
        database.execute(
            f"{head} ({', '.join(columns)}) VALUES {', '.join([placeholders] * len(chunk))} {tail}",
            list(chain.from_iterable(chunk)),
        )
