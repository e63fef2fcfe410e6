"""Masks the values of secret columns where a server's error quotes them."""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from bridgelog.connectors.sql.session import DatabaseSession, LinkLost, Query, ServerError
from bridgelog.masking.marker import marker

_POSTGRESQL_KEY = re.compile(r"(?s)Detail: Key \((?P<names>.*?)\)=\((?P<value>.*)\)")
_MYSQL_KEY = re.compile(r"(?s)Duplicate entry '(?P<value>.*)' for key '(?P<index>.*)'")
# A duplicate key in another language, or one that a foreign key's cascade met.
_MYSQL_OTHER_KEY = re.compile(r"(?s)\A[^']*'(?P<value>.*)'(?=[^']*\(error (?:1062|1557|1586|1761|1762)\))")
# These do not say which column the value came from.
_UNFIT_VALUES = (
    re.compile(r'(?s)\A[^"]*"(?P<value>.*)"(?=[^"]*\(SQLSTATE 22)'),
    re.compile(r"(?s)value: '(?P<value>.*?)'(?= for (?:column|function) | \(error \d+\))"),
)
_WORD = re.compile(r"\w+")
_ADDS_INDEX = re.compile(r"(?is)(alter\s+table\b.*\badd|create\s+unique\s+index)\b")
_MOST_INDEX_COLUMNS = 1000
# MySQL writes `table.index`. MariaDB leaves out the table, so every index of that name counts.
_INDEX_COLUMNS = f"""SELECT DISTINCT column_name FROM information_schema.statistics
    WHERE table_schema NOT IN ('mysql', 'sys', 'performance_schema') AND non_unique = 0
    AND ? IN (index_name, CONCAT(table_name, '.', index_name)) LIMIT {_MOST_INDEX_COLUMNS + 1}"""


async def mask_error(
    error: str, statements: Sequence[str], is_secret: Callable[[str], bool], session: DatabaseSession
) -> str:
    """The last of the statements is the one that failed."""
    if key := _POSTGRESQL_KEY.search(error):
        return _with_value_masked(key) if any(map(is_secret, _WORD.findall(key["names"]))) else error
    # A long script has tens of thousands of distinct words.
    words = (word[0] for text in statements for word in _WORD.finditer(text))
    names_secret = await asyncio.to_thread(any, map(is_secret, words))
    if key := _MYSQL_KEY.search(error):
        if names_secret:
            return _with_value_masked(key)
        if columns := await _columns_of(key["index"], session):
            return _with_value_masked(key) if any(map(is_secret, columns)) else error
        # An index that could not be built is in no catalogue, but its statement names its columns.
        return error if columns is not None and _ADDS_INDEX.match(statements[-1]) else _with_value_masked(key)
    if key := _MYSQL_OTHER_KEY.search(error):
        return _with_value_masked(key)
    quoted = next(filter(None, (pattern.search(error) for pattern in _UNFIT_VALUES)), None)
    return _with_value_masked(quoted) if quoted and names_secret else error


async def _columns_of(index: str, session: DatabaseSession) -> list[str] | None:
    """None if they cannot all be told, as for an index on an expression."""
    mark = _INDEX_COLUMNS.index("?")
    query = Query(_INDEX_COLUMNS, [index], [(mark, mark + 1)], _MOST_INDEX_COLUMNS)
    with suppress(ServerError, LinkLost):
        await session.execute(query)
    if not query.done or query.truncated or [None] in query.rows:
        return None
    return [str(name) for (name,) in query.rows]


def _with_value_masked(match: re.Match[str]) -> str:
    start, end = match.span("value")
    return match.string[:start] + marker("column") + match.string[end:]
