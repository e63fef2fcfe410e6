"""Reads tables' facts from each engine's catalogue. Every query here only reads."""

import json
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from bridgelog.connectors.sql.changes.tables import ForeignKey, TableColumn, TableFacts, TableName, Trigger
from bridgelog.connectors.sql.classifier.tokens import Dialect, Phrase, scan
from bridgelog.connectors.sql.session import Query, ServerError

# Runs a query: `session.execute` in a write's transaction, or `lambda query: session.read([query])`.
Run = Callable[[Query], Awaitable[None]]

_MOST_ROWS = 20_000
_MOST_CHARACTERS = 4_000_000
_PRIVILEGES = frozenset({"SELECT", "INSERT", "UPDATE", "DELETE"})


class Catalogue:
    """Looks tables up, each once. Make one for each preview or transaction, since a schema may change at any time."""

    def __init__(self, dialect: Dialect, run: Run) -> None:
        self.dialect = dialect
        self.run = run
        self._tables: dict[TableName, TableFacts | None] = {}
        self._grants: list[str] | None = None

    async def table(self, name: TableName) -> TableFacts | None:
        """None if there is no such table. With no schema, the name is resolved as in a statement."""
        if name not in self._tables:
            read = {"postgresql": _postgresql, "mysql": _mysql, "sqlite": _sqlite}[self.dialect]
            found = self._tables[name] = await read(self, name)
            if found:
                self._tables[found.name] = found
        return self._tables[name]

    async def rows(self, sql: str, *params: str | None) -> list[list[Any]]:
        spans = [mark.span() for mark in re.finditer(r"\?", sql)] if self.dialect == "mysql" else []
        await self.run(query := Query(sql, params, spans, _MOST_ROWS, _MOST_CHARACTERS))
        if query.truncated:
            raise ServerError("The table's definition is too large to read.")
        return query.rows

    async def mysql_grants(self) -> list[str]:
        if self._grants is None:
            self._grants = [str(line) for (line,) in await self.rows("SHOW GRANTS")]
        return self._grants


def _names(attributes: str, table: str) -> str:
    return f"""ARRAY(SELECT (SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = {table} AND attnum = number)
        FROM pg_catalog.unnest({attributes}) WITH ORDINALITY u (number, at) ORDER BY at)"""


def _table_name(oid: str) -> str:
    return (
        f"(pg_catalog.pg_identify_object_as_address('pg_catalog.pg_class'::regclass, {oid}, 0)).object_names"
    )


# One row for each fact, since a cell's length is limited.
_POSTGRESQL = f"""
    WITH RECURSIVE t AS (SELECT c.*, c.oid AS id FROM pg_catalog.pg_class c WHERE oid = pg_catalog.to_regclass($1)),
    family (id) AS (
        SELECT id FROM t UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN family ON inhparent = id)
    SELECT 'table', 0, pg_catalog.json_build_array({_table_name("id")}, relkind, relispartition,
        relkind = 'r' AND (SELECT count(*) FROM family) > 1, pg_catalog.row_security_active(id),
        ARRAY(SELECT p FROM pg_catalog.unnest('{{SELECT,INSERT,UPDATE,DELETE}}'::text[]) p
            WHERE NOT pg_catalog.has_table_privilege(id, p)),
        relkind = 'p' AND EXISTS (SELECT FROM pg_catalog.pg_constraint JOIN family f ON confrelid = f.id
            WHERE f.id <> t.id AND conparentid = 0))
    FROM t
    UNION ALL SELECT 'column', attnum, pg_catalog.json_build_array(attname,
        pg_catalog.format_type(atttypid, atttypmod), NOT attnotnull, attgenerated <> '',
        CASE attidentity WHEN 'a' THEN 'always' WHEN 'd' THEN 'default' ELSE '' END)
    FROM pg_catalog.pg_attribute WHERE attrelid = (SELECT id FROM t) AND attnum > 0 AND NOT attisdropped
    UNION ALL SELECT 'unique', CASE WHEN indisprimary THEN 0 ELSE indexrelid::int8 END,
        pg_catalog.to_json({_names("(indkey::int2[])[:indnkeyatts - 1]", "indrelid")})
    FROM pg_catalog.pg_index
    WHERE indrelid = (SELECT id FROM t) AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
    UNION ALL SELECT 'foreign', oid::int8, pg_catalog.json_build_array(
        {_table_name("conrelid")}, {_names("conkey", "conrelid")},
        {_table_name("confrelid")}, {_names("confkey", "confrelid")}, confdeltype, confupdtype,
        pg_catalog.row_security_active(conrelid) OR NOT pg_catalog.has_table_privilege(conrelid, 'SELECT'))
    FROM pg_catalog.pg_constraint
    WHERE contype = 'f' AND conparentid = 0 AND (SELECT id FROM t) IN (conrelid, confrelid)
    UNION ALL SELECT 'trigger', 0, pg_catalog.json_build_array(tgname, tgtype)
    FROM pg_catalog.pg_trigger
    WHERE tgrelid = ANY(ARRAY(SELECT id FROM family)) AND NOT tgisinternal AND tgenabled IN ('O', 'A')
    UNION ALL SELECT 'rule', 0, pg_catalog.json_build_array(rulename, ev_type)
    FROM pg_catalog.pg_rewrite WHERE ev_class = (SELECT id FROM t) AND ev_type <> '1' AND ev_enabled IN ('O', 'A')
    ORDER BY 2"""
