"""Finds the rows of a MySQL INSERT, which has no RETURNING."""

from collections.abc import Awaitable, Callable, Iterable, Sequence

from bridgelog.connectors.sql.changes.plan import MOST_ROWS, inserted_key_positions
from bridgelog.connectors.sql.changes.rows import ROW_SQL, Row, key_columns, mysql_rounding, stored_columns
from bridgelog.connectors.sql.changes.tables import TableColumn, TableFacts
from bridgelog.connectors.sql.changes.writes import Part, SqlWrite
from bridgelog.connectors.sql.session import Query

Take = Callable[[list[Row]], None]
# Runs queries that have this many columns, and passes their rows on.
Fetch = Callable[[Iterable[Query], int, Take], Awaitable[None]]

_SQL = ROW_SQL["mysql"]


class InsertedRows:
    """The new rows have the keys that the statement gives, or an AUTO_INCREMENT value above the highest before it.

    The caller must check their number. No lock is taken, so in READ COMMITTED another session's rows may be among them.
    """

    def __init__(self, write: SqlWrite, table: TableFacts, fetch: Fetch) -> None:
        self._write, self._table, self._fetch = write, table, fetch
        self._condition: list[Part] = ["FALSE"]
        # The keys of the rows that met the condition beforehand.
        self._existing: set[Row] = set()

    async def read_before(self) -> None:
        table = self._table
        for counter in (_SQL.name(each) for each in table.columns if each.identity):
            [[highest]] = await self._rows(Query(f"SELECT MAX({counter}) FROM {table.sql}"), 1)
            self._condition.append(f"OR {counter} > {int(highest or 0)}")
        positions = inserted_key_positions(self._write, table)
        if given := {column: at for name, at in positions.items() if (column := table.column(name))}:
            self._condition += (
                await self._in_query(given) if self._write.values_query else self._in_values(given)
            )
            self._existing = set(await self._rows(self._select(key_columns(table)), len(table.key)))

    async def read_after(self, take: Take) -> None:
        columns, width = stored_columns(self._table), len(self._table.key)
        await self._fetch(
            [self._select(columns)],
            len(columns),
            lambda rows: take([row for row in rows if row[:width] not in self._existing]),
        )

    async def _in_query(self, given: dict[TableColumn, int]) -> list[Part]:
        # The query is evaluated now, since it may read the table that it adds to.
        write = self._write
        names = ", ".join(f"c{at}" for at in range(len(write.columns or self._table.default_columns)))
        selected = ", ".join(f"c{at}".join(_SQL.as_column(column)) for column, at in given.items())
        query = write.query(
            f"WITH bridgelog ({names}) AS (",
            write.values_query,
            f") SELECT {selected} FROM bridgelog LIMIT {MOST_ROWS}",
        )
        keys = await self._rows(query, len(given))
        return [f"OR {_SQL.among(list(given), '', keys, [])}"] if keys else []

    def _in_values(self, given: dict[TableColumn, int]) -> list[Part]:
        parts: list[Part] = [f"OR ({', '.join(map(_SQL.name, given))}) IN ("]
        for number, row in enumerate(self._write.values):
            parts.append(", (" if number else "(")
            for column, at in given.items():
                opening, closing = mysql_rounding(column)
                value = "NULL" if self._write.text(row[at]).upper() == "DEFAULT" else row[at]
                parts += [opening, value, closing, ","]
            parts[-1] = ")"
        return [*parts, ")"]

    def _select(self, columns: Sequence[TableColumn]) -> Query:
        return self._write.query(
            f"SELECT {_SQL.read(columns)} FROM {self._table.sql} WHERE", *self._condition
        )

    async def _rows(self, query: Query, width: int) -> list[Row]:
        rows: list[Row] = []
        await self._fetch([query], width, rows.extend)
        return rows
