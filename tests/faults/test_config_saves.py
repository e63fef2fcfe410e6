"""An editor saves `config.toml` in place, so that it is empty or half written for a moment."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.waiting import eventually


@pytest.fixture
def config(bridge):
    with closing(sqlite3.connect(bridge.project / "shop.db")) as database:
        database.execute("CREATE TABLE t (n)")
    bridge.home.mkdir(mode=0o700)
    (path := bridge.home / "config.toml").write_text(
        f'version = 1\n[connections.shop]\ntarget = "sqlite://{bridge.project}/shop.db"\nmode = "read-only"\n'
    )
    return path


def modes(agent):
    return [each["mode"] for each in agent.call("connections_list")["connections"]]


def test_a_save_in_progress_changes_nothing(bridge, config):
    agent, text = bridge.agent(), config.read_text()
    for length in (0, 5, text.index("[conn"), text.index("mode")):
        config.write_text(text[:length])
        assert modes(agent) == ["read-only"]
        config.write_text(text)
    aside = config.rename(config.with_suffix(".toml~"))
    assert modes(agent) == ["read-only"]
    aside.rename(config)
    assert [line["text"] for line in bridge.json("activity")["lines"]] == [
        "Connection added, in read-only mode"
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can tell that a file is open for writing")
def test_a_command_waits_for_the_editor_and_keeps_what_it_wrote(bridge, config):
    agent, text = bridge.agent(), "# Edited\n" + config.read_text()
    cut = text.index("mode")
    with config.open("w") as editor:
        editor.write(text[:cut])
        editor.flush()
        adding = bridge.spawn("add", "other", f"sqlite://{bridge.project}/shop.db", "--mode", "full")
        with pytest.raises(subprocess.TimeoutExpired):
            adding.wait(3)
        assert modes(agent) == ["read-only"]
        editor.write(text[cut:])
    assert adding.wait() == 0
    assert config.read_text().startswith(text)
    assert sorted(modes(agent)) == ["full", "read-only"]


def test_a_file_that_stays_empty_takes_effect(bridge, config):
    agent = bridge.agent()
    config.write_text("")
    eventually(lambda: modes(agent) == [])
    assert "Connection shop removed" in bridge.run("activity").stdout


def test_a_permission_that_is_deleted_from_the_end_goes_at_once(bridge, config):
    text = config.read_text().replace("read-only", "ask")
    config.write_text(text + '[rules]\nallow = ["*"]\n')
    agent, write = bridge.agent(), {"connection": "shop", "sql": "INSERT INTO t VALUES (1)"}
    assert agent.call("db_query", **write)["status"] == "ok"
    config.write_text(text)
    assert agent.call("db_query", **write, wait=0.2)["status"] == "awaiting_approval"
