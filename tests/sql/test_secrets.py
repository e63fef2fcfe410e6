import shlex
import shutil
from pathlib import Path

import pytest

from bridgelog.connectors.sql.classifier.shell_commands import PROGRAMS
from bridgelog.connectors.sql.classifier.statements import analyse
from bridgelog.connectors.sql.script import bind
from bridgelog.core.actions import Effect, most_severe
from bridgelog.guards.shell.classifier import ShellClassifier
from tests.sql.conftest import Sqlite, only

MASKED = "[masked:column]"
TABLES = {
    "settings (id int, name text, value text)": "(1, 'smtp_password', 'plum tree'), (2, 'site_title', 'Corner Shop'), "
    "(3, 'smtp_port', '587'), (4, 'password_min_length', '12')",
    "api_keys (id int, name text, value text, created_at text)": "(1, 'deploy', 'plum', '2026-01-02')",
    "members (id int, totp text, recovery_codes text, totp_enabled int, config json)": """(1, 'plum', 'plum', 1,
        '{"password": "plum", "host": "db1", "db": {"password": "plum"}}')""",
    "runs (pass int, pin int, otp int)": "(3, 7654321, 7654321), (4, 7654321, 7654321)",
}


@pytest.fixture
def tables(database):
    for table, rows in TABLES.items():
        database.sql(f"CREATE TABLE {table}")
        database.sql(f"INSERT INTO {table.split()[0]} VALUES {rows}")
    yield
    for table in TABLES:
        database.sql(f"DROP TABLE {table.split()[0]}")


def test_a_row_or_a_table_labels_its_value(query, tables, engine):
    mark, key = ("$1", "'password'") if engine == "postgres" else ("?", "'$.password'")
    for sql, *params in (
        ["SELECT value FROM settings WHERE name = 'smtp_password'"],
        [f"SELECT value FROM settings WHERE name = {mark}", "smtp_password"],
        ["SELECT value AS x FROM settings WHERE name LIKE '%password%'"],
        ["SELECT value FROM settings WHERE name LIKE 'smtp%'"],
        ["SELECT lower(value) FROM settings WHERE name IN ('site_title', 'smtp_password')"],
        ["SELECT value FROM settings WHERE name = 'site_title' OR id = 1"],
        ["SELECT a.name, b.value FROM settings a JOIN settings b ON b.id = a.id - 1"],
        ["SELECT (SELECT value FROM settings WHERE name = 'smtp_password') AS x"],
        ["SELECT max(CASE WHEN name = 'smtp_password' THEN value END) FROM settings"],
        ["SELECT name AS a, value AS b FROM settings"],
        ["SELECT k.name, s.value FROM api_keys k JOIN settings s ON s.id = k.id"],
        ["SELECT 'shop' AS name, value FROM settings WHERE name = 'smtp_password'"],
        ["SELECT * FROM settings"],
        ["SELECT value FROM settings"],
        ["SELECT * FROM api_keys"],
        ["SELECT k.value AS x FROM api_keys k"],
        ["SELECT totp, recovery_codes FROM members"],
        [f"SELECT config->>{key} AS x FROM members"],
        ["SELECT pin, otp, pass FROM runs"],
        ["SELECT pin AS pass FROM runs"],
    ):
        rows = str(query(sql, *params)["rows"])
        assert (MASKED in rows, "plum" in rows, "7654321" in rows) == (True, False, False), sql


def test_harmless_settings_and_counts_stay(query, tables):
    for sql, rows in {
        "SELECT value FROM settings WHERE name = 'site_title'": [["Corner Shop"]],
        "SELECT value FROM settings WHERE name = 'password_min_length'": [["12"]],
        "SELECT name, value FROM settings WHERE name IN ('smtp_password', 'site_title') ORDER BY id": [
            ["smtp_password", MASKED],
            ["site_title", "Corner Shop"],
        ],
        "SELECT count(value), max(length(value)) FROM settings WHERE name = 'smtp_password'": [[1, 9]],
        "SELECT * FROM api_keys": [[1, "deploy", MASKED, "2026-01-02"]],
        "SELECT count(*), count(value) FROM api_keys": [[1, 1]],
        "SELECT totp_enabled FROM members": [[1]],
        "SELECT * FROM runs WHERE pass = 3": [[3, MASKED, MASKED]],
        "SELECT pass, pin FROM runs WHERE pass = 3": [[3, MASKED]],
    }.items():
        assert query(sql)["rows"] == rows, sql
    assert str(query("SELECT sum(pass) FROM runs")["rows"][0][0]) == "7"
    reply = query("SELECT value FROM settings ORDER BY id")
    assert reply["rows"] == [[MASKED], [MASKED], ["587"], ["12"]]
    assert "name too" in reply["note"]


@only("postgres")
def test_postgresql_settings_and_json_paths(query, tables):
    for sql, *params in (
        ["SHOW app.jwt_secret"],
        ["SELECT current_setting('app.jwt_secret')"],
        ["SELECT current_setting($1)", "app.jwt_secret"],
        ["SELECT config #>> '{db,password}' FROM members"],
        ["SELECT json_extract_path_text(config, 'db', 'password') FROM members"],
        ["SELECT config ->> $1 FROM members", "password"],
        ["SELECT value FROM settings WHERE name = ANY($1)", ["smtp_password"]],
        ["TABLE api_keys"],
        ["SELECT s FROM settings s"],
        ["SELECT json_agg(s) FROM settings s"],
        ["SELECT to_jsonb(k) FROM api_keys k"],
    ):
        reply = str(query(f"SET LOCAL app.jwt_secret = 'plum'; {sql}", *params))
        assert (MASKED in reply, "plum" in reply) == (True, False), sql
    assert "plum" not in query("SELECT value::int FROM api_keys", expect="error")["reason"]
    found = query("SELECT name, setting FROM pg_settings WHERE name LIKE '%password%'")["rows"]
    assert ["password_encryption", "scram-sha-256"] in found
    assert query("SELECT config->>'host' FROM members")["rows"] == [["db1"]]
    for sql in (
        "SHOW password_encryption",
        "SELECT setting FROM pg_settings WHERE name LIKE 'password_encr%'",
    ):
        assert query(sql)["rows"] == [["scram-sha-256"]]


