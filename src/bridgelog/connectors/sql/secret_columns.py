"""Which values of a call's results are secret: by a column's name, also once the column is packed into another."""

import asyncio
import json
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from bridgelog.connectors.contract import Cell
from bridgelog.connectors.sql.classifier.statements import Statement
from bridgelog.connectors.sql.quoted_values import mask_error
from bridgelog.connectors.sql.session import DatabaseSession, Query
from bridgelog.masking.marker import marker
from bridgelog.masking.names import is_secret_name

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
