"""A byte that is not UTF-8 becomes U+FFFD, and the rest of the result is kept."""

import psycopg

from tests.sql.conftest import only, save


@only("postgres")
def test_a_sql_ascii_database(site, agent, query, database):
    database.sql("CREATE DATABASE bytes ENCODING SQL_ASCII TEMPLATE template0")
    url = database.url().replace("/shop", "/bytes")
    with psycopg.connect(url, client_encoding="SQL_ASCII") as connection:
        connection.execute(b"CREATE TABLE t (\"caf\xe9\" text, b text); INSERT INTO t VALUES ('\xe9!', 'ok')")
    save(site, "postgres-bytes", url, check=True)
    for _ in range(2):
        reply = query("SELECT * FROM t", on="-bytes")
        assert (reply["columns"][0]["name"], reply["rows"]) == ("caf\ufffd", [["\ufffd!", "ok"]])
        query("UPDATE t SET b = 'ok' WHERE b <> 'é'", on="-bytes")
    assert query("SELECT 'é'", on="-bytes")["rows"] == [["é"]]
    failed = query("SELECT a::int FROM t AS u(a)", on="-bytes", expect="error")
    assert "invalid input syntax" in failed["reason"]
    assert "caf\ufffd" in str(agent.call("db_schema", connection="postgres-bytes", table="t"))


@only("postgres")
def test_a_byte_that_the_database_s_encoding_does_not_define(site, query, database):
    database.sql("CREATE DATABASE windows ENCODING WIN1252 TEMPLATE template0")
    url = database.url().replace("/shop", "/windows")
    with psycopg.connect(url, client_encoding="WIN1252") as connection:
        connection.execute(b"CREATE TABLE t (\"caf\xe9\" text); INSERT INTO t VALUES ('\x81\x80')")
    save(site, "postgres-windows", url, check=True)
    query("INSERT INTO t VALUES ('é'), ($1)", "€", on="-windows")
    query("SET client_encoding = UTF8; INSERT INTO t VALUES ('ü')", on="-windows")
    assert "U+65E5" in query("INSERT INTO t VALUES ($1)", "日", on="-windows", expect="error")["reason"]
    assert '"é"' in query("SELECT 'é'::int", on="-windows", expect="error")["reason"]
    reply = query("SELECT café, length(café) FROM t", on="-windows")
    assert reply["columns"][0]["name"] == "café"
    assert reply["rows"] == [["\ufffd€", 2], ["é", 1], ["€", 1], ["ü", 1]]


@only("mysql")
def test_mysql_results_in_another_character_set(query, database):
    latin = "SET character_set_results = latin1; "
    reply = query(latin + "SELECT 'é!' AS `café`, 'ok'")["results"][-1]
    assert (reply["columns"][0]["name"], reply["rows"]) == ("caf\ufffd", [["\ufffd!", "ok"]])
    assert "caf\ufffd" in query(latin + "SELECT `café`", expect="error")["reason"]


@only("sqlite")
def test_a_sqlite_file_written_in_latin_1(site, agent, query, database, tmp_path):
    (file := tmp_path / "latin.db").write_bytes(database.path.read_bytes())
    save(site, "sqlite-latin", f"sqlite://{file}")
    query("CREATE TABLE u (cafQ text UNIQUE, b text); INSERT INTO u VALUES ('zzQ', 'ok')", on="-latin")
    file.write_bytes(file.read_bytes().replace(b"cafQ", b"caf\xe9").replace(b"zzQ", b"zz\xe9"))
    reply = query("SELECT * FROM u WHERE b = ? ORDER BY b", "ok", on="-latin")
    assert [column["name"] for column in reply["columns"]] == ["caf\ufffd", "b"]
    assert reply["rows"] == [["zz\ufffd", "ok"]]
    twice = query("INSERT INTO u VALUES ('a', 'b'), ('a', 'c')", on="-latin", expect="error")
    assert "UNIQUE constraint failed: u.caf\ufffd" in twice["reason"]
    assert "caf\ufffd" in str(agent.call("db_schema", connection="sqlite-latin", table="u"))

    copied = query("CREATE TABLE v (a, b); INSERT INTO v SELECT * FROM u; SELECT * FROM u", on="-latin")
    assert (copied["results"][1]["rows_affected"], copied["results"][2]["rows"]) == (1, reply["rows"])
    failed = query("DELETE FROM u RETURNING *", on="-latin", expect="error")
    assert ("not UTF-8" in failed["reason"], failed["committed"]) == (True, False)
    assert query("SELECT * FROM u", on="-latin")["rows"] == reply["rows"]
    query(
        f"ATTACH (SELECT '{tmp_path}/other.db' FROM (SELECT * FROM u)) AS other", on="-latin", expect="error"
    )
    assert not (tmp_path / "other.db").exists()
