"""Timeouts, waits for locks and logins, and the size of a script."""

import os
import sqlite3
from contextlib import closing, contextmanager

import pytest

from bridgelog.connectors.sql.classifier.statements import MAX_CHARACTERS
from bridgelog.connectors.sql.pool import MOST_LOGINS
from tests.sql.conftest import SERVERS, only, save
from tests.sql.test_transactions import SLEEP, total
from tests.support.waiting import eventually

COUNT = "WITH RECURSIVE s(k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM s LIMIT {}) SELECT count(*), sum(n) FROM s, t"


@contextmanager
def holding(database, sql):
    """Another client's open transaction."""
    opened = database.connect() if hasattr(database, "connect") else sqlite3.connect(database.path)
    with closing(opened) as connection:
        cursor = connection.cursor()
        cursor.execute("BEGIN")
        cursor.execute(sql)
        yield connection


@contextmanager
def frozen(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()


@pytest.mark.parametrize(
    ("engine", "sql"),
    [
        ("postgres", "SELECT pg_sleep(600) FROM t"),
        ("postgres", "SET statement_timeout = 0; LOCK TABLE t; SELECT pg_sleep(600)"),
        ("postgres", "LOCK TABLE t; SELECT pg_sleep(1); SELECT 1"),
        ("mysql", "SELECT SLEEP(600) FROM t"),
        ("mysql", "DELETE FROM t; SELECT SLEEP(600)"),
    ],
)
def test_the_server_frees_a_call_s_locks_without_the_daemon(site, agent, engine, database, sql):
    call = agent.begin("db_query", connection=engine, sql=sql, timeout=2)
    eventually(lambda: database.running("sleep(") or database.running("SLEEP("))
    # Harder than a kill, after which the server at least sees the link close.
    with frozen(site.daemon):
        database.sql("ALTER TABLE t ADD more int")
    assert agent.reply(call)["status"] in ("timeout", "unknown")
    assert total(database) == 60


@only("postgres")
def test_a_killed_daemon_s_transaction_ends_long_before_its_timeout(bridge, database):
    database.add_to(bridge, "db")
    bridge.agent().begin("db_query", connection="db", sql="LOCK TABLE t; SELECT pg_sleep(600)")
    eventually(lambda: database.running("pg_sleep(600)"))
    bridge.kill_daemon()
    eventually(lambda: not database.running("pg_sleep(600)"))


@only("mysql")
def test_a_killed_daemon_s_mysql_write_may_still_run_and_does_not_commit(bridge, database):
    database.add_to(bridge, "db")
    call = bridge.agent().call("db_query", connection="db", sql="UPDATE t SET n = SLEEP(0.7)", wait=0.1)
    eventually(lambda: database.running("SLEEP(0.7)"))
    bridge.kill_daemon()
    reply = bridge.agent().call("operation_get", operation_id=call["id"])
    assert (reply["status"], "may still run" in reply["reason"]) == ("unknown", True)
    eventually(lambda: not database.running("SLEEP(0.7)"))
    assert total(database) == 60


@only(*SERVERS)
@pytest.mark.parametrize("first", ["SELECT 1", "DELETE FROM t"])
def test_each_statement_gets_what_is_left_of_the_timeout(query, engine, database, first):
    left = "SELECT setting::int FROM pg_settings WHERE name = 'statement_timeout'"
    if engine == "mysql":
        [(name, _)] = database.sql(
            "SHOW VARIABLES WHERE Variable_name RLIKE '^max_(execution|statement)_time$'"
        )
        left = f"SELECT @@{name} * {1 if name == 'max_execution_time' else 1000}"
    sleep = SLEEP[engine].replace("40", "0.5")
    results = query(f"{first}; {left}; {sleep}; {left}", timeout=30)["results"]
    before, after = (float(results[at]["rows"][0][0]) for at in (1, 3))
    assert 0 < after <= before - 400 < 30_000
    assert 30_000 < float(query(left)["rows"][0][0]) <= 60_250


@only("postgres")
def test_a_lower_timeout_of_the_call_or_the_database_stands(site, query, database):
    slow = "SELECT pg_sleep(0.3)"
    for sql in (slow, f"DELETE FROM t; {slow}"):
        assert "statement timeout" in query(f"SET statement_timeout = 100; {sql}", expect="error")["reason"]
    query(f"BEGIN; SET LOCAL statement_timeout = 200; DELETE FROM t; COMMIT; {slow}")
    save(site, "postgres-strict", database.url(query="?options=-cstatement_timeout%3D7s"))
    assert query("SHOW statement_timeout", on="-strict")["rows"] == [["7s"]]


@only("postgres")
def test_a_write_can_still_choose_its_isolation_level(query, database):
    for start in ("SET TRANSACTION", "BEGIN"):
        sql = f"{start} ISOLATION LEVEL SERIALIZABLE; DELETE FROM t; SHOW transaction_isolation; COMMIT"
        assert query(sql)["results"][2]["rows"] == [["serializable"]]


@pytest.mark.parametrize(
    ("engine", "held", "sql", "named"),
    [
        ("postgres", "SELECT n FROM t WHERE n <> 4242", "ALTER TABLE t ADD m int", "WHERE n <> ?"),
        ("mysql", "SELECT n FROM t WHERE n <> 4242", "ALTER TABLE t ADD m int", "(tester, Sleep"),
        ("mysql", "UPDATE t SET n = 4242", "DELETE FROM t", "(tester, Sleep"),
        ("sqlite", "UPDATE t SET n = 4242", "DELETE FROM t", "blocked by"),
    ],
)
def test_a_write_gives_up_on_a_lock_and_names_its_holder(query, engine, database, held, sql, named):
    with holding(database, held) as holder:
        reply = query(sql, expect="error")
        if engine != "sqlite":
            number = holder.thread_id() if engine == "mysql" else holder.info.backend_pid
            assert f"session {number} (" in reply["reason"]
        elif os.path.exists("/proc/locks"):
            assert f"process {os.getpid()} (" in reply["reason"]
    assert named in reply["reason"]
    assert "<> 4242" not in reply["reason"]
    assert (reply["committed"], total(database)) == (False, 60)


@only("postgres")
def test_a_call_s_own_lock_timeout_and_concurrently_wait_on(query, agent, database):
    database.sql("CREATE TABLE IF NOT EXISTS other (n int)")
    with holding(database, "UPDATE t SET n = 1; LOCK TABLE other"):
        patient = ["SET lock_timeout = '50s'; DELETE FROM other", "CREATE INDEX CONCURRENTLY ON t (n)"]
        calls = [query(sql, wait=0.2, expect="running")["id"] for sql in patient]
        query("DELETE FROM other", expect="error")
    assert [agent.call("operation_get", operation_id=call, wait=30)["status"] for call in calls] == ["ok"] * 2


@only("sqlite")
@pytest.mark.parametrize("large", [False, True])
def test_a_slow_read_lets_the_application_write(site, query, agent, tmp_path, large):
    with closing(sqlite3.connect(path := tmp_path / "a.db", isolation_level=None, timeout=30)) as application:
        application.executescript("CREATE TABLE t (n); INSERT INTO t VALUES (1)")
        if large:
            os.truncate(path, 300 * 2**20)
        save(site, f"sqlite-{large}", f"sqlite://{path}")
        results = query(f"SELECT * FROM t; {COUNT.format(3_000_000)}", on=f"-{large}")["results"]
        assert [each["rows"] for each in results] == [[[1]], [[3_000_000, 3_000_000]]]
        call = query(COUNT.format(-1), on=f"-{large}", wait=0.2, expect="running")["id"]
        application.execute("UPDATE t SET n = 2")
    assert agent.call("operation_cancel", operation_id=call)["status"] == "cancelled"


@only("sqlite")
def test_a_slow_read_of_a_large_file_fails_if_the_file_changes(site, query, agent, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "a.db", isolation_level=None, timeout=30)) as application:
        application.executescript("CREATE TABLE t (n); INSERT INTO t VALUES (1)")
        os.truncate(path, 300 * 2**20)
        save(site, "sqlite-changing", f"sqlite://{path}")
        reply = query(COUNT.format(10_000_000), on="-changing", wait=0.2, expect="running")
        application.execute("UPDATE t SET n = 2")
    reply = agent.call("operation_get", operation_id=reply["id"], wait=50)
    assert (reply["status"], reply.get("rows")) == ("error", None)
    assert "Another program wrote to the file" in reply["reason"]


