"""Database URLs as applications have them."""

import pytest

from bridgelog.connectors.registry import ConnectorRegistry
from bridgelog.core.errors import UsageError
from bridgelog.host.home import Home
from tests.sql.conftest import SERVERS, only, save
from tests.support.pgbouncer import PgBouncer

PG, MY = "postgresql://me@db:5432/shop", "mysql://me@db:3306/shop"


@pytest.fixture
def parse(tmp_path):
    registry = ConnectorRegistry(Home(tmp_path))
    return lambda text: registry.for_target(text).parse(text)


@pytest.mark.parametrize(
    ("typed", "saved", "dropped"),
    [
        (f"{PG}?schema=public", f"{PG}?search_path=public", ""),
        (f"{PG}?schema=Tenant", f"{PG}?search_path=%22Tenant%22", ""),
        (
            f"{PG}?pgbouncer=true&connection_limit=1&pool_timeout=0",
            PG,
            "pgbouncer, connection_limit, pool_timeout",
        ),
        (f"{PG}?sslmode=require&sslaccept=strict", f"{PG}?sslmode=verify-full", ""),
        (f"{PG}?sslcert=/ca&sslaccept=strict", f"{PG}?sslmode=verify-full&sslrootcert=/ca", ""),
        (f"{PG}?sslcert=/mine", f"{PG}?sslcert=/mine", ""),
        (f"{PG}?sslmode=require&supa=base-pooler.x", f"{PG}?sslmode=require", "supa"),
        (
            f"{PG}?channel_binding=require&options=endpoint%3Dep",
            f"{PG}?channel_binding=require&options=endpoint%3Dep",
            "",
        ),
        (f"{PG}?sslmode=no-verify", f"{PG}?sslmode=require", ""),
        (f"{PG}?sslmode=verify-full&ssl=false", f"{PG}?sslmode=verify-full", ""),
        (
            f"{PG}?pool=5&encoding=unicode&prepared_statements=false",
            PG,
            "pool, encoding, prepared_statements",
        ),
        (f"{PG}?pool_max_conns=10&TimeZone=UTC", PG, "pool_max_conns, TimeZone"),
        ("postgresql+asyncpg://me@db/shop?ssl=require", f"{PG}?sslmode=require", ""),
        ("postgis://me@db/shop?conn_max_age=600", PG, "conn_max_age"),
        ("jdbc:postgresql://db/shop?user=me&ssl=true", f"{PG}?sslmode=verify-full", ""),
        ("jdbc:postgresql://db/shop?user=me&ssl=true&sslmode=require", f"{PG}?sslmode=require", ""),
        (
            f"jdbc:{PG}?ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory",
            f"{PG}?sslmode=require",
            "",
        ),
        (
            f"jdbc:{PG}?currentSchema=a,b&reWriteBatchedInserts=true",
            f"{PG}?search_path=a%2Cb",
            "reWriteBatchedInserts",
        ),
        (f"jdbc:{PG}?targetServerType=master", f"{PG}?target_session_attrs=primary", ""),
        (f"jdbc:{MY}?useSSL=false&serverTimezone=UTC", f"{MY}?ssl-mode=disabled", "serverTimezone"),
        (f"jdbc:{MY}?useSSL=true&requireSSL=false", f"{MY}?ssl-mode=required", ""),
        (f"jdbc:{MY}?useSSL=true&verifyServerCertificate=true", f"{MY}?ssl-mode=verify_ca", ""),
        ("jdbc:mariadb://db/shop?user=me&sslMode=verify-full", f"{MY}?ssl-mode=verify_identity", ""),
        ("jdbc:mariadb://me@db/shop?useSsl=true", f"{MY}?ssl-mode=verify_identity", ""),
        ("jdbc:mariadb://me@db/shop?useSsl=true&trustServerCertificate=true", f"{MY}?ssl-mode=required", ""),
        (
            f"jdbc:{MY}?useSSL=true&serverSslCert=/ca&disableSslHostnameVerification=true",
            f"{MY}?ssl-mode=verify_ca&ssl-ca=/ca",
            "disableSslHostnameVerification",
        ),
        (
            f"jdbc:{MY}?enabledTLSProtocols=TLSv1.2&allowLocalInfile=false",
            MY,
            "enabledTLSProtocols, allowLocalInfile",
        ),
        (f"{MY}?sslmode=prefer", f"{MY}?ssl-mode=preferred", ""),
        (f"{MY}?sslaccept=strict", f"{MY}?ssl-mode=verify_identity", ""),
        (f"{MY}?sslcert=/ca", f"{MY}?ssl-mode=verify_identity&ssl-ca=/ca", ""),
        (f"{MY}?sslcert=/mine&sslkey=/key", f"{MY}?ssl-cert=/mine&ssl-key=/key", ""),
        (MY + '?ssl={"rejectUnauthorized":true}', f"{MY}?ssl-mode=verify_identity", ""),
        ("mysql2://me@db/shop?encoding=utf8mb4&reconnect=true", MY, "encoding, reconnect"),
        ("mysql+pymysql://me@db/shop?charset=latin1&unix_socket=/s", f"{MY}?socket=/s", "charset"),
        (
            "me@tcp(db:3306)/shop?tls=true&parseTime=True&loc=Local",
            f"{MY}?ssl-mode=verify_identity",
            "parseTime, loc",
        ),
        ("mysql://me@tcp(db)/shop?tls=skip-verify", f"{MY}?ssl-mode=required", ""),
        ("jdbc:sqlite:/srv/a.db", "sqlite:///srv/a.db", ""),
        ("sqlite3:/srv/a.db?pool=5&_busy_timeout=1", "sqlite:///srv/a.db", "pool, _busy_timeout"),
    ],
)
def test_a_parameter_is_translated_or_dropped_with_a_note(parse, typed, saved, dropped):
    draft = parse(typed)
    assert draft.target == parse(saved).target == saved
    assert [note.partition(": ")[2] for note in draft.notes] == ([f"{dropped}."] if dropped else [])


