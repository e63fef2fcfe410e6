"""Counts, by reading, the rows that a write would change and those that its foreign keys would reach."""

from collections.abc import Sequence
from graphlib import TopologicalSorter

from bridgelog.connectors.sql.changes.plan import AffectedTables
from bridgelog.connectors.sql.changes.reader import Reader
from bridgelog.connectors.sql.changes.tables import TableFacts, quoted
from bridgelog.connectors.sql.changes.writes import Part, SqlWrite, name_at
from bridgelog.connectors.sql.session import Query

# A row trigger that runs first skips the row by returning NULL, which is also what NEW is in a DELETE.
_POSTGRESQL_SKIPS = r"""SELECT 1 FROM pg_catalog.pg_trigger JOIN pg_catalog.pg_proc p ON p.oid = tgfoid
    JOIN pg_catalog.pg_language l ON l.oid = prolang
    WHERE tgname = ANY($1) AND tgtype & 3 = 3 AND (lanname <> 'plpgsql' OR prosrc ~* $2)"""
_POSTGRESQL_SET_FUNCTIONS = "SELECT proname FROM pg_catalog.pg_proc WHERE proretset AND proname = ANY($1)"
_SQLITE_SKIPS = "SELECT 1 FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE AND sql LIKE '%ignore%'"


def identity(table: TableFacts) -> list[str]:
    """The columns that tell the table's rows apart, if any do."""
    # A key is not unique across the tables that inherit from one.
    if (table.rowid or table.key) and "inherit" not in table.obstacle:
        return [table.rowid] if table.rowid else list(table.key)
    return ["tableoid", "ctid"] if table.dialect == "postgresql" else []


def columns_of(alias: str, names: Sequence[str], table: TableFacts) -> list[str]:
    return [f"{alias}.{quoted(name, table.dialect)}" for name in names]


def inserted_columns(write: SqlWrite, table: TableFacts) -> list[str]:
    if write.columns:
        return [column.name if (column := table.column(name)) else name for name in write.columns]
    return table.default_columns


def from_query(write: SqlWrite, table: TableFacts, select: str, limit: str = "") -> list[Part]:
    """A SELECT over the rows of an `INSERT … SELECT`."""
    if write.dialect != "mysql":
        return [f"SELECT {select} FROM (", write.values_query, f") AS bridgelog_rows {limit}"]
    # MySQL refuses a derived table with two columns of one name.
    names = ", ".join(f"bridgelog_{at}" for at in range(len(inserted_columns(write, table))))
    ending = f") SELECT {select} FROM bridgelog_rows {limit}"
    return [f"WITH bridgelog_rows ({names}) AS (", write.values_query, ending]


async def count_rows(reader: Reader, write: SqlWrite, table: TableFacts, at_most: int | None) -> int:
    """How many rows it would change. An INSERT with VALUES needs no query."""
    limit = f"LIMIT {at_most}" if at_most else ""
    if write.verb == "INSERT":
        rows = from_query(write, table, "1 AS found", limit)
    else:
        columns, where = "1 AS found", ""
        if write.joins and (names := identity(table)):
            # An outer join may give a row without the table's side.
            columns = "DISTINCT " + ", ".join(columns_of(write.alias, names, table))
            where = f"WHERE {quoted(names[0], write.dialect)} IS NOT NULL"
        rows = [
            f"SELECT 1 AS found FROM (SELECT {columns}",
            *write.source,
            f") AS bridgelog_rows {where} {limit}",
        ]
    query = write.query(write.common_tables, "SELECT count(*) FROM (", *rows, ") AS bridgelog_found")
    return int((await reader.select(query)).rows[0][0] or 0)


