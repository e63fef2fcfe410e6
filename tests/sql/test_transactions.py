import sqlite3
from contextlib import ExitStack, closing, suppress

import psutil
import pytest

from bridgelog.connectors.sql.pool import MOST_LOGINS
from tests.sql.conftest import SERVERS, only
from tests.support.waiting import eventually

SLEEP = {
    "postgres": "SELECT pg_sleep(40)",
    "mysql": "SELECT SLEEP(40)",
    "sqlite": "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s) SELECT count(*) FROM s",
}


def total(database):
    return database.sql("SELECT sum(n) FROM t")[0][0]


def test_statements_commit_together_or_not_at_all(query, database):
    reply = query("UPDATE t SET n = 0; INSERT INTO t VALUES (1, 1)", expect="error")
    assert (reply["committed"], total(database)) == (False, 60)
    assert reply["reason"].startswith("Statement 2 failed")
    reply = query("UPDATE t SET n = 0; INSERT INTO t VALUES (4, 1)")
    assert ([each["rows_affected"] for each in reply["results"]], reply["committed"]) == ([3, 1], True)
    assert total(database) == 1


def test_a_call_may_end_its_own_transactions(query, database):
    reply = query("BEGIN; DELETE FROM t; SELECT count(*) FROM t; ROLLBACK")
    assert (reply["results"][2]["rows"], reply["committed"], total(database)) == ([[0]], False, 60)
    reply = query("BEGIN; UPDATE t SET n = 1; COMMIT; DELETE FROM t; SELECT nope FROM t", expect="error")
    assert (reply["committed"], total(database)) == ([1, 2, 3], 3)
    assert query("BEGIN; SELECT 1; COMMIT")["results"][1]["rows"] == [[1]]


def test_a_long_script_fits_the_reply(query, database):
    reply = query(";".join(f"INSERT INTO t VALUES ({n}, 1)" for n in range(10, 410)))
    assert (reply["statements"], reply["total_rows_affected"], reply["committed"]) == (400, 400, True)


@only("postgres")
@pytest.mark.parametrize(
    "sql",
    ["BEGIN", "COMMIT", "ROLLBACK", "SET search_path = x", "BEGIN; DELETE FROM t", "ROLLBACK; SELECT 1"],
)
def test_what_needs_another_call_is_rejected(query, sql):
    assert "together" in query(sql, expect="rejected")["reason"]


@only("mysql")
def test_implicit_commits_and_myisam_are_reported(query, database):
    reply = query("UPDATE t SET n = 1; ALTER TABLE t ADD id int; DELETE FROM t", expect="error")
    assert (reply["committed"], total(database)) == ([1], 3)
    query("BEGIN; TRUNCATE t; ROLLBACK", expect="rejected")
    query("ALTER TABLE t ENGINE = MyISAM")
    assert query("UPDATE t SET n = 2; SELECT nope", expect="error")["committed"] == "unknown"


@only("postgres", "sqlite")
def test_a_statement_that_allows_no_transaction_runs_outside_one(query, database):
    assert query("DELETE FROM t; VACUUM")["committed"] is True


@only("postgres")
def test_a_failed_commit_is_not_called_committed(query, database):
    database.sql("ALTER TABLE t ADD UNIQUE (n) DEFERRABLE INITIALLY DEFERRED")
    reply = query("UPDATE t SET n = 1", expect="error")
    assert (reply["committed"], total(database)) == (False, 60)


@only("postgres")
def test_a_failed_concurrent_index_is_not_called_undone(query, database):
    reply = query("UPDATE t SET n = 1; CREATE UNIQUE INDEX CONCURRENTLY ON t ((n > 0))", expect="error")
    assert database.sql("SELECT count(*) FROM pg_index WHERE NOT indisvalid") == [(1,)]
    assert reply["committed"] == "unknown"
    assert "invalid index" in reply["reason"]
    assert ("before it stays committed" in reply["reason"], total(database)) == (True, 3)


def test_nothing_outlives_a_call(query, engine):
    left, probe, clean = {
        "postgres": (
            "SET work_mem = 77; SELECT pg_advisory_lock(1)",
            "SELECT count(*) FROM pg_locks WHERE objid = 1",
            0,
        ),
        "mysql": (
            "SELECT GET_LOCK('a', 0), @v := 1; USE mysql",
            "SELECT CONCAT_WS('', @v + 0, IS_USED_LOCK('a'), DATABASE())",
            "shop",
        ),
        "sqlite": ("PRAGMA recursive_triggers = 1", "PRAGMA recursive_triggers", 0),
    }[engine]
    query(f"CREATE TEMPORARY TABLE scratch (n int); {left}")
    assert query(probe)["rows"] == [[clean]]
    query("SELECT * FROM scratch", expect="error")


