import pytest

from tests.sql.conftest import only, save

COMMON = {
    "NULL": None,
    "9007199254740991": 9007199254740991,
    "9007199254740993": "9007199254740993",
    "'é😀'": "é😀",
}
EXACT = {"123456789012345678.90": "123456789012345678.90", "DATE '2024-03-01'": "2024-03-01"}
EXACT |= {"TIMESTAMP '2024-03-01 00:30:00'": "2024-03-01 00:30:00"}
VALUES = {
    "postgres": COMMON
    | EXACT
    | {
        "'{\"n\": 9007199254740993}'::jsonb": '{"n": 9007199254740993}',
        "'NaN'::float8": "NaN",
        "interval '1 mon'": "1 mon",
        "'infinity'::date": "infinity",
        r"'\x00ff'::bytea": r"\x00ff",
        "true": True,
        "ARRAY[1, 2]": "{1,2}",
    },
    "mysql": COMMON
    | EXACT
    | {
        "JSON_OBJECT('n', 9007199254740993)": '{"n": 9007199254740993}',
        "UNHEX('00ff')": r"\x00ff",
        "CAST('100:00:00' AS TIME)": "100:00:00",
        "1.5e0": "1.5",
    },
    "sqlite": COMMON | {"x'00ff'": r"\x00ff", "0.1 + 0.2": "0.30000000000000004", "9e999": "Inf"},
}
ENDLESS = {
    "postgres": "SELECT generate_series(1, 1000000000000) n, repeat('x', 50)",
    "mysql": "SELECT REPEAT('x', 90) FROM many a, many b",
    "sqlite": "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s) SELECT n FROM s",
}


def marks(engine, sql):
    for number in range(1, sql.count("{}") + 1):
        sql = sql.replace("{}", f"${number}" if engine == "postgres" else "?", 1)
    return sql


def test_values_are_exact(query, engine):
    assert query(f"SELECT {', '.join(VALUES[engine])}")["rows"] == [list(VALUES[engine].values())]


def test_no_column_or_result_is_lost(query, database):
    first, second = query("SELECT 1 x, 2 x; SELECT id, n FROM t WHERE id = 0")["results"]
    assert ([column["name"] for column in first["columns"]], first["rows"]) == (["x", "x"], [[1, 2]])
    assert [column["name"] for column in second["columns"]] == ["id", "n"]
    assert (second["rows"], second["row_count"], second["rows_affected"]) == ([], 0, None)


def test_parameters_stay_values(query, engine, site):
    text = "it's \\' 100% ? $1"
    reply = query(marks(engine, "SELECT '%s ? $9', {}, {}, {}, {} LIMIT {}"), text, -5, None, {"a": [1]}, 1)
    assert reply["rows"] == [["%s ? $9", text, -5, None, '{"a": [1]}']]
    assert site.wait_for_call(lambda call: call["id"] == reply["id"])["input"].endswith('{"a": [1]}, 1]')
    results = query(marks(engine, "SELECT {}; SELECT {}"), "a", "b")["results"]
    assert [result["rows"] for result in results] == [[["a"]], [["b"]]]
    assert "Placeholders here" in query("SELECT 1", 1, expect="rejected")["reason"]


@only("postgres")
def test_a_list_is_an_array_or_json_and_own_types_are_named(query, database):
    assert query("SELECT $2::jsonb FROM t WHERE id = ANY($1)", [2, 9], ["a"])["rows"] == [['["a"]']]
    database.sql("CREATE TYPE mood AS ENUM ('ok')")
    columns = query("SELECT 'ok'::mood, ARRAY[1], 1.5")["columns"]
    assert [column["type"] for column in columns] == ["mood", "int4[]", "numeric"]


