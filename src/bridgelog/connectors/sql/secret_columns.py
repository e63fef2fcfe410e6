"""Masks the values of secret columns: in results, inside JSON cells, and where a server's error quotes them."""

import asyncio
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from bridgelog.connectors.contract import Cell
from bridgelog.connectors.sql.classifier.statements import Statement
from bridgelog.connectors.sql.session import DatabaseSession, LinkLost, Query, ServerError
from bridgelog.masking.marker import marker
from bridgelog.masking.names import is_secret_name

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


if TYPE_CHECKING:
    from bridgelog.connectors.sql.classifier.lineage import Lineage

_COLUMNS = """SELECT DISTINCT attname FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_class c ON c.oid = attrelid
    WHERE relname = ANY($1) AND attnum > 0"""
_MOST_COLUMNS = 20_000
# Twice the results that a reply shows. A result that is not traced is masked whole.
_MOST_TRACED = 100
# A member's key. The values that it leaves out say only whether a secret is set.
_KEY = re.compile(r'"([^"\\]{1,128})"\s*+:\s*+(?!null|true|false|"")')


class SecretColumns:
    def __init__(self, masked_columns: Sequence[str]) -> None:
        self._patterns = [name.rpartition(".")[2].lower() for name in masked_columns]
        self._secret_rows: set[str] = set()
        self._lineages: dict[str, Lineage | None] = {}

    async def prepare(self, statements: Sequence[Statement], session: DatabaseSession) -> None:
        """Finds out where the statements' secrets go, before they run."""
        await self._look_up_rows(statements, session)
        names = {name for each in statements for name in each.source_names or ()}
        if any(map(self._is_secret, names)):
            await asyncio.to_thread(self._trace, statements)

    async def _look_up_rows(self, statements: Sequence[Statement], session: DatabaseSession) -> None:
        """Asks the catalogue whether a row that is selected as one value has a secret column."""
        if found := [each.whole_rows for each in statements if each.whole_rows]:
            tables = sorted({table for each in found for table in each.tables})
            query = Query(_COLUMNS, [tables], max_rows=_MOST_COLUMNS, room=100 * _MOST_COLUMNS)
            await session.read([query])
            columns = {str(name) for (name,) in query.rows}
            if any(map(self._is_secret, columns)):
                # Where a column and a table share a name, it means the column.
                self._secret_rows = {name.lower() for each in found for name in each.names - columns}

    def _trace(self, statements: Sequence[Statement]) -> None:
        from bridgelog.connectors.sql.classifier.lineage import trace

        for each in statements:
            if each.text not in self._lineages and any(map(self._is_secret, each.source_names or ())):
                has_room = len(self._lineages) < _MOST_TRACED
                self._lineages[each.text] = (
                    trace(each.text, each.dialect, self._is_secret) if has_room else None
                )

    def positions(self, statement: Statement, query: Query) -> frozenset[int]:
        """The columns of the result to mask whole."""
        names = [column.name for column in query.columns]
        if statement.source_names is not None and statement.text not in self._lineages:
            return frozenset(at for at, name in enumerate(names) if self._is_secret(name))
        lineage = self._lineages.get(statement.text)
        return lineage.secret_positions(names) if lineage else frozenset(range(len(names)))

    def rows(self, query: Query) -> list[list[Cell]]:
        """The rows with the secret members of JSON cells masked, and the rest of their text unchanged."""
        return [
            [self._json(cell) if isinstance(cell, str) and '"' in cell else cell for cell in row]
            for row in query.rows
        ]

    async def error(self, message: str, sent: Sequence[Statement], session: DatabaseSession) -> str:
        return await mask_error(message, [each.text for each in sent], self._is_secret, session)

    def _json(self, text: str) -> str:
        parts, at = [], 0
        for key in _KEY.finditer(text) if text.startswith(("{", "[")) else ():
            if key.start() >= at and self._is_secret(key[1]):
                parts += [text[at : key.end()], f'"{marker("column")}"']
                try:
                    _, at = json.JSONDecoder().raw_decode(text, key.end())
                except (ValueError, RecursionError):
                    # The cell was cut inside the value.
                    at = len(text)
        return "".join(parts) + text[at:]

    def _is_secret(self, name: str) -> bool:
        lower = name.lower()
        return (
            is_secret_name(name)
            or lower in self._secret_rows
            or any(fnmatchcase(lower, pattern) for pattern in self._patterns)
        )