def test_hidden_writes_are_refused(query, database):
    for sql in (
        "WITH u AS (UPDATE t SET n=0 RETURNING 1) SELECT 1",
        "SELECT * INTO t2 FROM t",
        "COMMIT; DELETE FROM t",
        "/*!40000 DROP TABLE t */",
    ):
        query(sql, on="-ro", expect="rejected")
    assert total(database) == 60


@only("postgres")
def test_ordinary_reads_run_and_the_engine_stops_what_the_parser_cannot_see(query, database):
    assert query("SELECT percentile_disc(0.9) WITHIN GROUP (ORDER BY n) FROM t", on="-ro")["rows"] == [[30]]
    query("EXPLAIN ANALYZE SELECT 1", on="-ro")
    database.sql("CREATE FUNCTION wipe() RETURNS void LANGUAGE plpgsql AS 'BEGIN DELETE FROM t; END'")
    database.sql("CREATE VIEW harmless AS SELECT wipe()::text")
    for sql in ("SELECT * FROM harmless", "BEGIN; SELECT 1; COMMIT; SELECT * FROM harmless"):
        assert "read-only transaction" in query(sql, on="-ro", expect="error")["reason"]
    assert total(database) == 60


@pytest.mark.parametrize(
    ("engine", "setting", "string"),
    [
        ("postgres", "standard_conforming_strings = off", r"'a\'"),
        ("mysql", "sql_mode = NO_BACKSLASH_ESCAPES", r"'a\'b'"),
        ("mysql", "sql_mode = ANSI", r'"a\"b"'),
    ],
)
def test_a_string_that_the_server_would_end_elsewhere_is_not_sent(query, setting, string):
    assert query(f"SELECT {string}")["row_count"] == 1
    assert "was not sent" in query(f"SET {setting}; SELECT {string}", expect="error")["reason"]
    assert query(f"SET {setting}; SELECT 'a''b'")["results"][1]["rows"] == [["a'b"]]


@pytest.mark.parametrize(
    ("engine", "place", "raw"), [("postgres", "$1", "SQL_ASCII"), ("mysql", "?", "binary")]
)
def test_text_that_the_server_would_garble_is_not_sent(query, place, raw):
    assert query(f"SET NAMES '{raw}'; SELECT octet_length('é')")["results"][1]["rows"] == [[2]]
    assert "would garble" in query("SET NAMES 'latin1'; SELECT 'é'", expect="error")["reason"]
    assert "would garble" in query(f"SET NAMES 'latin1'; SELECT {place}", "é", expect="error")["reason"]
    assert query("SET NAMES 'latin1'; SELECT 'e'")["results"][1]["rows"] == [["e"]]
    assert query("SET NAMES 'utf8'; SELECT 'é'")["results"][1]["rows"] == [["é"]]


@only("sqlite")
def test_sqlite_reaches_no_other_file(query, database, tmp_path):
    for sql in (f"ATTACH '{tmp_path}/a' AS a", f"VACUUM INTO '{tmp_path}/b'"):
        assert "other files" in query(sql, expect="error")["reason"]
    assert not list(tmp_path.iterdir())
    assert query("SELECT count(*) FROM json_each('[1, 2]'), pragma_table_info('t')", on="-ro")["rows"] == [
        [4]
    ]


def test_a_timeout_ends_the_query_and_its_transaction(query, engine, database):
    reply = query(f"UPDATE t SET n = 0; {SLEEP[engine]}", timeout=0.5, expect="timeout")
    assert "was stopped" in reply["reason"]
    assert (reply["committed"], total(database)) == (False, 60)
    assert engine == "sqlite" or not database.running(SLEEP[engine])


