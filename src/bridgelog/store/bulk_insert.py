"""Inserts many rows quickly."""

import math
import sqlite3
from collections.abc import Mapping, Sequence

_ROWS_A_STATEMENT = 32
# Python looks for an adapter for None and for a bool, at several times the cost of binding. SQLite takes NaN for NULL.
_QUICKER: dict[object, object] = {None: math.nan, False: 0, True: 1}

Column = Sequence[object]


def insert(database: sqlite3.Connection, head: str, columns: Mapping[str, Column], tail: str = "") -> None:
    """Runs `head (columns) VALUES ... tail`.

    A statement opens its table and each index anew whenever it runs, which costs about as much as a row does.
    """
    width = len(columns)
    values: list[object] = [None] * sum(map(len, columns.values()))
    if not values:
        return
    for place, column in enumerate(columns.values()):
        values[place::width] = column
    row, start = f"({', '.join('?' * width)})", 0
    for rows in (_ROWS_A_STATEMENT, 1):
        step = rows * width
        if runs := [values[first : first + step] for first in range(start, len(values) - step + 1, step)]:
            database.executemany(
                f"{head} ({', '.join(columns)}) VALUES {', '.join([row] * rows)} {tail}", runs
            )
            start += len(runs) * step


def columns_of(names: Sequence[str], rows: Sequence[Sequence[object]]) -> dict[str, Column]:
    return dict(zip(names, zip(*rows, strict=True), strict=bool(rows)))


def quick_to_bind(columns: Mapping[str, Column]) -> dict[str, Column]:
    """Stores the same as `columns`, in typed columns with no default. One that is all None is left out."""
    gaps = {name: column.count(None) for name, column in columns.items()}
    return {
        name: list(map(_QUICKER.get, column, column)) if gaps[name] else column
        for name, column in columns.items()
        if gaps[name] < len(column)
    }
