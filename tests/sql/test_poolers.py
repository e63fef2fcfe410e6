"""Nothing of a call reaches a pooler's next client or a login's next call, and odd servers still work."""

import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from tests.sql.conftest import only, save
from tests.support.agent import DEADLINE
from tests.support.pgbouncer import PgBouncer
from tests.support.waiting import eventually

STATE = """SELECT current_user, current_setting('app.tenant', true),
    (SELECT array_agg(name || '=' || setting ORDER BY name) FROM pg_settings WHERE setting <> reset_val),
    (SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_cursors),
    (SELECT count(*) FROM pg_listening_channels()), to_regclass('pg_temp.scratch'),
    (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())"""
LEFT = """SET search_path = public, tenant; SELECT set_config('app.tenant', '7', false), pg_advisory_lock(5);
    CREATE TEMP TABLE scratch (n int); PREPARE p AS SELECT 1; LISTEN news; DECLARE c CURSOR WITH HOLD FOR SELECT 1"""


@pytest.fixture(scope="module")
def pooler(site, postgres):
    with PgBouncer(postgres, connect_query="SET work_mem = 777") as pooler:
        save(site, "postgres-pooled", pooler.url())
        yield pooler


@only("postgres")
@pytest.mark.parametrize(
    ("sql", "status"),
    [
        ("SELECT 1", "ok"),
        ("SET search_path = tenant; SELECT 1", "ok"),
        ("SET search_path = tenant; SELECT nope", "error"),
        ("SELECT generate_series(1, 100000000)", "ok"),
        ("UPDATE t SET n = 1", "ok"),
        ("UPDATE t SET n = 1; SET ROLE pg_monitor", "ok"),
        (LEFT, "ok"),
        (f"{LEFT}; SELECT nope", "error"),
        (f"{LEFT}; COMMIT; SELECT pg_sleep(0.05); ROLLBACK; UPDATE scratch SET n = 1", "ok"),
        (f"{LEFT}; COMMIT; BEGIN ISOLATION LEVEL nope; COMMIT", "error"),
        (f"{LEFT}; CREATE INDEX CONCURRENTLY ON t (n)", "ok"),
        (f"{LEFT}; VACUUM nope", "error"),
        (f"{LEFT}; COMMIT; ALTER TABLE t ADD UNIQUE (n) INITIALLY DEFERRED; UPDATE t SET n = 1", "error"),
        (f"{LEFT}; COMMIT; SELECT pg_sleep(40)", "timeout"),
        ("DO $$ BEGIN SET work_mem = 99; COMMIT; END $$", "ok"),
    ],
    ids=lambda value: value.replace(LEFT, "..."),
)
def test_a_pooler_s_other_client_sees_nothing_of_a_call(query, database, pooler, sql, status):
    with pooler.connect() as application, ThreadPoolExecutor(1) as thread:
        clean = application.execute(STATE).fetchall()
        call = thread.submit(
            query, sql, on="-pooled", expect=status, timeout=1 if status == "timeout" else 30
        )
        # Always in the queue for the one backend, it gets any that is given back too early.
        while not call.done():
            assert application.execute(STATE).fetchall() == clean
        call.result()
        assert application.execute(STATE).fetchall() == clean


@only("postgres")
def test_a_call_keeps_its_own_settings_through_a_pooler(query, database, pooler):
    reply = query("SET work_mem = 99; UPDATE t SET n = 1; VACUUM t; SHOW work_mem", on="-pooled")
    assert (reply["results"][3]["rows"], reply["committed"]) == ([["99kB"]], True)
    query("DO $$ BEGIN COMMIT; UPDATE t SET n = n + 1; END $$", on="-pooled")
    assert database.sql("SELECT sum(n) FROM t") == [(6,)]
    for _ in range(2):
        assert query("SHOW application_name", on="-pooled")["rows"] == [["bridgelog"]]


@only("postgres")
def test_a_call_that_gives_up_waiting_for_the_pooler_leaves_nothing(query, database, pooler):
    # After a write, the next call needs a new login.
    query("DELETE FROM t", on="-pooled")
    with pooler.connect() as application:
        with application.transaction():
            clean = application.execute(STATE).fetchall()
            calls = [query("SELECT 1", on="-pooled", timeout=0.3, expect="timeout") for _ in range(2)]
        assert "login" in calls[-1]["reason"]
        assert application.execute(STATE).fetchall() == clean


@only("postgres")
def test_a_killed_daemon_leaves_nothing_with_a_pooler(bridge, database, pooler):
    clean = pooler.sql(STATE)
    pooler.add_to(bridge, "db")
    agent = bridge.agent()
    agent.begin("db_query", connection="db", sql=f"{LEFT}; COMMIT; SELECT pg_sleep(42)")
    eventually(lambda: database.running("pg_sleep(42)"))
    bridge.kill_daemon()
    assert pooler.sql(STATE) == clean


@only("postgres")
def test_a_custom_setting_is_unknown_to_the_next_call(query):
    query("SELECT set_config('app.tenant', '7', false)")
    assert query("SELECT current_setting('app.tenant', true)")["rows"] == [[None]]