@only("sqlite")
def test_a_commit_that_waits_for_a_lock_is_over_by_the_reply(query, database):
    with closing(sqlite3.connect(database.path)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM t").fetchall()
        reply = query("DELETE FROM t", timeout=0.5, expect="timeout")
    assert (reply["committed"], total(database)) == (False, 60)


@only("postgres")
def test_a_stop_that_comes_too_late_for_the_commit_says_so(query, agent, database):
    # As when the commit waits for a standby: a cancel ends the wait, and the commit stands.
    waiting = "BEGIN PERFORM pg_sleep(40); EXCEPTION WHEN query_canceled THEN NULL; END"
    sql = f"DO $$ BEGIN UPDATE t SET n = 1; COMMIT; {waiting}; END $$"
    call = query(sql, wait=0, expect="running")["id"]
    eventually(lambda: database.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
    reply = agent.call("operation_cancel", operation_id=call)
    assert (reply["status"], reply["committed"], total(database)) == ("ok", True, 3)


@only(*SERVERS)
def test_a_client_s_cancel_ends_the_query(agent, engine, database):
    pending = agent.begin("db_query", connection=engine, sql=SLEEP[engine])
    eventually(lambda: database.running(SLEEP[engine]))
    agent.abandon(pending)
    eventually(lambda: not database.running(SLEEP[engine]))


@only(*SERVERS)
def test_a_write_whose_link_is_lost_is_not_sent_again(agent, engine, database):
    pending = agent.begin("db_query", connection=engine, sql=f"UPDATE t SET n = 0; {SLEEP[engine]}")
    database.kill(*eventually(lambda: database.running(SLEEP[engine])))
    reply = agent.reply(pending)
    assert (reply["status"], total(database)) == ("unknown", 60)


@only("postgres")
def test_a_link_that_breaks_while_a_long_statement_is_being_sent_is_noticed(agent, query, database):
    [[session]] = query("SELECT pg_backend_pid()")["rows"]
    (backend := psutil.Process(session)).suspend()
    try:
        # More than the sockets between them hold.
        call = query("SELECT length($1)", "x " * 3_000_000, wait=0.5, expect="running")["id"]
        database.kill(session)
    finally:
        backend.resume()
    assert agent.call("operation_get", operation_id=call, wait=20)["rows"] == [[6_000_000]]


def test_the_card_warns_and_counts_without_running(query, engine, database, site, agent):
    call = query("UPDATE t SET n = 0", on="-ask", wait=0, expect="awaiting_approval")["id"]
    eventually(lambda: site.http.get(f"/api/approvals/{call}").is_success)
    card = site.http.get(f"/api/approvals/{call}").json()
    assert "no WHERE" in card["warnings"][0]
    assert card["effect"]["rows"] == 3
    agent.call("operation_cancel", operation_id=call)
    assert total(database) == 60


@only("postgres")
def test_a_frozen_server_is_not_waited_for_and_gets_no_commit(query, database):
    query("SELECT 1")
    server = psutil.Process(database.process.pid)
    with ExitStack() as thaw:
        for process in (server, *server.children()):
            with suppress(psutil.NoSuchProcess):
                process.suspend()
                thaw.callback(process.resume)
        # A cancel that is waited for takes ten seconds to fail, and the call would still be `running`.
        reply = query("DELETE FROM t", timeout=0.2, wait=9, expect="timeout")
    assert "could not be confirmed" in reply["reason"]
    assert reply["committed"] is False
    assert query("SELECT count(*) FROM t")["rows"] == [[3]]


@only("postgres")
def test_a_frozen_backend_of_a_live_server_is_not_waited_for(query, database):
    [[session]] = query("SELECT pg_backend_pid()")["rows"]
    (backend := psutil.Process(session)).suspend()
    try:
        # The server takes each cancel, to no effect. Sending them until the call gives up takes over 12 s.
        reply = query("DELETE FROM t", timeout=0.2, wait=12, expect="timeout")
        assert query("SELECT count(*) FROM t")["rows"] == [[3]]
    finally:
        backend.resume()
    assert "could not be confirmed" in reply["reason"]
    assert reply["committed"] is False
    eventually(lambda: not backend.is_running())
    assert total(database) == 60


@only("mysql")
def test_cancels_at_a_frozen_server_do_not_queue_for_the_shared_threads(agent, database, site):
    def links():
        return {each.laddr for each in site.daemon.net_connections() if database.port in each.raddr}

    calls = [agent.begin("db_query", connection="mysql", sql=SLEEP["mysql"]) for _ in range(MOST_LOGINS)]
    eventually(lambda: len(database.running(SLEEP["mysql"])) == MOST_LOGINS)
    logins = links()
    (server := psutil.Process(database.process.pid)).suspend()
    try:
        for call in calls:
            agent.abandon(call)
        eventually(lambda: len(links() - logins) >= MOST_LOGINS)
    finally:
        server.resume()
    eventually(lambda: not database.running(SLEEP["mysql"]))


@only("postgres")
def test_a_chained_transaction_is_rejected_with_a_form_that_runs(query, database):
    script = "BEGIN; UPDATE t SET n = 1; {}; UPDATE t SET n = 2; ROLLBACK"
    reason = query(script.format("COMMIT AND CHAIN"), expect="rejected")["reason"]
    assert "`COMMIT; BEGIN`" in reason
    assert "leaves a transaction open" not in reason
    query(script.format("COMMIT; BEGIN"))
    assert total(database) == 3
