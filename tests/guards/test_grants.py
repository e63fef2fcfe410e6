"""An offered grant is no wider than it reads, and never covers what was denied."""

import getpass
import sqlite3
from contextlib import closing

import pytest

from bridgelog.connectors.sql.classifier.statements import analyse
from bridgelog.connectors.winrm.classifier import classify as classify_powershell
from bridgelog.guards.patterns import suggest_pattern
from bridgelog.guards.shell.classifier import ShellClassifier


@pytest.fixture(scope="module")
def shop(guarded, tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "shop.db"
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, status, note)")
    guarded.run("add", "shop", f"sqlite://{path}", "--mode", "ask")


@pytest.fixture
def sql(agent, shop):
    return lambda text, wait=0: agent.call("db_query", connection="shop", sql=text, wait=wait)


@pytest.fixture
def shell(agent):
    return lambda text, wait=0: agent.call("ssh_exec", connection="web", command=text, wait=wait)


def is_held(reply):
    return reply["status"] == "awaiting_approval"


def grant(guarded, agent, reply, *flags):
    guarded.run("approve", reply["id"], "--for", "15m", *flags)
    assert agent.call("operation_get", operation_id=reply["id"])["status"] == "ok"


@pytest.mark.parametrize("flags", [(), ("--allow", "UPDATE *")])
def test_no_grant_covers_an_update_of_every_row(guarded, agent, sql, flags):
    grant(guarded, agent, sql("UPDATE orders SET status = 'paid' WHERE id = 1"), *flags)
    for condition in ("id = 2", "1 = 1 AND id IN (3, 4)", "(id = 5 OR id = 6)", "\"ID\" = 7 AND note > 'x'"):
        assert sql(f"UPDATE orders SET note = 'x' WHERE {condition}", wait=20)["status"] == "ok"
    for rest in (
        "",
        "WHERE 1 = 1",
        "WHERE true",
        "WHERE id = id",
        "WHERE (id = 1 OR 1)",
        "WHERE 1 RETURNING id",
    ):
        assert is_held(sql(f"UPDATE orders SET status = 'lost' {rest}")), rest


@pytest.mark.parametrize("start", ["UPDATE orders SET note = 'x'", "DELETE FROM orders"])
def test_an_offered_grant_keeps_the_approved_filter(guarded, agent, sql, start):
    grant(guarded, agent, sql(f"{start} WHERE id = 1"))
    for condition in ("id = -2", "orders.id IN (3, '4')", "status = 'new' AND (id = 5 OR id = 6)"):
        assert sql(f"{start} WHERE {condition}", wait=20)["status"] == "ok", condition
    for condition in (
        "id > 0",
        "id >= 1",
        "id <> 1",
        "id IS NOT NULL",
        "NOT id = 1",
        "id NOT IN (1)",
        "1 = 1 OR id = 1",
        "id = 1 OR id > 1",
        "id = 1 = 0",
        "id = id + 0",
        "status = 'new'",
        "id IN (SELECT id FROM orders)",
        "(SELECT 1 FROM orders WHERE 1 AND id = 1)",
        "CASE WHEN 1 AND id = 1 AND 1 THEN 1 ELSE 1 END",
    ):
        reply = sql(f"{start} WHERE {condition}")
        assert is_held(reply), condition
        agent.call("operation_cancel", operation_id=reply["id"])


@pytest.mark.parametrize(
    ("approved", "wider"),
    [
        ("ALTER TABLE orders ADD COLUMN extra", "ALTER TABLE orders DROP COLUMN note"),
        ("DELETE FROM orders WHERE id < 5", "DELETE FROM orders WHERE id < 5000"),
        ("DELETE FROM orders WHERE id = 8 AND note = 'x'", "DELETE FROM orders WHERE note = 'x'"),
        (
            "UPDATE orders SET note = 1 WHERE id = 1",
            "UPDATE orders SET note = 1 FROM (SELECT 1 AS id) AS other WHERE other.id = 1",
        ),
        ("INSERT INTO orders (id) VALUES (10)", "INSERT OR REPLACE INTO orders (id) VALUES (10)"),
        (
            "INSERT INTO orders (id) VALUES (11)",
            "INSERT INTO orders (id) VALUES (11) ON CONFLICT DO UPDATE SET note = 1",
        ),
    ],
)
def test_an_offered_grant_is_for_the_same_kind_of_statement(guarded, agent, sql, approved, wider):
    grant(guarded, agent, sql(approved))
    assert is_held(sql(wider))


