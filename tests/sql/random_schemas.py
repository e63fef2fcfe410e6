"""Random schemas, rows and writes for each engine, with keys, cascades and awkward values."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass, field

# Each type, with literals for it.
TYPES = {
    "postgres": {
        "numeric": ["1.10", "'NaN'", "12345678901234567890.000000001"],
        "float8": ["0.1", "'-0'", "'Infinity'", "5e-324", "0.30000000000000004"],
        "real": ["0.1", "16777216", "3.4028235e38"],
        "text": ["''", "'NULL'", "'it''s \"a\" \\ {é,😀}'", "E'a\\n\\tb '"],
        "char(4)": ["'a'", "''"],
        "bytea": ["''", "'\\x00ff5c22'"],
        "timestamptz": ["'2024-10-27 02:30:00.000001+02'", "'infinity'", "'0044-03-15 BC'"],
        "timetz": ["'24:00+05:45'", "'01:02:03.4-03'"],
        "interval": ["'1 mon -2 days 3.5 sec'", "'36 hours'"],
        "json": ['\'{"a":  1, "a": 1.0}\'', "'null'"],
        "jsonb": ["'{\"a\": [1.50, null]}'", "'\"x\"'"],
        "int[]": ["'{}'", "'[0:1]={1,NULL}'", "'{{1,2},{3,4}}'"],
        "text[]": ["ARRAY['a,b', NULL, 'NULL', '\\\"']", "'{\"\"}'"],
        "bit(3)": ["B'001'", "B'110'"],
        "point": ["'(0.1,2)'", "'(1e100,-0)'"],
        "boolean": ["true", "false"],
        "money": ["1.05", "'-3'"],
        "inet": ["'10.0.0.1'", "'::1/64'"],
        "tstzrange": ["'empty'", "'[2020-01-01,)'"],
    },
    "mysql": {
        "decimal(30,9)": ["1.10", "12345678901234567890.000000001"],
        "double": ["0.1", "5e-324", "0.30000000000000004", "-1.7976931348623157e308", "-0e0"],
        "float": ["0.1", "16777216", "1.2345678", "3.4028234e38"],
        "bigint unsigned": ["0", "18446744073709551615"],
        "text CHARACTER SET utf8mb4": ["''", "'NULL'", "'it''s \\\\ é😀\\0'", "'a '", "'A'"],
        "varchar(9) CHARACTER SET latin1": ["_latin1 x'e981'", "'12'"],
        "varchar(9) CHARACTER SET utf16": ["'é😀'", "'12'"],
        "blob": ["''", "x'00ff5c27'", "'12'"],
        "binary(3)": ["x'01'", "'abc'"],
        "timestamp(6) NULL": ["'2024-10-27 02:30:00.000001'", "'1971-01-01'"],
        "timestamp(3) NULL ON UPDATE CURRENT_TIMESTAMP(3)": ["'2020-02-02 02:02:02.5'"],
        "datetime(3)": ["'1000-01-01'", "'2024-03-31 02:30:00.123'"],
        "time(2)": ["'-838:59:59'", "'00:00:00.01'"],
        "year": ["0", "2155"],
        "json": ['\'{"b": [1.5, null], "a": "é"}\'', "'null'", "'7'"],
        "bit(10)": ["b'1'", "b'1100110001'"],
        "enum('2','1','x')": ["'1'", "'2'"],
        "set('a','b')": ["''", "'a,b'"],
        "geometry": ["POINT(0.1, 2)", "ST_GeomFromText('LINESTRING(0 0,1 1)')"],
    },
    "sqlite": dict.fromkeys(
        ["", "text", "integer", "real", "numeric", "blob", "text COLLATE NOCASE"],
        (
            *("1", "1.0", "'1'", "x'31'", "0.1 + 0.2", "9e999", "-0.0", "5e-324", "9223372036854775807"),
            *("''", "x''", "'it''s é😀'", "'A'", "'a'", "CAST(x'ff0061' AS TEXT)", "'a' || char(0) || 'b'"),
        ),
    ),
}
COUNTERS = {
    "postgres": "int GENERATED ALWAYS AS IDENTITY",
    "mysql": "int NOT NULL AUTO_INCREMENT",
    "sqlite": "INTEGER",
}
ROWS = 8


@dataclass
class Table:
    name: str
    # "counter", "int", "text", or "pair" for a key that includes its foreign key.
    key: str
    parent: "Table | None"
    columns: dict = field(default_factory=dict)
    next_id: int = 1

    def id(self, number):
        return f"'k{number}'" if self.key == "text" else str(number)


class Schema:
    """Three or four tables named PREFIX0, PREFIX1 and so on. Each refers to an earlier one, or to itself."""

    def __init__(self, engine, random, prefix):
        self.engine, self.random, self.tables, self.statements = engine, random, [], []
        for number in range(random.randint(3, 4)):
            parents = [each for each in self.tables if each.key != "pair"]
            key = random.choice(["counter", "int", "text", *["pair"] * bool(parents)])
            table = Table(f"{prefix}{number}", key, random.choice(parents) if parents else None)
            if key in ("int", "text") and random.random() < 0.3:
                table.parent = table
            table.columns = {
                f"v{at}": kind for at, kind in enumerate(random.sample(sorted(TYPES[engine]), 5))
            }
            self.tables.append(table)
            self.statements += [self._create(table), self._insert(table, ROWS)]

    def _create(self, table):
        random, engine = self.random, self.engine
        kinds = {"counter": COUNTERS[engine], "text": "varchar(20) NOT NULL"}
        parts = [f"id {kinds.get(table.key, 'int NOT NULL')}", "n int", "place int UNIQUE"]
        parts += [f"{name} {kind}" for name, kind in table.columns.items()]
        parts.append(
            f"twice int GENERATED ALWAYS AS (n * 2) {'STORED' if engine == 'postgres' else 'VIRTUAL'}"
        )
        constraints = [f"PRIMARY KEY ({'up, id' if table.key == 'pair' else 'id'})"]
        if parent := table.parent:
            parts.append(f"up {'varchar(20)' if parent.key == 'text' else 'int'}")
            actions = ["CASCADE", "CASCADE", "SET NULL", *["SET DEFAULT"] * (engine != "mysql")]
            on_delete, on_update = (
                "CASCADE" if table.key == "pair" else random.choice(actions) for _ in "du"
            )
            constraints.append(
                f"FOREIGN KEY (up) REFERENCES {parent.name} (id) ON DELETE {on_delete}"
                + f" ON UPDATE {on_update}" * (parent is not table)
            )
        suffix = (
            " WITHOUT ROWID" if engine == "sqlite" and table.key == "text" and random.random() < 0.5 else ""
        )
        return f"CREATE TABLE {table.name} ({', '.join(parts + constraints)}){suffix}"

    def _value(self, kind):
        return self.random.choice(["NULL", *TYPES[self.engine][kind]])

    def _insert(self, table, count):
        rows = []
        for number in range(table.next_id, table.next_id + count):
            row = {"n": str(number % 3), "place": str(number if number <= ROWS else 100 * number)}
            row |= {name: self._value(kind) for name, kind in table.columns.items()}
            if table.key != "counter":
                row["id"] = table.id(number)
            if table.parent is table:
                row["up"] = table.id(self.random.randrange(table.next_id, number)) if rows else "NULL"
            elif table.parent:
                lowest = f"(SELECT min(id) FROM {table.parent.name})"
                row["up"] = table.parent.id(self.random.randint(1, ROWS)) if number <= ROWS else lowest
            rows.append(f"({', '.join(row.values())})")
        table.next_id += count
        return f"INSERT INTO {table.name} ({', '.join(row)}) VALUES {', '.join(rows)}"

    def write(self):
        """A statement that succeeds on the rows as they were first inserted."""
        random, table = self.random, self.random.choice(self.tables)
        where = random.choice(["n = 1", "place > 5", "place = 2", "n IN (SELECT 0 UNION SELECT 2)"])
        kind = random.choice(["insert", "delete", "delete", "update", "update", "key", "unique"])
        if kind == "insert":
            return self._insert(table, random.randint(1, 3))
        if kind == "delete":
            return f"DELETE FROM {table.name} WHERE {where}"
        if kind == "key" and table.key != "counter" and table.parent is not table:
            joined = "CONCAT(id, 'x')" if self.engine == "mysql" else "id || 'x'"
            return (
                f"UPDATE {table.name} SET id = {joined if table.key == 'text' else 'id + 1000'} WHERE {where}"
            )
        if kind == "unique":
            return f"UPDATE {table.name} SET place = -place - 10 WHERE {where}"
        chosen = random.sample(sorted(table.columns.items()), 3)
        settings = ", ".join(f"{name} = {self._value(kind)}" for name, kind in chosen)
        return f"UPDATE {table.name} SET {settings}, n = n + 3 WHERE {where}"


def dump(engine, database, tables):
    """Every value exactly, by other means than Bridgelog's own."""
    return {table: sorted(map(repr, _rows(engine, database, table))) for table in tables}


def _rows(engine, database, table):
    if engine == "postgres":
        return database.sql(f"SELECT record_send(t) FROM {table} t")
    if engine == "mysql":
        return database.sql(f"SELECT * FROM {table}") + database.sql(f"CHECKSUM TABLE {table}")
    with closing(sqlite3.connect(database.path)) as connection:
        [[definition]] = connection.execute("SELECT sql FROM sqlite_master WHERE name = ?", [table])
        connection.text_factory = bytearray
        return connection.execute(
            f"SELECT *{', rowid' * ('WITHOUT' not in definition)} FROM {table}"
        ).fetchall()