_ACTIONS = {"a": "NO ACTION", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}
_TRIGGER_BITS = {"INSERT": 4, "DELETE": 8, "UPDATE": 16, "TRUNCATE": 32}
_RULE_EVENTS = {"2": "UPDATE", "3": "INSERT", "4": "DELETE"}


async def _postgresql(catalogue: Catalogue, name: TableName) -> TableFacts | None:
    found = defaultdict(list)
    for kind, _, fact in await catalogue.rows(_POSTGRESQL, name.sql("postgresql")):
        found[kind].append(json.loads(fact))
    if not found["table"]:
        return None
    names, kind, is_partition, has_heirs, hides_rows, denied, has_partition_keys = found["table"][0]
    table = TableFacts(TableName(*names), "postgresql", [TableColumn(*each) for each in found["column"]])
    table.unique, table.denied = [tuple(each) for each in found["unique"]], frozenset(denied)
    for child, columns, parent, theirs, on_delete, on_update, is_hidden in found["foreign"]:
        actions = _ACTIONS[on_delete], _ACTIONS[on_update], is_hidden
        _link(
            table, ForeignKey(TableName(*child), tuple(columns), TableName(*parent), tuple(theirs), *actions)
        )
    triggers = [
        Trigger(trigger, frozenset(event for event, bit in _TRIGGER_BITS.items() if bits & bit))
        for trigger, bits in found["trigger"]
    ]
    # Each partition has a copy of its parent's triggers.
    table.triggers = list(dict.fromkeys(triggers))
    table.triggers += [Trigger(rule, frozenset([_RULE_EVENTS[on]]), "rule") for rule, on in found["rule"]]
    table.obstacle = _first(
        (kind in "vm", "is a view"),
        (kind not in "rp" or table.name.schema == "pg_catalog", "is not an ordinary table"),
        (is_partition, "is a partition, and only writes through its parent table are captured"),
        (has_heirs, "has tables that inherit from it"),
        (has_partition_keys, "has a partition that a foreign key refers to"),
        (hides_rows, "has row-level security, which may hide rows"),
    )
    return table


def _link(table: TableFacts, key: ForeignKey) -> None:
    if key.child == table.name:
        table.references.append(key)
    if key.parent == table.name:
        table.referenced_by.append(key)


def _first(*obstacles: tuple[object, str]) -> str:
    return next((text for applies, text in obstacles if applies), "")


_MYSQL_TABLE = """SELECT table_schema, table_name, table_type, engine FROM information_schema.tables
    WHERE table_schema = COALESCE(?, DATABASE()) AND table_name = ?"""
_MYSQL_COLUMNS = """SELECT column_name, column_type, is_nullable, extra, character_set_name
    FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position"""
_MYSQL_UNIQUE = """SELECT index_name, column_name FROM information_schema.statistics
    WHERE table_schema = ? AND table_name = ? AND non_unique = 0
    ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index"""