@only("postgres")
def test_reset_all_keeps_the_limit_on_lock_waits(query, database):
    reply = query("SET lock_timeout = 0; RESET ALL; DELETE FROM t; SHOW lock_timeout")
    assert reply["results"][-1]["rows"] == [["3s"]]


@only("postgres")
def test_a_call_that_waits_for_a_login_says_so(site, agent, database):
    calls = [
        agent.begin("db_query", connection="postgres", sql=SLEEP["postgres"]) for _ in range(MOST_LOGINS + 1)
    ]
    try:
        eventually(lambda: len(database.running(SLEEP["postgres"])) >= MOST_LOGINS)
        reply = site.agent().call("db_query", connection="postgres", sql="SELECT 1", timeout=0.3)
    finally:
        for call in calls:
            agent.abandon(call)
    assert "login" in reply["reason"]
    assert "Narrow" not in reply["reason"]
    eventually(lambda: not database.running(SLEEP["postgres"]))


@only(*SERVERS)
def test_a_write_at_a_forced_stop_has_one_account(bridge, engine, database):
    database.add_to(bridge, "db")
    agent = bridge.agent()
    sleep = "pg_sleep(3)" if engine == "postgres" else "(SELECT SLEEP(3)) s"
    call = agent.begin("db_query", connection="db", sql=f"INSERT INTO t SELECT 4, 1 FROM {sleep}")
    eventually(lambda: database.running("INSERT INTO t SELECT"))
    bridge.run("stop", "--force")
    reply = agent.reply(call)
    assert (reply["committed"] is False) == ("may have finished" not in reply["reason"]), reply
    eventually(lambda: not database.running("INSERT INTO t SELECT"))
    assert total(database) == 60


def test_30_000_inserts_run(agent, engine, database):
    sql = "".join(f"INSERT INTO t (id, n) VALUES ({n}, 1000);\n" for n in range(10_000, 40_000))
    reply = agent.call("db_query", connection=engine, sql=sql)
    while reply["status"] == "running":
        reply = agent.call("operation_get", operation_id=reply["id"], wait=30)
    assert (reply["total_rows_affected"], reply["committed"]) == (30_000, True)


@only("sqlite")
def test_a_longer_script_is_told_the_limit(query):
    reason = query("SELECT 1;" * (MAX_CHARACTERS // 9 + 1), expect="rejected")["reason"]
    assert f"{MAX_CHARACTERS:,}" in reason