def test_an_endless_result_stops_at_max_rows(query, engine, database, site):
    if engine == "mysql":
        database.sql("CREATE TABLE many SELECT a.id FROM t a, t b, t c, t d, t e, t f, t g, t h, t i")
    query("SELECT 1")
    before = site.daemon.memory_info().rss
    reply = query(ENDLESS[engine])
    assert (reply["row_count"], reply["truncated"]) == (200, True)
    first, second = query(f"{ENDLESS[engine]} LIMIT 999999999; SELECT 7", max_rows=10**9)["results"]
    assert (first["truncated"], second["rows"]) == (True, [[7]])
    assert site.daemon.memory_info().rss - before < 50e6
    assert engine == "sqlite" or not database.running(ENDLESS[engine])
    assert query("SELECT * FROM t", max_rows=3)["truncated"] is False


@only("postgres", "sqlite")
def test_max_rows_does_not_cut_a_write_short(query, database):
    reply = query("UPDATE t SET n = 0 RETURNING id", max_rows=1)
    assert (reply["row_count"], reply["truncated"], reply["rows_affected"]) == (1, True, 3)
    assert database.sql("SELECT sum(n) FROM t") == [(0,)]


@only("postgres")
def test_rows_that_are_slow_to_mask_hold_up_no_other_call(query, agent):
    slow = "SELECT n || repeat(' -p', 50) || ' password=Maple-Orbit-41' FROM generate_series(1, 100) n"
    call = query(f"{slow}; " * 6 + "SELECT pg_advisory_lock(1)", wait=0, expect="running")["id"]
    # The results are masked after the commit, so only an answer given meanwhile says both.
    seen = []
    while (reply := agent.call("operation_get", operation_id=call, wait=0.01))["status"] == "running":
        seen.append(reply.get("committed"))
    assert seen.count(True) > 2
    assert reply["results"][1]["rows"][0][0].endswith(" -p password=[masked:password]")


def test_secret_columns_are_masked_under_any_alias(query):
    inner = "SELECT 'p1' password_hash, 'p2' ssn, 'p3' card_no, 'ann' who"
    [row] = query(f"SELECT password_hash AS a, ssn, card_no, who FROM ({inner}) u")["rows"]
    assert row == ["[masked:column]"] * 3 + ["ann"]


@only("postgres")
def test_secret_columns_are_masked_inside_whole_rows(query, database):
    database.sql("CREATE TABLE people (id bigint NOT NULL, ssn text, api_key int, people text)")
    database.sql("INSERT INTO people VALUES (9007199254740993, 'plum', 7654321, 'ann')")
    packed = '{"id":9007199254740993,"ssn":"[masked:column]","api_key":"[masked:column]","people":"ann"}'
    assert query("SELECT row_to_json(p), people FROM people p")["rows"] == [[packed, "ann"]]
    assert query("SELECT t FROM t WHERE id = 1")["rows"] == [["(1,10)"]]
    for sql in (
        "SELECT p FROM people p",
        "SELECT p::text AS x FROM t, public.people AS p",
        "SELECT ROW(p.*) FROM t JOIN people p ON true",
        "SELECT array_agg(s) FROM (SELECT * FROM people) s",
        "WITH c AS (SELECT * FROM people) SELECT c FROM c",
        "SELECT jsonb_pretty(jsonb_agg(p)) FROM people p",
        "SELECT e.* FROM people p, jsonb_each_text(to_jsonb(p)) e",
        "SELECT to_jsonb(p) ->> 'ssn' FROM people p",
        "UPDATE people p SET id = 1 RETURNING p",
    ):
        rows = str(query(sql)["rows"])
        assert ("[masked:" in rows, "plum" in rows, "7654321" in rows) == (True, False, False), sql
    assert "plum" not in query("UPDATE people SET id = NULL", expect="error")["reason"]