async def set_returning_values(reader: Reader, write: SqlWrite) -> list[range]:
    """The expressions of a one-row VALUES that may give many rows in PostgreSQL, as `unnest($1)` does."""
    if write.dialect != "postgresql" or len(write.values) != 1:
        return []
    phrase = write.phrase
    called = {
        span: {name_at(phrase, at) for at in span if phrase.is_name(at) and phrase[at + 1] == "("}
        for span in write.values[0]
    }
    if not (names := sorted(set().union(*called.values()))):
        return []
    await reader.session.read([query := Query(_POSTGRESQL_SET_FUNCTIONS, [names])])
    return [span for span, own in called.items() if any(row[0] in own for row in query.rows)]


async def count_set_rows(reader: Reader, write: SqlWrite, expressions: Sequence[range]) -> int:
    selected: list[Part] = [part for each in expressions for part in (",", each)]
    parts = "SELECT count(*) FROM (SELECT 1", *selected, ") AS bridgelog_rows"
    return int((await reader.select(write.query(write.common_tables, *parts))).rows[0][0] or 0)


async def may_skip_rows(reader: Reader, write: SqlWrite, table: TableFacts) -> bool:
    """Whether a rule, a trigger or a constraint may keep the write from rows that it finds."""
    triggers = [each for each in table.triggers if write.verb in each.events]
    if write.dialect == "sqlite":
        return bool(await reader.value(_SQLITE_SKIPS, table.name.name))
    if write.dialect == "mysql" or not triggers:
        return False
    if any(each.kind == "rule" for each in triggers):
        return True
    returns_other = rf"return\s+(?!\s|{'old' if write.verb == 'DELETE' else '(new|old)'}\s*;)"
    query = Query(_POSTGRESQL_SKIPS, [[each.name for each in triggers], returns_other])
    await reader.session.read([query])
    return bool(query.rows)


async def count_cascades(reader: Reader, write: SqlWrite, reaches: Sequence[AffectedTables]) -> list[int]:
    """How many rows foreign keys would change in each of `reaches`. Raises `CycleError` for a cycle of tables.

    Each is a common table of the rows that refer to those of its parents, so a row on two paths counts once.
    """
    number = {id(reach): at for at, reach in enumerate(reaches)}
    edges = [
        (at, key, number[id(child)]) for at, reach in enumerate(reaches) for key, child in reach.cascades
    ]
    parents = {at: {parent for parent, _, child in edges if child == at != parent} for at in number.values()}
    parts: list[Part] = ["WITH RECURSIVE"]
    for at in TopologicalSorter(parents).static_order():
        table = reaches[at].table
        referred = [name for key, _ in reaches[at].cascades for name in key.parent_columns]
        names = list(dict.fromkeys([*identity(table), *referred])) or [table.columns[0].name]
        distinct = "DISTINCT" if identity(table) else ""
        columns = ", ".join(columns_of("c", names, table))
        terms = []
        if at == 0:
            own = ", ".join(columns_of(write.alias, names, table))
            parts += [
                "bridgelog_found AS (",
                write.common_tables,
                f"SELECT {distinct} {own}",
                *write.source,
                ")",
            ]
            terms.append("SELECT * FROM bridgelog_found")
        # A self-reference makes it recursive, and must come last.
        for source in [*sorted(parents[at]), at]:
            joins = [
                f"({key.join('p', 'c', write.dialect)})"
                for parent, key, child in edges
                if (parent, child) == (source, at)
            ]
            if joins:
                # MySQL refuses DISTINCT in a recursive term.
                select = f"SELECT {distinct if source != at else ''} {columns}"
                terms.append(f"{select} FROM bridgelog_{source} p JOIN {table.sql} c ON {' OR '.join(joins)}")
        listed = ", ".join(quoted(name, write.dialect) for name in names)
        union = " UNION " if distinct or len(terms) > len(parents[at]) + (at == 0) else " UNION ALL "
        parts.append(f", bridgelog_{at} ({listed}) AS ({union.join(terms)})")
    counts = ", ".join(f"(SELECT count(*) FROM bridgelog_{name})" for name in ["found", *range(len(reaches))])
    found, own_table, *others = (
        int(each or 0) for each in (await reader.select(write.query(*parts, f"SELECT {counts}"))).rows[0]
    )
    return [own_table - found, *others]