def test_a_table_under_another_search_path_is_another_table():
    plain, moved = (
        analyse(f"{start}DELETE FROM t WHERE id = 1", "postgresql")[-1].action
        for start in ("", "SET search_path = b; ")
    )
    assert plain.variant != moved.variant


@pytest.mark.parametrize(
    "actions",
    [
        *(
            [analyse(text, "postgresql")[0].action]
            for text in ("DROP TABLE a, b", "DROP TABLE a CASCADE", "DO $$ BEGIN END $$", "DELETE FROM a")
        ),
        ShellClassifier().classify("cat a.yml | kubectl apply -f -"),
        classify_powershell(r"Get-ChildItem C:\tmp\a | Remove-Item"),
    ],
)
def test_nothing_is_offered_when_the_words_do_not_say_what_changes(actions):
    assert {suggest_pattern(action) for action in actions if action.effect == "write"} == {None}


def test_no_grant_covers_a_delete_of_every_row_through_a_client(guarded, agent, shell, tmp_path):
    filtered = shell(f"sqlite3 {tmp_path}/none.db 'DELETE FROM a WHERE id = 1'")
    guarded.run("approve", filtered["id"], "--allow", "sqlite3 *")
    assert not is_held(shell(f"sqlite3 {tmp_path}/none.db 'DELETE FROM a WHERE id = 2'", wait=20))
    assert is_held(shell(f"sqlite3 {tmp_path}/none.db 'DELETE FROM a'"))


def test_an_offered_wildcard_stays_out_of_subfolders(guarded, agent, shell, tmp_path):
    grant(guarded, agent, shell(f"touch {tmp_path}/a"))
    assert is_held(shell(f"touch {tmp_path}/deeper/b"))


def test_a_grant_to_append_does_not_cover_overwriting(guarded, agent, shell, tmp_path):
    grant(guarded, agent, shell(f"echo a >> {tmp_path}/log"))
    assert shell(f"echo b >> {tmp_path}/other", wait=20)["status"] == "ok"
    assert is_held(shell(f"echo c > {tmp_path}/log"))


def test_a_grant_to_upload_a_file_does_not_cover_a_folder(guarded, agent, tmp_path):
    (guarded.project / "site").mkdir()
    (guarded.project / "site/page").touch()

    def upload(source, name, wait=0):
        paths = {"local_path": source, "remote_path": f"{tmp_path}/{name}"}
        return agent.call("ssh_transfer", connection="web", direction="upload", wait=wait, **paths)

    grant(guarded, agent, upload("site/page", "a"))
    assert upload("site/page", "b", wait=20)["status"] == "ok"
    assert is_held(upload("site", "c"))


def test_a_denied_command_is_held_again_until_it_is_approved(guarded, agent, shell, tmp_path):
    keep = tmp_path / "keep.db"
    keep.touch()
    guarded.run("deny", shell(f"rm -f {keep}")["id"])
    grant(guarded, agent, shell(f"rm -f {tmp_path}/old"), "--allow", "rm *")
    for again in (
        f"rm -f {keep}",
        f"rm  '{keep}'",
        f"rm -fv {tmp_path}//./keep.db",
        f"timeout 5 rm {tmp_path}/x {keep}",
    ):
        assert is_held(shell(again)), again
    assert shell(f"rm -f {tmp_path}/other", wait=20)["status"] == "ok"
    assert keep.exists()

    guarded.run("approve", shell(f"rm -f {keep}")["id"])
    assert shell(f"rm -f -v {keep}", wait=20)["status"] == "ok"


def test_a_denied_statement_is_held_again(guarded, agent, sql):
    guarded.run("deny", sql("DELETE FROM orders WHERE id = 77 -- tidy up")["id"])
    grant(guarded, agent, sql("DELETE FROM orders WHERE id = 78"))
    assert is_held(sql('delete /* again */ from "orders" where (77=ID);'))
    assert sql("DELETE FROM orders WHERE id = 79", wait=20)["status"] == "ok"


def test_the_records_of_a_granted_write_name_who_gave_the_grant(guarded, agent, shell, tmp_path):
    grant(guarded, agent, shell(f"touch {tmp_path}/a"))
    call_id, me = shell(f"touch {tmp_path}/b", wait=20)["id"], getpass.getuser()
    live = guarded.wait_for_call(lambda call: call["id"] == call_id)
    audited = next(call for call in guarded.json("audit")["calls"] if call["id"] == call_id)
    for record in (live, audited, guarded.json("history")["commands"][0]):
        assert (record["id"], record["approved_by"], record["rule"]) == (call_id, me, "grant")
    assert f"under a grant from {me}" in guarded.run("activity").stdout