_MYSQL_TRIGGERS = """SELECT trigger_name, event_manipulation FROM information_schema.triggers
    WHERE event_object_schema = ? AND event_object_table = ?"""
_MYSQL_CONSTRAINTS = """SELECT constraint_schema, table_name, constraint_name, delete_rule, update_rule
    FROM information_schema.referential_constraints
    WHERE (constraint_schema = ? AND table_name = ?) OR (unique_constraint_schema = ? AND referenced_table_name = ?)"""
_MYSQL_KEY_COLUMNS = """
    SELECT constraint_name, column_name, referenced_table_schema, referenced_table_name, referenced_column_name
    FROM information_schema.key_column_usage
    WHERE table_schema = ? AND table_name = ? AND referenced_table_name IS NOT NULL ORDER BY ordinal_position"""
_WILDCARDS = {"%": ".*", "_": "."}
_GRANT = re.compile(r"(GRANT|REVOKE) (.+?) ON (\*|[`\"].+?[`\"])\.(\*|[`\"].+?[`\"]) (?:TO|FROM) ")


async def _mysql(catalogue: Catalogue, name: TableName) -> TableFacts | None:
    found = await catalogue.rows(_MYSQL_TABLE, name.schema or None, name.name)
    if not found:
        return None
    schema, own, kind, storage = next((row for row in found if row[1] == name.name), found[0])
    name = TableName(schema, own)
    columns = [
        TableColumn(
            column,
            type_name,
            nullable == "YES",
            bool(re.search(r"(?i)(virtual|stored|persistent) generated", extra)),
            "default" if "auto_increment" in extra else "",
            "on update" in extra.lower(),
            charset or "",
            "invisible" in extra.lower(),
        )
        for column, type_name, nullable, extra, charset in await catalogue.rows(_MYSQL_COLUMNS, *name)
    ]
    table = TableFacts(name, "mysql", columns, storage=storage or "")
    table.unique = _indexes(await catalogue.rows(_MYSQL_UNIQUE, *name))
    table.triggers = [
        Trigger(trigger, frozenset(events.split(",")))
        for trigger, events in await catalogue.rows(_MYSQL_TRIGGERS, *name)
    ]
    key_columns: dict[TableName, list[list[Any]]] = {}
    for schema, own, constraint, *actions in await catalogue.rows(_MYSQL_CONSTRAINTS, *name, *name):
        child = TableName(schema, own)
        if child not in key_columns:
            key_columns[child] = await catalogue.rows(_MYSQL_KEY_COLUMNS, *child)
        if parts := [row for row in key_columns[child] if row[0] == constraint]:
            ours, theirs = (tuple(row[at] for row in parts) for at in (1, 4))
            _link(table, ForeignKey(child, ours, TableName(*parts[0][2:4]), theirs, *actions))
    grants = await catalogue.mysql_grants()
    table.denied = frozenset(each for each in _PRIVILEGES if not _is_granted(grants, each, *name))
    table.obstacle = _first(
        (kind == "VIEW", "is a view"),
        (kind != "BASE TABLE", "is not an ordinary table"),
        (storage != "InnoDB", f"is a {storage} table, which is not transactional"),
        # The catalogue lists only the triggers, and the referring tables, that the account has a privilege for.
        (
            not _is_granted(grants, "TRIGGER", name.schema, None),
            "may have triggers, which this account cannot see without the TRIGGER privilege on the database",
        ),
    )
    return table


def _is_granted(grants: list[str], privilege: str, schema: str, table: str | None) -> bool:
    granted = False
    for found in filter(None, map(_GRANT.match, grants)):
        verb, privileges, database, on = found.groups()
        pattern = re.sub(r"\\?.", lambda m: _WILDCARDS.get(m[0]) or re.escape(m[0][-1]), database[1:-1])
        if (
            {privilege, "ALL PRIVILEGES"}.intersection(privileges.split(", "))
            and (database == "*" or re.fullmatch(pattern, schema))
            and (on == "*" or on[1:-1] == table)
        ):
            if verb == "REVOKE":
                return False
            granted = True
    return granted


