"""A warm read of 200 rows through the relay beside DBHub and bare psycopg, and the memory that a million rows take."""

import itertools
import tempfile
import time
from pathlib import Path

import psycopg

from benchmarks import peers
from benchmarks.delay import delayed
from benchmarks.timing import Table, compare, interleave, judge
from tests.support.agent import DEADLINE, Agent
from tests.support.bridge import Bridge
from tests.support.postgres import Postgres

OURS = "`db_query` through the relay"
FLOOR = "psycopg on an open connection"
PEER = f"{peers.label('@bytebase/dbhub')}, `readonly`"
ROWS = 200
ORDERS = """CREATE TABLE orders AS SELECT n AS id, 'customer' || n || '@example.com' AS email,
    (ARRAY['paid', 'shipped', 'refunded'])[1 + n % 3] AS status, (n * 1.37)::numeric(10, 2) AS total,
    timestamptz '2026-01-01' + n * interval '1 minute' AS created_at FROM generate_series(1, 5000) n;
    ALTER TABLE orders ADD PRIMARY KEY (id); ANALYZE orders"""
# Agents seldom send the same text twice.
QUERY = f"SELECT id, email, status, total, created_at FROM orders WHERE id > {{}} ORDER BY id LIMIT {ROWS}"
FAR_MILLISECONDS = 20
MOST_TIMES_ON_LOOPBACK = 1.2
MOST_TIMES_FAR = 0.4
MOST_MEGABYTES = 50


def measure() -> list[Table]:
    with Postgres() as server, tempfile.TemporaryDirectory() as folder, Bridge(Path(folder)) as bridge:
        server.sql(ORDERS)
        with delayed(server.port) as link:
            # No contender uses TLS.
            for name, port in (("near", server.port), ("far", link.port)):
                bridge.run("add", name, server.url(query="?sslmode=disable", port=port))
            agent = bridge.agent()
            near = _speed(
                server, server.port, agent, "near", "on loopback", MOST_TIMES_ON_LOOPBACK, rounds=300
            )
            link.round_trip_seconds = FAR_MILLISECONDS / 1000
            far = _speed(
                server, link.port, agent, "far", f"{FAR_MILLISECONDS} ms away", MOST_TIMES_FAR, rounds=30
            )
        return [near, far, _memory(server, bridge, agent)]


def _speed(
    server: Postgres, port: int, agent: Agent, connection: str, where: str, most_times: float, *, rounds: int
) -> Table:
    texts = map(QUERY.format, itertools.count())
    url = server.url(query="?sslmode=disable", port=port)
    with psycopg.connect(url, autocommit=True) as direct, peers.dbhub(server, port) as dbhub:

        def ours() -> None:
            # Not `Agent.call`, whose checks parse the reply a second time.
            reply = agent.begin("db_query", connection=connection, sql=next(texts)).result(DEADLINE)
            assert reply["result"]["structuredContent"]["row_count"] == ROWS, reply

        def peer() -> None:
            assert (reply := dbhub(next(texts))).count("@example.com") == ROWS, reply

        contenders = {OURS: ours, PEER: peer, FLOOR: lambda: direct.execute(next(texts).encode()).fetchall()}
        # What one contender does after its reply must not run into the next one's time.
        timings = interleave(contenders, rounds=rounds, warm_up=rounds // 3, tidy=lambda: time.sleep(0.002))
    is_met = timings[OURS].median <= most_times * timings[PEER].median
    verdict = judge(f"at most {most_times} times DBHub", is_met)
    return compare(f"{ROWS} rows, warm, {where}", timings, baseline=PEER, verdict=verdict)


def _memory(server: Postgres, bridge: Bridge, agent: Agent) -> Table:
    server.sql("CREATE TABLE big AS SELECT n, md5(n::text) FROM generate_series(1, 1000000) n")
    before, start = bridge.daemon.memory_info().rss, time.perf_counter()
    assert agent.call("db_query", connection="near", sql="SELECT * FROM big", max_rows=10**6)["truncated"]
    milliseconds = (time.perf_counter() - start) * 1000
    added = (bridge.daemon.memory_info().rss - before) / 1e6
    return Table(
        ["`SELECT *` of a million rows", "ms", "MB added to the daemon"],
        [[OURS, f"{milliseconds:.0f}", f"{added:.1f}"]],
        judge(f"under {MOST_MEGABYTES} MB", added < MOST_MEGABYTES),
    )
