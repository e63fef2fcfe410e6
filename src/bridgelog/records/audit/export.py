"""The call log as JSON Lines or CSV."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from bridgelog.host.home import Home
from bridgelog.records.audit import queries
from bridgelog.records.audit.rows import Row
from bridgelog.records.databases import reading_audit

_PAGE = 2000


def all_calls(home: Home, filters: queries.Filters) -> Iterator[Row]:
    cursor = None
    while True:
        with reading_audit(home) as database:
            rows, cursor = queries.calls(database, filters, _PAGE, cursor)
        yield from rows
        if cursor is None:
            return


def as_json_lines(rows: Iterable[Row]) -> Iterator[str]:
    return (json.dumps(row) + "\n" for row in rows)


def as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    yield _line(columns)
    for row in rows:
        yield _line([_cell(row[column]) for column in columns])


def _line(cells: Iterable[object]) -> str:
    # Quoted throughout, since a spreadsheet that splits on `;` would find a formula inside a bare cell.
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerow(cells)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, bool | list | dict):
        value = json.dumps(value, ensure_ascii=False)
    # A spreadsheet runs a cell that starts like this as a formula.
    if isinstance(value, str) and (
        value.lstrip().startswith(tuple("=+-@＝＋－＠")) or value[:1] in ("\t", "\r")
    ):
        return f"'{value}"
    return value