@only("mysql")
@pytest.mark.parametrize(
    ("init_connect", "rights", "seen", "logins"),
    [
        ("SET time_zone = '+09:00'; SET NAMES latin1", "SELECT ON shop.*", ["+09:00", None, "é"], 1),
        ("SET time_zone = '+09:00', @tenant = 7", "SELECT ON shop.*", ["+09:00", 7, "é"], 3),
        ("SET time_zone = '+09:00'", "ALL ON *.*", ["SYSTEM", None, "é"], 1),
    ],
)
def test_a_reused_login_has_run_init_connect(site, query, database, init_connect, rights, seen, logins):
    database.sql(f"CREATE USER app@'127.0.0.1' IDENTIFIED BY '{database.password}'")
    try:
        database.sql(f"GRANT {rights} TO app@'127.0.0.1'")
        database.sql(f'SET GLOBAL init_connect = "{init_connect}"')
        save(site, f"mysql-{len(init_connect)}", database.url().replace(database.user, "app"))
        sql = "SELECT CONNECTION_ID(), @@time_zone, CAST(@tenant AS SIGNED), 'é'"
        rows = [query(sql, on=f"-{len(init_connect)}")["rows"][0] for _ in range(3)]
    finally:
        database.sql("SET GLOBAL init_connect = ''")
        database.sql("DROP USER app@'127.0.0.1'")
    assert [row[1:] for row in rows] == [seen] * 3
    assert len({row[0] for row in rows}) == logins


@contextmanager
def relay(port, intercept):
    """A port that leads to this one. `intercept` takes a client's bytes, and gives those to pass on and an answer."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
                threading.Thread(target=self.answer, args=[server], daemon=True).start()
                while data := self.request.recv(1 << 20):
                    onward, answer = intercept(data)
                    server.sendall(onward)
                    self.request.sendall(answer)
                server.shutdown(socket.SHUT_RDWR)

        def answer(self, server):
            with suppress(OSError):
                while data := server.recv(1 << 20):
                    self.request.sendall(data)
                self.request.shutdown(socket.SHUT_RDWR)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as listener:
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, args=[0.02], daemon=True).start()
        yield listener.server_address[1]
        listener.shutdown()


@pytest.mark.parametrize(
    ("engine", "refused", "missing"),
    [
        ("mysql", b"READ ONLY", "no READ ONLY transactions"),
        ("mysql", b"_time =", "no statement timeout"),
        ("mysql", b"lock_wait_timeout =", "no lock timeout"),
        ("mysql", b"VARIABLES", "no statement timeout"),
        ("postgres", b"lock_timeout =", "no lock timeout"),
        ("postgres", b"statement_timeout", "no statement timeout"),
        ("postgres", b"pg_settings", "no statement timeout"),
        ("postgres", b"pg_backend_pid", "Logged in"),
    ],
)
def test_a_server_that_lacks_a_feature_works_and_add_says_so(site, query, engine, database, refused, missing):
    def intercept(data):
        if engine == "mysql" and refused in data:
            error = b"\xff" + (1235).to_bytes(2, "little") + b"#42000not supported"
            return b"", len(error).to_bytes(3, "little") + b"\x01" + error
        return data.replace(refused, b"x" + refused[1:]), b""

    plain = "?ssl-mode=disabled" if engine == "mysql" else "?sslmode=disable"
    with relay(database.port, intercept) as port:
        added = site.run("add", f"{engine}-{port}", database.url(query=plain, port=port), "--mode", "full")
        assert missing in " ".join(added.stdout.split())
        for count in (2, 1):
            assert query(f"DELETE FROM t WHERE id > {count}", on=f"-{port}")["committed"] is True
            assert query("SELECT count(*) FROM t", on=f"-{port}")["rows"] == [[count]]


@only("postgres")
def test_a_warm_read_is_one_round_trip(site, query, database):
    sent = []
    with relay(database.port, lambda data: (sent.append(data) or data, b"")) as port:
        save(site, "postgres-counted", database.url(query="?sslmode=disable", port=port))
        query("SELECT 1", on="-counted")
        sent.clear()
        query("SELECT * FROM t", on="-counted")
    assert len(sent) == 1


@only("mysql")
def test_a_warm_read_replies_after_three_round_trips_and_before_its_reset(site, query, database):
    sent, replied, reset = [], threading.Event(), b"\x01\0\0\0\x1f"

    def intercept(data):
        if data == reset and b"FROM t" in sent[-1]:
            replied.wait(DEADLINE)
        sent.append(data)
        return data, b""

    with relay(database.port, intercept) as port:
        save(site, "mysql-counted", database.url(query="?ssl-mode=disabled", port=port))
        query("SET @left = 1; SELECT 1", on="-counted")
        assert query("SELECT @left FROM t LIMIT 1", on="-counted")["rows"] == [[None]]
        # The first call's reset is three commands.
        assert len(sent[sent.index(reset) + 3 :]) == 3
        replied.set()
