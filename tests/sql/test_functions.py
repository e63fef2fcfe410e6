"""A database's own functions, on a connection that may only read."""

import pytest

from tests.sql.conftest import SERVERS, only

POSTGRES = """
CREATE SCHEMA own; CREATE SCHEMA own2;
CREATE FUNCTION doubled(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * 2';
CREATE FUNCTION "Tripled"(x int) RETURNS int IMMUTABLE LANGUAGE sql RETURN doubled(x) + x;
CREATE FUNCTION own.total(x int DEFAULT 0) RETURNS int STABLE LANGUAGE plpgsql
    AS 'BEGIN IF (x > 0) THEN RETURN (SELECT doubled(count(*)::int) FROM t); END IF; RETURN 0; END';
CREATE FUNCTION own2.total(x int) RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION bump() RETURNS int LANGUAGE sql AS 'UPDATE t SET n = 0 RETURNING 1';
CREATE FUNCTION either(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION either(text) RETURNS int LANGUAGE sql AS 'SELECT bump()';
CREATE FUNCTION mislabelled() RETURNS bool IMMUTABLE LANGUAGE sql AS 'SELECT pg_reload_conf()';
CREATE FUNCTION by_default(bool DEFAULT pg_reload_conf()) RETURNS bool IMMUTABLE LANGUAGE sql AS 'SELECT $1';
CREATE FUNCTION runs(q text) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN EXECUTE q; RETURN 1; END';
CREATE FUNCTION step(int, int) RETURNS int LANGUAGE sql AS 'SELECT bump()';
CREATE AGGREGATE gathered(int) (sfunc = step, stype = int);
"""
MYSQL = [
    "CREATE FUNCTION doubled(x int) RETURNS int DETERMINISTIC RETURN x * 2",
    "CREATE FUNCTION total() RETURNS int READS SQL DATA RETURN (SELECT doubled(count(*)) FROM t)",
    "CREATE FUNCTION bump() RETURNS int DETERMINISTIC BEGIN UPDATE t SET n = 0; RETURN 1; END",
    "CREATE FUNCTION mislabelled() RETURNS int NO SQL RETURN get_lock('a', 0)",
    "CREATE FUNCTION undeclared() RETURNS int RETURN 1",
]


@pytest.fixture(scope="module", autouse=True)
def _functions(databases):
    databases["postgres"].sql("SET check_function_bodies = off;" + POSTGRES)
    for definition in MYSQL:
        databases["mysql"].sql(definition)


@pytest.mark.parametrize(
    ("engine", "call", "value"),
    [
        ("postgres", "doubled(2)", 4),
        ("postgres", "PUBLIC.Doubled(2)", 4),
        ("postgres", '"Tripled"(2)', 6),
        ("postgres", "own.total(1)", 6),
        ("mysql", "DOUBLED(2)", 4),
        ("mysql", "`shop`.`total`()", 6),
    ],
)
def test_one_that_only_reads_is_a_read(query, database, call, value):
    for on in ("-ro", "-ask"):
        assert query(f"SELECT {call}", on=on)["rows"] == [[value]]


@pytest.mark.parametrize(
    ("engine", "rest"),
    [
        *(
            (engine, rest)
            for engine in SERVERS
            for rest in (
                "bump()",
                "doubled(bump())",
                "mislabelled()",
                "missing(1)",
                "elsewhere.doubled(2)",
                "doubled(n) FROM t FOR UPDATE",
                "doubled(2); DELETE FROM t",
            )
        ),
        *(
            ("postgres", rest)
            for rest in (
                "either(1)",
                "total(1)",
                "by_default()",
                "runs('SELECT 1')",
                "gathered(1)",
                "tripled(1)",
            )
        ),
        ("mysql", "undeclared()"),
    ],
)
def test_any_other_is_a_write(query, database, rest):
    assert "read-only" in query(f"SELECT {rest}", on="-ro", expect="rejected")["reason"]


@only(*SERVERS)
def test_one_that_writes_is_held_or_committed_as_before(site, query, database):
    held = query("SELECT bump()", on="-ask", wait=1, expect="awaiting_approval")
    site.run("deny", held["id"])
    assert database.sql("SELECT max(n) FROM t") == [(30,)]
    assert query("SELECT bump()")["committed"] is True
    assert database.sql("SELECT max(n) FROM t") == [(0,)]


@only("postgres")
def test_a_function_that_is_changed_is_judged_again(query, database):
    database.sql("CREATE FUNCTION fickle() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 1'")
    query("SELECT fickle()", on="-ro")
    database.sql("ALTER FUNCTION fickle VOLATILE")
    query("SELECT fickle()", on="-ro", expect="rejected")


@only("postgres")
def test_explain_says_when_the_catalogue_decides(site, engine):
    assert "runs as a read if" in site.json("explain", engine, "SELECT doubled(2)")["why"]
    assert "runs as a read if" not in site.json("explain", engine, "SELECT doubled(2); DELETE FROM t")["why"]