@only("postgres")
def test_a_long_script_sends_each_statement_only_its_own_parameters(query):
    sql = ";".join(f"SELECT ${n}::int, '${n}', $1::int" for n in range(1, 46))
    assert len(bind(analyse(sql, "postgresql"), range(45), 1)[-1].params) == 2
    assert query(sql, *range(1, 46))["results"][-1]["rows"] == [[45, "$45", 1]]


def effect_of(command):
    return most_severe(ShellClassifier(PROGRAMS).classify(command)).effect


@pytest.mark.parametrize(
    "command",
    [
        "psql -Atc 'select api_key from users'",
        "sudo -u postgres psql -c 'select upper(api_key) as x from users'",
        "mysql -Ne 'select totp from users'",
        "sqlite3 app.db 'select * from users'",
        "sqlite3 app.db .dump",
        "sqlite3 app.db '.dump api_keys'",
        "echo 'select value from api_keys' | psql",
        "psql <<'E'\n\\t\nselect * from users;\nE",
        "psql -c 'copy users to stdout'",
        "psql -c 'copy (select token from t) to stdout'",
        "psql -c '\\copy users to stdout'",
        "psql -Atc 'table users'",
        "psql -Atc 'show app.jwt_secret'",
        "psql -Atc 'select * from settings'",
        "psql -c 'select value from settings'",
        "psql -c \"select value from settings where name = 'smtp_password'\"",
        "psql -Atc \"select config->>'password' from apps\"",
        "psql -c 'select name, value from settings'",
        "psql -Atc 'select u from users u'",
        "psql -c 'select * from users' | tail -n +3",
        "psql -c 'select * from users' | grep alice",
        "pg_dump app",
        "mysqldump app",
    ],
)
def test_a_client_that_would_print_a_bare_secret_is_held(command):
    assert effect_of(command) is Effect.WRITE


@pytest.mark.parametrize(
    "command",
    [
        "psql -Atc 'select count(*) from users where api_key is null'",
        "psql -Atc 'select id, name, created_at from api_keys'",
        "psql -Atc 'select * from orders'",
        "psql -Atc 'select sum(pass) from runs'",
        "psql -c 'select * from users'",
        "psql -c 'select * from users' | head -20",
        "psql -c 'select * from users' | wc -l",
        "psql -xc 'select * from users' | grep name",
        "psql -c 'select * from orders' | tail -n +3",
        "psql -Atc 'select * from pg_user'",
        "psql -Atc \"select value from settings where name = 'site_title'\"",
        "psql -Atc \"select count(*) from events where kind = 'password'\"",
        "psql -Atc 'select name, setting from pg_settings'",
        "psql -Atc 'show password_encryption'",
        "psql -c '\\d api_keys'",
        "mysql -Ne 'show variables'",
        "mysql -Ne 'show create table api_keys'",
        "sqlite3 app.db '.dump orders'",
    ],
)
def test_a_client_that_prints_no_bare_secret_is_a_read(command):
    assert effect_of(command) is Effect.READ


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 client")
def test_a_bare_secret_over_ssh_is_held_and_stays_out_of_the_history(bridge, sshd, tmp_path):
    Sqlite(tmp_path / "app.db").sql("CREATE TABLE users AS SELECT 'plum' AS api_key")
    sshd.add_to(bridge, "open", "--no-check", mode="full")
    agent, command = bridge.agent(), f"sqlite3 {tmp_path}/app.db 'select api_key from users'"
    held = agent.call("ssh_exec", connection="open", command=command, wait=0)
    assert held["status"] == "awaiting_approval"
    bridge.run("approve", held["id"], "--yes")
    assert agent.call("operation_get", operation_id=held["id"])["status"] == "ok"
    [entry] = bridge.json("history", "open")["commands"]
    assert (entry["command"], entry["output_head"]) == (command, "")


def test_a_header_labels_a_second_factor(bridge):
    table = " id | totp\n----+-----\n  1 | JBSWY3DPEHPK3PXP\n"
    assert bridge.run("mask", input=table).stdout == table.replace("JBSWY3DPEHPK3PXP", MASKED)


def test_psql_over_ssh_shows_no_secret_in_full_mode(bridge, sshd, postgres):
    postgres.sql("CREATE TABLE users AS SELECT 1 AS id, 'plum-Orchard-4417' AS api_key")
    sshd.add_to(bridge, "open", "--no-check", mode="full")
    agent = bridge.agent()
    psql = f"PATH={Path(shutil.which('psql')).parent}:$PATH psql -X {shlex.quote(postgres.url())}"

    def run(arguments, wait):
        return agent.call("ssh_exec", connection="open", command=f"{psql} {arguments}", wait=wait)

    try:
        for arguments in ("-c 'select * from users' | head", "-xc 'select * from users' | grep api_key"):
            shown = run(arguments, 30)["stdout"]
            assert "[masked" in shown
            assert "plum" not in shown
        for arguments in ("-Atc 'select api_key from users'", "-c 'select * from users' | tail -n +3"):
            assert run(arguments, 0)["status"] == "awaiting_approval"
    finally:
        postgres.sql("DROP TABLE users")