@only("postgres", "mysql")
def test_an_error_does_not_quote_a_secret_column(query, database):
    database.sql(
        "CREATE TABLE cards (id int, ssn varchar(20), who varchar(20) UNIQUE, CONSTRAINT cards_ssn_uq UNIQUE (ssn))"
    )
    database.sql("INSERT INTO cards VALUES (1, 'a'') \"plum', 'ann'), (2, 'pear', 'bob')")
    for sql in (
        "INSERT INTO cards SELECT * FROM cards WHERE id = 1",
        "UPDATE cards SET ssn = (SELECT min(x) FROM (SELECT DISTINCT ssn x FROM cards) c)",
        "UPDATE cards SET id = CAST(ssn AS decimal)",
    ):
        assert "plum" not in query(sql, expect="error")["reason"]
    assert "[masked:column]" in query("UPDATE cards SET ssn = 'pear'", expect="error")["reason"]
    assert "ann" in query("UPDATE cards SET who = 'ann'", expect="error")["reason"]


@only("mysql")
@pytest.mark.parametrize(
    ("sql", "shown"),
    [
        ("INSERT INTO by_key SELECT * FROM by_key", "[masked:column]' for key 'by_key.PRIMARY"),
        ("INSERT INTO by_pair SELECT * FROM by_pair", "[masked:column]"),
        ("INSERT INTO by_expression SELECT * FROM by_expression", "[masked:column]"),
        ("CREATE TEMPORARY TABLE x LIKE by_key; INSERT x TABLE by_key; INSERT x TABLE by_key", "[masked:"),
        ("SET lc_messages = 'de_DE'; INSERT INTO by_key SELECT * FROM by_key", "[masked:column]"),
        ("INSERT INTO t SELECT * FROM t", "Duplicate entry '1'"),
        ("UPDATE t SET n = 7; ALTER TABLE t ADD UNIQUE (n)", "Duplicate entry '7'"),
    ],
)
def test_a_duplicate_key_is_judged_by_the_columns_of_its_index(query, database, sql, shown):
    keys = {
        "key": "PRIMARY KEY (ssn)",
        "pair": "UNIQUE uq (id, ssn)",
        "expression": "UNIQUE uq ((lower(ssn)))",
    }
    for name, key in keys.items():
        database.sql(
            f"CREATE TABLE IF NOT EXISTS by_{name} (id int, ssn varchar(20), {key}) SELECT 1 id, 'plum' ssn"
        )
    reason = query(sql, expect="error")["reason"]
    assert shown in reason
    assert "plum" not in reason


@only("sqlite")
def test_a_sqlite_column_has_the_type_of_its_values(query):
    assert [column["type"] for column in query("SELECT NULL, 1")["columns"]] == ["null", "integer"]


@only("postgres")
@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("SELECT nn FROM t", 'at character 8). Hint: Perhaps you meant to reference the column "t.n"'),
        ("COPY t TO STDOUT", "COPY"),
    ],
)
def test_the_server_s_error_reaches_the_agent(query, database, sql, said):
    assert said in query(sql, expect="error")["reason"]
    assert query("SELECT 1")["rows"] == [[1]]


@only("postgres", "mysql")
def test_a_client_s_command_is_not_held_for_approval(query, engine):
    sql = {"postgres": "\\d+ t", "mysql": "SHOW CREATE TABLE t\\G"}[engine]
    assert "db_schema" in query(sql, on="-ask", wait=0, expect="rejected")["reason"]


def test_a_call_with_the_wrong_tool_is_in_the_history_without_values(site, agent):
    save(site, "mistaken", "ssh://nobody@127.0.0.1:1")
    for tool, connection, arguments in (
        ("db_query", "mistaken", {"sql": "SELECT 'plum', $1", "params": ["plum"]}),
        ("ssh_exec", "sqlite", {"command": "ls"}),
    ):
        reply = agent.call(tool, connection=connection, **arguments)
        [entry] = agent.call("history_list", connection=connection, limit=1)["entries"]
        assert (entry["id"], entry["status"], entry["command"]) == (reply["id"], "rejected", tool)
        assert "plum" not in str(entry)
