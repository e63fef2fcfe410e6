"""Which values of a call's results are secret: by a column's name, also once the column is packed into another."""

import json
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from bridgelog.connectors.contract import Cell
from bridgelog.connectors.sql.classifier.secret_columns import whole_rows
from bridgelog.connectors.sql.classifier.statements import Statement
from bridgelog.connectors.sql.quoted_values import without_secrets
from bridgelog.connectors.sql.session import DatabaseSession, Query
from bridgelog.masking.marker import marker
from bridgelog.masking.names import is_secret_name

_COLUMNS = """SELECT DISTINCT attname FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_class c ON c.oid = attrelid
    WHERE relname = ANY($1) AND attnum > 0"""
_MOST_COLUMNS = 20_000
# A member's key. The values that it leaves out say only whether a secret is set.
_KEY = re.compile(r'"([^"\\]{1,128})"\s*+:\s*+(?!null|true|false|"")')


class SecretColumns:
    def __init__(self, masked_columns: Sequence[str]) -> None:
        self._patterns = [name.rpartition(".")[2].lower() for name in masked_columns]
        self._secret_rows: set[str] = set()

    async def look_up_rows(self, statements: Sequence[Statement], session: DatabaseSession) -> None:
        """Only the catalogue knows whether a row that is selected as one value has a secret column."""
        found = [whole_rows(each.text, each.dialect) for each in statements if each.dialect == "postgresql"]
        if names := {name for each in found for name in each.names}:
            tables = sorted({table for each in found if each.names for table in each.tables})
            query = Query(_COLUMNS, [tables], max_rows=_MOST_COLUMNS, room=100 * _MOST_COLUMNS)
            await session.read([query])
            columns = {str(name) for (name,) in query.rows}
            if any(map(self._is_secret, columns)):
                # Where a column and a table share a name, it means the column.
                self._secret_rows = {name.lower() for name in names - columns}

    def positions(self, statement: Statement, query: Query) -> frozenset[int]:
        names = [column.name for column in query.columns]
        return statement.secret_outputs(self._is_secret, names) if query.rows else frozenset()

    def rows(self, query: Query) -> list[list[Cell]]:
        """With the secret members of JSON masked, and the rest of its text as it was."""
        return [[self._json(cell) if isinstance(cell, str) else cell for cell in row] for row in query.rows]

    async def error(self, message: str, sent: Sequence[Statement], session: DatabaseSession) -> str:
        return await without_secrets(message, [each.text for each in sent], self._is_secret, session)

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
