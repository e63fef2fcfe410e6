"""How long a card takes for writes to a table of a million rows."""

import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.timing import Table, judge
from tests.support.bridge import Bridge
from tests.support.mysql import Mysql
from tests.support.postgres import Postgres
from tests.support.waiting import eventually

MOST_SECONDS = 3
SETUP = (
    "CREATE TABLE thousand (n int)",
    "INSERT INTO thousand VALUES " + ", ".join(f"({n})" for n in range(1000)),
    "CREATE TABLE orders (id int PRIMARY KEY, batch int, status varchar(20))",
    "INSERT INTO orders SELECT a.n * 1000 + b.n, b.n, 'paid' FROM thousand a, thousand b ORDER BY 1",
)
WRITES = {
    "One row, by its key": "UPDATE orders SET status = 'held' WHERE id = 500000",
    "1,000 rows, with no index": "UPDATE orders SET status = 'held' WHERE batch = 7",
    "Every row": "DELETE FROM orders",
    "A join of a billion rows": "DELETE FROM orders WHERE (SELECT sum(n * batch + id) FROM thousand) > 0",
    "`DROP TABLE`": "DROP TABLE orders",
}


def measure() -> list[Table]:
    with (
        Postgres() as postgres,
        Mysql() as mysql,
        tempfile.TemporaryDirectory() as folder,
        Bridge(Path(folder)) as bridge,
    ):
        file = Path(folder) / "orders.db"
        with closing(sqlite3.connect(file, isolation_level=None)) as sqlite:
            for sql in SETUP:
                for run in (postgres.sql, mysql.sql, sqlite.execute):
                    run(sql)
        targets = {"PostgreSQL": postgres.url(), "MySQL": mysql.url(), "SQLite": f"sqlite://{file}"}
        for name, target in targets.items():
            bridge.run("add", name.lower(), target, "--mode", "ask")
        agent = bridge.agent()

        def card(connection: str, sql: str) -> tuple[float, bool]:
            start = time.perf_counter()
            call = agent.call("db_query", connection=connection, sql=sql, wait=0)["id"]
            route = f"/api/approvals/{call}"
            eventually(lambda: bridge.http.get(route).is_success)
            seconds, is_exact = time.perf_counter() - start, bridge.http.get(route).json()["effect"]["exact"]
            agent.call("operation_cancel", operation_id=call)
            return seconds, is_exact

        cards = {label: [card(name.lower(), sql) for name in targets] for label, sql in WRITES.items()}
    rows = [
        [label, *(f"{seconds:.2f}{'' if is_exact else ', partial'}" for seconds, is_exact in each)]
        for label, each in cards.items()
    ]
    slowest = max(seconds for each in cards.values() for seconds, _ in each)
    verdict = judge(f"ready or partial within {MOST_SECONDS} s", slowest <= MOST_SECONDS)
    return [Table(["Seconds to a card, on a million rows", *targets], rows, verdict)]
