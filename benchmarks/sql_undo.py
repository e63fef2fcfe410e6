"""What capturing rows for an undo adds to an UPDATE, in time and in the daemon's memory."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.timing import Table, interleave, judge
from tests.sql.conftest import Sqlite
from tests.support.agent import Agent
from tests.support.bridge import Bridge
from tests.support.mysql import Mysql
from tests.support.postgres import Database, Postgres

MANY = 10_000
MOST_ADDED_MILLISECONDS = 20
MOST_TIMES = 3
MOST_MEGABYTES = 50
ORDERS = """CREATE TABLE orders (id integer PRIMARY KEY, email varchar(80), status varchar(20), total decimal(10, 2),
    version integer, created_at timestamp)"""


def measure() -> list[Table]:
    with (
        Postgres() as postgres,
        Mysql() as mysql,
        tempfile.TemporaryDirectory() as folder,
        Bridge(Path(folder)) as bridge,
    ):
        databases = {"PostgreSQL": postgres, "MySQL": mysql, "SQLite": Sqlite(Path(folder) / "shop.db")}
        for name, database in databases.items():
            _fill(database)
            bridge.run("add", name.lower(), database.url(), "--mode", "full")
            bridge.run("add", f"{name.lower()}-plain", database.url(), "--mode", "full", "--no-undo")
        agent = bridge.agent()
        for name in databases:
            _update(agent, f"{name.lower()}-plain", MANY)
        before = bridge.daemon.memory_info().rss
        rows, is_met = [], True
        for name in databases:
            for count, rounds in ((1, 60), (MANY, 12)):
                connections = (f"{name.lower()}-plain", name.lower())
                contenders = {each: partial(_update, agent, each, count) for each in connections}
                plain, captured = (
                    each.median for each in interleave(contenders, rounds=rounds, warm_up=2).values()
                )
                is_met &= (
                    captured - plain < MOST_ADDED_MILLISECONDS
                    if count == 1
                    else captured <= MOST_TIMES * plain
                )
                rows.append(
                    [f"{name}, {count:,}", f"{plain:.1f}", f"{captured:.1f}", f"{captured / plain:.2f}"]
                )
        added = (bridge.daemon.memory_info().rss - before) / 1e6
    target = (
        f"under {MOST_ADDED_MILLISECONDS} ms more for one row, at most {MOST_TIMES} times for {MANY:,}, "
        f"and under {MOST_MEGABYTES} MB more memory (it took {added:.0f})"
    )
    header = ["Rows that an UPDATE changes", "Median ms, `undo = false`", "With capture", "Ratio"]
    return [Table(header, rows, judge(target, is_met and added < MOST_MEGABYTES))]


def _fill(database: Database | Sqlite) -> None:
    database.sql(ORDERS)
    rows = (
        f"({n}, 'customer{n}@example.com', 'paid', {n}.37, 0, '2026-01-01 10:00')" for n in range(5 * MANY)
    )
    database.sql(f"INSERT INTO orders VALUES {', '.join(rows)}")


def _update(agent: Agent, connection: str, count: int) -> None:
    sql = f"UPDATE orders SET version = version + 1 WHERE id < {count}"
    reply = agent.call("db_query", connection=connection, sql=sql)
    assert (reply["rows_affected"], reply["undo"]) == (count, not connection.endswith("-plain")), reply
