"""Each released version's home opens whole, and a newer one is refused. `scripts/freeze-home` writes them."""

import sqlite3
from contextlib import closing

import pytest

from bridgelog.core.errors import NewerHomeError
from bridgelog.daemon.versions import refuse_newer_home
from bridgelog.host.home import Home
from tests.released.freezing import HOMES, PASSWORD, thaw
from tests.telemetry import claude_rows

RELEASED = sorted(HOMES.iterdir())
PARTS = ["config.toml", "vault.json", *sorted(path.stem for path in RELEASED[-1].glob("*.gz"))]


def contents(home):
    return {path.name: path.read_bytes() for path in home.iterdir()}


def make_newer(path):
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 999")
    else:
        path.write_text("version = 999\n" if path.suffix == ".toml" else '{"version": 999}')


@pytest.mark.parametrize("frozen", RELEASED, ids=lambda path: path.name)
def test_a_released_home_opens_whole(bridge, frozen):
    thaw(frozen, bridge.home)
    assert bridge.run("mask", input=f"a {PASSWORD} b").stdout.startswith("a [masked:")
    # It fails unless the export is there.
    bridge.run("export", "remove", "audit")

    agent = bridge.agent(cwd="/")
    [shop] = agent.call("connections_list")["connections"]
    assert (shop["name"], shop["mode"]) == ("shop", "read-only")
    assert "DELETE FROM orders" in str(agent.call("history_list")["entries"])
    assert len(bridge.http.get("/api/approvals").json()["pauses"]) == 1
    assert "reporter" in bridge.run("agents", "list", "--json").stdout
    oldest = [(call["tool"], call["result"]) for call in bridge.json("audit")["calls"][-2:]]
    assert oldest == [("db_query", "rejected"), ("connections_list", "ok")]
    bridge.run("audit", "verify")
    [total] = bridge.json("stats", "--since", "all")["rows"]
    assert (total["requests"], total["output_tokens"]) == (1, 7)

    grown = claude_rows.write(bridge.project / "copy.jsonl", claude_rows.reply("frozen", "msg_1", 9))
    bridge.run("import", grown)
    [total] = bridge.json("stats", "--since", "all")["rows"]
    assert (total["requests"], total["output_tokens"]) == (1, 9)


@pytest.mark.parametrize("part", PARTS)
def test_any_newer_part_refuses_the_home(tmp_path, part):
    thaw(RELEASED[-1], home := tmp_path / "home")
    refuse_newer_home(Home(home))
    make_newer(home / part)
    before = contents(home)
    with pytest.raises(NewerHomeError, match=part):
        refuse_newer_home(Home(home))
    assert contents(home) == before


def test_commands_leave_a_newer_home_untouched(bridge):
    thaw(RELEASED[-1], bridge.home)
    make_newer(bridge.home / "history.db")
    before = contents(bridge.home)
    refusal = "history.db was written by a newer Bridgelog"
    assert refusal in bridge.run("remove", "shop", code=1).stderr
    assert refusal in bridge.run("import", code=1).stderr
    assert refusal in bridge.run("start", code=1).stderr
    assert contents(bridge.home).items() >= before.items()
