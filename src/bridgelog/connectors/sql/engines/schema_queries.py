"""The queries behind `db_schema`. They are reads, and show only what the account may see."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class SchemaQueries:
    # Rows of schema, name, kind, estimated rows, whether the name needs no schema, and comment.
    tables: str
    # Takes a lower-case word. Rows of schema, table and column.
    search: str
    # These take a schema and a table. Their columns' names become the reply's keys.
    columns: str
    keys: str
    indexes: str


_PG_OWN = (
    "n.nspname !~ '^pg_' AND n.nspname <> 'information_schema' AND c.relkind IN ('r', 'p', 'v', 'm', 'f')"
)
_PG_TABLE = """(SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = $1 AND c.relname = $2)"""

POSTGRESQL = SchemaQueries(
    tables=f"""
        SELECT n.nspname, c.relname,
            CASE WHEN c.relispartition THEN 'partition' WHEN c.relkind = 'v' THEN 'view'
                WHEN c.relkind = 'm' THEN 'materialized view' WHEN c.relkind = 'f' THEN 'foreign table'
                ELSE 'table' END,
            nullif(c.reltuples, -1)::bigint, pg_table_is_visible(c.oid), left(d.description, 500)
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        LEFT JOIN pg_description d ON d.objoid = c.oid AND d.objsubid = 0 AND d.classoid = 'pg_class'::regclass
        WHERE {_PG_OWN} ORDER BY c.relispartition, 5 DESC, 1, 2""",
    search=f"""
        SELECT n.nspname, c.relname, a.attname
        FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE {_PG_OWN} AND a.attnum > 0 AND NOT a.attisdropped AND strpos(lower(a.attname), $1) > 0""",
    columns=f"""
        SELECT attname AS name, format_type(atttypid, atttypmod) AS type, NOT attnotnull AS nullable,
            CASE WHEN attidentity = '' THEN pg_get_expr(adbin, adrelid) ELSE 'identity' END AS default,
            col_description(attrelid, attnum) AS comment
        FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
        WHERE attrelid = {_PG_TABLE} AND attnum > 0 AND NOT attisdropped ORDER BY attnum""",
    keys=f"""
        SELECT conname AS name, pg_get_constraintdef(oid, true) AS definition FROM pg_constraint
        WHERE conrelid = {_PG_TABLE} AND contype IN ('p', 'u', 'f', 'c', 'x') ORDER BY contype <> 'p', 1""",
    indexes=f"""
        SELECT relname AS name, indisunique AS unique, nullif(indisvalid, true) AS valid,
            substring(pg_get_indexdef(indexrelid) FROM ' USING (.*)') AS definition
        FROM pg_index JOIN pg_class i ON i.oid = indexrelid WHERE indrelid = {_PG_TABLE} ORDER BY 1""",
)

_MY_OWN = "table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')"

MYSQL = SchemaQueries(
    tables=f"""
        SELECT table_schema, table_name, IF(table_type LIKE '%VIEW', 'view', 'table'), table_rows,
            table_schema <=> DATABASE(), IF(table_type LIKE '%VIEW', NULL, LEFT(table_comment, 500))
        FROM information_schema.tables WHERE {_MY_OWN} ORDER BY 5 DESC, 1, 2""",
    search=f"""
        SELECT table_schema, table_name, column_name FROM information_schema.columns
        WHERE {_MY_OWN} AND INSTR(LOWER(column_name), ?)""",
    columns="""
        SELECT column_name AS name, column_type AS type, is_nullable = 'YES' AS nullable,
            column_default AS `default`, extra AS extra, column_comment AS comment
        FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position""",
    keys="""
        SELECT constraint_name AS name, CONCAT(
            IF(constraint_name = 'PRIMARY', 'PRIMARY KEY', IF(referenced_table_name IS NULL, 'UNIQUE', 'FOREIGN KEY')),
            ' (', GROUP_CONCAT(column_name ORDER BY ordinal_position SEPARATOR ', '), ')',
            COALESCE(CONCAT(' REFERENCES ', referenced_table_name, '(',
                GROUP_CONCAT(referenced_column_name ORDER BY ordinal_position SEPARATOR ', '), ')'), '')
        ) AS definition
        FROM information_schema.key_column_usage WHERE table_schema = ? AND table_name = ?
        GROUP BY constraint_name, referenced_table_name ORDER BY constraint_name <> 'PRIMARY', 1""",
    indexes="""
        SELECT index_name AS name, MAX(non_unique) = 0 AS `unique`, CONCAT(LOWER(index_type), ' (',
            GROUP_CONCAT(COALESCE(column_name, 'expression') ORDER BY seq_in_index SEPARATOR ', '), ')') AS definition
        FROM information_schema.statistics WHERE table_schema = ? AND table_name = ?
        GROUP BY index_name, index_type ORDER BY 1""",
)

_LITE_OWN = r"m.name NOT LIKE 'sqlite\_%' ESCAPE '\'"

SQLITE = SchemaQueries(
    tables=f"""
        SELECT 'main', m.name, m.type, NULL, 1, NULL FROM sqlite_master m
        WHERE m.type IN ('table', 'view') AND {_LITE_OWN} ORDER BY 2""",
    # A broken view, or a virtual table whose module is missing, would fail the whole search.
    search=f"""
        SELECT 'main', m.name, c.name FROM sqlite_master m, pragma_table_info(m.name) c
        WHERE m.type = 'table' AND m.rootpage > 0 AND {_LITE_OWN} AND instr(lower(c.name), ?)""",
    columns="""
        SELECT name, type, NOT "notnull" AND NOT pk AS nullable, dflt_value AS "default"
        FROM pragma_table_xinfo(?2, ?1) WHERE hidden <> 1""",
    keys="""
        SELECT 'PRIMARY KEY (' || group_concat(name, ', ') || ')' AS definition
        FROM (SELECT name FROM pragma_table_info(?2, ?1) WHERE pk ORDER BY pk) GROUP BY 'all'
        UNION ALL
        SELECT 'FOREIGN KEY (' || group_concat("from", ', ') || ') REFERENCES ' || "table"
            || coalesce('(' || group_concat("to", ', ') || ')', '')
        FROM pragma_foreign_key_list(?2, ?1) GROUP BY id""",
    indexes="""
        SELECT l.name, l."unique", coalesce((SELECT sql FROM sqlite_master WHERE name = l.name),
            (SELECT '(' || group_concat(name, ', ') || ')' FROM pragma_index_info(l.name))) AS definition
        FROM pragma_index_list(?2, ?1) l ORDER BY 1""",
)
