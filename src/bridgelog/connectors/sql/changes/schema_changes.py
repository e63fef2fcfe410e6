"""Parses a TRUNCATE, DROP or ALTER, and reads its tables' sizes and what depends on them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from bridgelog.connectors.sql.changes.reader import Reader
from bridgelog.connectors.sql.changes.tables import TableFacts, TableName
from bridgelog.connectors.sql.changes.writes import name_at, split_at
from bridgelog.connectors.sql.classifier.statements import Statement
from bridgelog.connectors.sql.classifier.tokens import Dialect, Phrase, scan, unquoted
from bridgelog.connectors.sql.session import ServerError

_MOST_TABLES = 50
_OPENING = re.compile(
    r"(?:TRUNCATE(?: TABLE)?|(?:DROP|ALTER)(?: ONLINE| IGNORE)* (?P<kind>TABLE|(?:MATERIALIZED )?VIEW|INDEX|SCHEMA)"
    r"(?: CONCURRENTLY)?(?: IF EXISTS)?) "
)
_BLOCKS_ALL = "ACCESS EXCLUSIVE, which blocks reads and writes"
_BLOCKS_WRITES = "SHARE ROW EXCLUSIVE, which blocks writes"
_BLOCKS_NEITHER = "SHARE UPDATE EXCLUSIVE, which blocks neither reads nor writes"
# The actions of PostgreSQL's ALTER TABLE that take less than ACCESS EXCLUSIVE.
_WEAKER_LOCKS = {
    _BLOCKS_WRITES: re.compile(
        r"ADD (CONSTRAINT \S+ )?FOREIGN KEY|(ENABLE( REPLICA| ALWAYS)?|DISABLE) TRIGGER"
    ),
    _BLOCKS_NEITHER: re.compile(
        r"VALIDATE CONSTRAINT|CLUSTER ON|SET WITHOUT CLUSTER|ATTACH PARTITION|DETACH PARTITION .* CONCURRENTLY"
        r"|ALTER (COLUMN )?\S+ (SET STATISTICS|(RE)?SET \()|(RE)?SET \((?!.*USER_CATALOG_TABLE)"
    ),
}

_POSTGRESQL_FAMILY = """WITH RECURSIVE family (id) AS (SELECT pg_catalog.to_regclass($1)::oid
    UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN family ON inhparent = id)"""
# The planner's number of rows, and the bytes with indexes.
_SIZE = {
    "postgresql": f"""{_POSTGRESQL_FAMILY} SELECT sum(reltuples) FILTER (WHERE reltuples > 0 AND relkind <> 'p')::int8,
        sum(pg_catalog.pg_total_relation_size(oid))::int8 FROM pg_catalog.pg_class JOIN family ON id = oid""",
    "mysql": """SELECT table_rows, data_length + index_length FROM information_schema.tables
        WHERE table_schema = ? AND table_name = ?""",
    "sqlite": """SELECT NULL, sum((SELECT pgsize FROM dbstat WHERE name = m.name AND aggregate = 1))
        FROM sqlite_master m WHERE tbl_name = ? AND type IN ('table', 'index')""",
}
_POSTGRESQL_DEPENDENTS = """WITH RECURSIVE views (id) AS (SELECT pg_catalog.to_regclass($1)::oid
        UNION SELECT ev_class FROM views JOIN pg_catalog.pg_depend ON refobjid = id
        JOIN pg_catalog.pg_rewrite r ON r.oid = objid
        WHERE classid = 'pg_catalog.pg_rewrite'::regclass AND ev_type = '1')
    SELECT 'view ' || id::regclass FROM views WHERE id <> pg_catalog.to_regclass($1)
    UNION ALL SELECT 'child table ' || inhrelid::regclass FROM pg_catalog.pg_inherits
    WHERE inhparent = pg_catalog.to_regclass($1)"""
_MYSQL_VIEWS = "SELECT table_name FROM information_schema.views WHERE LOCATE(?, view_definition)"
_SQLITE_VIEWS = "SELECT name, sql FROM sqlite_master WHERE type = 'view' AND name <> ?"
_POSTGRESQL_INDEXED = """SELECT nspname, relname FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace JOIN pg_catalog.pg_index ON indrelid = c.oid
    WHERE indexrelid = pg_catalog.to_regclass($1)"""
_SQLITE_INDEXED = "SELECT '', tbl_name FROM sqlite_master WHERE type = 'index' AND name = ? COLLATE NOCASE"
_POSTGRESQL_SCHEMA = """SELECT nspname, relname FROM pg_catalog.pg_class
    JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE nspname = $1 AND relkind IN ('r', 'p') AND NOT relispartition ORDER BY 2"""


@dataclass(frozen=True, slots=True)
class SchemaChange:
    # TRUNCATE, DROP or ALTER.
    verb: str
    # Such as "table" or "index".
    kind: str
    names: list[TableName]
    cascades: bool
    lock: str
    # ONLY leaves out the tables that inherit from it.
    only: bool = False
    # The table of MySQL's `DROP INDEX … ON`.
    on: TableName | None = None

    @property
    def removes_rows(self) -> bool:
        return self.verb != "ALTER" and self.kind in ("table", "schema")

    @property
    def summary(self) -> str:
        verb = {"TRUNCATE": "Empties", "DROP": "Drops", "ALTER": "Alters"}[self.verb]
        return f"{verb} the {self.kind} {', '.join(each.name for each in self.names)}"


def parse_schema_change(statement: Statement) -> SchemaChange | None:
    if not re.match(r"(?i)truncate|drop|alter", statement.text) or statement.action.rule != "sql.write":
        return None
    dialect = statement.dialect
    phrase = Phrase([token for token in scan(statement.text, dialect) if token.kind != "comment"], dialect)
    if not (opening := _OPENING.match(" ".join(phrase.keys[:10]))):
        return None
    verb, rest = phrase[0], range(len(opening[0].split()), len(phrase.keys))
    names, end = [], rest.start
    for item in [rest] if verb == "ALTER" else split_at(phrase, rest):
        name, end = _table_name(phrase, item.start + (phrase[item.start] == "ONLY"))
        if not name:
            return None
        names.append(name)
    return SchemaChange(
        verb,
        (opening["kind"] or "table").lower(),
        names,
        dialect == "postgresql" and phrase.keys[-1] == "CASCADE",
        _lock(phrase, range(end, rest.stop)),
        verb == "TRUNCATE" and "ONLY" in phrase.keys,
        _table_name(phrase, end + 1)[0] if phrase[end] == "ON" else None,
    )


def _table_name(phrase: Phrase, at: int) -> tuple[TableName | None, int]:
    """The name at this position, and the position after it."""
    if not phrase.is_name(at):
        return None, at
    if phrase[at + 1] == "." and phrase.is_name(at + 2) and phrase[at + 3] != ".":
        return TableName(name_at(phrase, at), name_at(phrase, at + 2)), at + 3
    return None if phrase[at + 1] == "." else TableName("", name_at(phrase, at)), at + 1


def _lock(phrase: Phrase, actions: range) -> str:
    if phrase.dialect == "sqlite":
        return "The database's write lock, which blocks other writers"
    if phrase.dialect == "mysql":
        lock = "An exclusive metadata lock, which blocks reads and writes"
        may_copy = f"{lock}, at least briefly. If the table must be copied, writes wait until that ends"
        return may_copy if phrase[0] == "ALTER" else lock
    if phrase[0] != "ALTER":
        return _BLOCKS_NEITHER if phrase[2] == "CONCURRENTLY" else _BLOCKS_ALL
    texts = [" ".join(phrase.keys[each.start : each.stop]) for each in split_at(phrase, actions)]
    locks = {
        next((lock for lock, form in _WEAKER_LOCKS.items() if form.match(text)), _BLOCKS_ALL)
        for text in texts
    }
    return next(lock for lock in (_BLOCKS_ALL, _BLOCKS_WRITES, _BLOCKS_NEITHER) if lock in locks)


async def tables_of(reader: Reader, change: SchemaChange) -> tuple[list[TableFacts], bool]:
    """The tables that it acts on, with those that TRUNCATE … CASCADE empties, and whether that is all of them."""
    names = [change.on] if change.on else list(change.names)
    if change.kind in ("index", "schema") and not change.on:
        names = [TableName(*row) for name in names for row in await _owners(reader, change.kind, name)]
    tables: dict[TableName, TableFacts] = {}
    is_whole = True
    for name in names:
        if len(tables) == _MOST_TABLES or not (table := await reader.catalogue.table(name)):
            is_whole = False
        elif table.name not in tables:
            tables[table.name] = table
            if change.verb == "TRUNCATE" and change.cascades:
                names += [key.child for key in table.referenced_by]
    return list(tables.values()), is_whole


async def _owners(reader: Reader, kind: str, name: TableName) -> Sequence[Sequence[str]]:
    """The table of an index, or the tables of a schema."""
    if reader.dialect != "postgresql":
        return await reader.catalogue.rows(_SQLITE_INDEXED, name.name) if reader.dialect == "sqlite" else []
    if kind == "schema":
        return await reader.catalogue.rows(_POSTGRESQL_SCHEMA, name.name)
    return await reader.catalogue.rows(_POSTGRESQL_INDEXED, name.sql("postgresql"))


async def size_of(reader: Reader, table: TableFacts) -> tuple[int | None, int | None]:
    """The server's estimate of its rows, and its bytes."""
    params = {"postgresql": [table.sql], "mysql": list(table.name), "sqlite": [table.name.name]}
    # Not every build of SQLite has `dbstat`.
    with suppress(ServerError):
        for row in await reader.catalogue.rows(_SIZE[table.dialect], *params[table.dialect]):
            rows, size = (None if each is None else int(each) for each in row)
            return rows, size
    return None, None


async def dependents_of(reader: Reader, table: TableFacts) -> list[str]:
    """Such as "view open_orders"."""
    rows, dialect = reader.catalogue.rows, table.dialect
    found = [f"foreign key of {key.child.name}" for key in table.referenced_by if key.child != table.name]
    found += [f"{each.kind} {each.name}" for each in table.triggers]
    if dialect == "postgresql":
        found += [name for (name,) in await rows(_POSTGRESQL_DEPENDENTS, table.sql)]
    elif dialect == "mysql":
        found += [f"view {name}" for (name,) in await rows(_MYSQL_VIEWS, table.sql)]
    else:
        views = await rows(_SQLITE_VIEWS, table.name.name)
        found += [f"view {name}" for name, sql in views if _mentions(sql, table.name.name, dialect)]
    return list(dict.fromkeys(found))


def _mentions(sql: str, name: str, dialect: Dialect) -> bool:
    return any(unquoted(token).lower() == name.lower() for token in scan(sql, dialect))