def _indexes(rows: list[list[Any]]) -> list[tuple[str, ...]]:
    """Groups rows of an index's name and a column. An index on an expression is left out."""
    indexes = defaultdict(list)
    for index, column in rows:
        indexes[index].append(column)
    return [tuple(columns) for columns in indexes.values() if None not in columns]


_SQLITE_OBJECTS = (
    "SELECT type, name, sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE AND type <> 'index'"
)
_SQLITE_COLUMNS = 'SELECT name, type, "notnull", pk, hidden FROM pragma_table_xinfo(?) ORDER BY cid'
_SQLITE_UNIQUE = """SELECT l.name, i.name, l.origin FROM pragma_index_list(?) l, pragma_index_info(l.name) i
    WHERE l."unique" AND NOT l.partial ORDER BY l.name, i.seqno"""
_SQLITE_FOREIGN = """
    SELECT m.name, f.id, p.name, f.on_delete, f.on_update, f."from",
        (SELECT name FROM pragma_table_xinfo(p.name)
            WHERE name = f."to" COLLATE NOCASE OR (f."to" IS NULL AND pk = f.seq + 1))
    FROM sqlite_master m, pragma_foreign_key_list(m.name) f
    JOIN sqlite_master p ON p.type = 'table' AND p.name = f."table" COLLATE NOCASE
    WHERE m.type = 'table' AND ? IN (m.name, p.name) ORDER BY m.name, f.id, f.seq"""


async def _sqlite(catalogue: Catalogue, name: TableName) -> TableFacts | None:
    objects = await catalogue.rows(_SQLITE_OBJECTS, name.name) if name.schema.lower() in ("", "main") else []
    kind, own, sql = next((each for each in objects if each[0] != "trigger"), (None, "", ""))
    if not kind:
        return None
    definition = _sqlite_phrase(sql)
    rows = await catalogue.rows(_SQLITE_COLUMNS, own)
    # A primary key may hold NULL here. Capture checks each row for that.
    columns = [
        TableColumn(each, type_name, not (full or pk), hidden > 1)
        for each, type_name, full, pk, hidden in rows
    ]
    table = TableFacts(TableName("main", own), "sqlite", columns)
    primary = tuple(row[0] for row in sorted(rows, key=lambda row: row[3]) if row[3])
    indexes = await catalogue.rows(_SQLITE_UNIQUE, own)
    table.unique = list(dict.fromkeys(filter(None, [primary, *_indexes([row[:2] for row in indexes])])))
    # A primary key without an index of its own is the rowid.
    if primary and all(origin != "pk" for _, _, origin in indexes):
        table.columns = [
            replace(each, identity="default") if each.name in primary else each for each in columns
        ]
    elif "WITHOUT" not in definition.outermost():
        table.rowid = next((each for each in ("rowid", "_rowid_", "oid") if not table.column(each)), "")
    keys = defaultdict(list)
    for child, number, parent, on_delete, on_update, *pair in await catalogue.rows(_SQLITE_FOREIGN, own):
        keys[child, number, parent, on_delete, on_update].append(pair)
    for (child, _, parent, *actions), pairs in keys.items():
        ours, theirs = zip(*pairs, strict=True)
        if None not in theirs:
            _link(
                table, ForeignKey(TableName("main", child), ours, TableName("main", parent), theirs, *actions)
            )
    for _, trigger, text in (each for each in objects if each[0] == "trigger"):
        event = next(key for key in _sqlite_phrase(text).keys if key in ("INSERT", "UPDATE", "DELETE"))
        table.triggers.append(Trigger(trigger, frozenset([event])))
    table.obstacle = _first(
        (kind == "view", "is a view"),
        (definition[1] == "VIRTUAL" or own.startswith("sqlite_"), "is not an ordinary table"),
        (
            definition.has("CONFLICT", "REPLACE"),
            "has ON CONFLICT REPLACE, by which a write deletes other rows",
        ),
    )
    return table


def _sqlite_phrase(sql: str) -> Phrase:
    return Phrase([token for token in scan(sql, "sqlite") if token.kind != "comment"], "sqlite")