@pytest.mark.parametrize(
    "typed",
    [
        f"{PG}?sslmod=verify-full",
        f"{PG}?sslidentity=client.p12",
        f"{PG}?sslpassword=plum",
        f"{PG}?sslmode=plum",
        f"{PG}?connection_ssl=plum",
        f"{MY}?tls=plum",
        f"{MY}?trustCertificateKeyStoreUrl=plum",
        f"{MY}?enabledTLSProtocols=TLSv1.3",
        f"{MY}?frobnicate=plum",
        "sqlite:///a.db?mode=ro",
    ],
)
def test_a_refusal_names_the_parameter_and_not_its_value(parse, typed):
    with pytest.raises(UsageError) as refusal:
        parse(typed)
    assert typed.partition("?")[2].partition("=")[0] in str(refusal.value)
    assert "plum" not in str(refusal.value)


def test_a_password_goes_to_the_vault_from_any_form_and_is_never_quoted(parse):
    for typed in ("me:p/l@um@tcp(db)/shop", "jdbc:mysql://db/shop?user=me&password=p%2Fl%40um"):
        draft = parse(typed)
        assert (draft.target, draft.secrets["password"].reveal()) == (MY, "p/l@um")
    with pytest.raises(UsageError) as refusal:
        parse(f"{PG}?password=a&plum=b")
    assert "plum" not in str(refusal.value)


@only(*SERVERS)
def test_add_logs_in_with_such_a_url_and_shows_the_note(site, engine, database):
    added = site.run("add", f"app-{engine}", "jdbc:" + database.url(query="?useSSL=false&pgbouncer=true"))
    assert "pgbouncer" in added.stderr
    assert "TLS" not in added.stdout


@only("postgres")
def test_a_schema_applies_to_each_call_and_to_no_other_client(site, agent, query, database):
    database.sql("""CREATE SCHEMA "O'Neil"; CREATE TABLE "O'Neil".t AS SELECT 7 AS n""")
    with PgBouncer(database) as pooler:
        for on, url in {
            "-schema": database.url(query="?schema=O'Neil"),
            "-schema-pooled": pooler.url(query="?schema=O'Neil&pgbouncer=true"),
            "-options": database.url(query='?options=-c work_mem=99 --search-path=x,\\ "O\'Neil"'),
            "-options-pooled": pooler.url(query="?options=-c%20search_path%3D%22O'Neil%22"),
        }.items():
            save(site, f"postgres{on}", url, check=True)
            for sql in (
                "SELECT n FROM t",
                "SELECT 1; SELECT n FROM t",
                "RESET search_path; SELECT n FROM t",
                "DISCARD ALL; SELECT n FROM t",
                "BEGIN ISOLATION LEVEL SERIALIZABLE; UPDATE t SET n = 7; COMMIT; SELECT n FROM t",
                "CREATE INDEX CONCURRENTLY ON t (n); SELECT n FROM t",
            ):
                reply = query(sql, on=on)
                assert reply.get("results", [reply])[-1]["rows"] == [[7]]
                assert pooler.sql("SELECT count(*) FROM t") == [(3,)]
            assert len(agent.call("db_schema", connection=f"postgres{on}", table="t")["columns"]) == 1
    assert query("SHOW work_mem", on="-options")["rows"] == [["99kB"]]
    database.sql("""DROP SCHEMA "O'Neil" CASCADE""")
