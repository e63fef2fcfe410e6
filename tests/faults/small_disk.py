"""The human's controls with the home on a full file system. Its test runs it in a mount namespace of its own."""

import sqlite3
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from tests.support.bridge import Bridge

_ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


def query(agent, sql="SELECT 1", **arguments):
    return agent.call("db_query", connection="shop", sql=sql, **arguments)


def check_controls(bridge, filler):
    bridge.run("people", "add", "dana")
    token = bridge.json("agents", "add", "ci")["token"]
    old, http = bridge.agent("old"), bridge.http
    held, endless = query(old, "INSERT INTO t VALUES (1)", wait=0), query(old, _ENDLESS, wait=0)
    with suppress(OSError):
        filler.write_bytes(bytes(64 << 20))

    assert "could not be saved yet" in bridge.run("pause").stderr
    paused = query(old, wait=0)
    assert paused["status"] == "awaiting_approval", paused
    bridge.run("deny", held["id"])
    bridge.run("cancel", endless["id"])
    bridge.run("resume")
    ends = [old.call("operation_get", operation_id=call["id"])["status"] for call in (held, endless, paused)]
    assert ends == ["rejected", "cancelled", "ok"], ends

    new, other = bridge.agent("new"), bridge.agent("other")
    assert query(new)["rows"] == query(other)["rows"] == [[1]]
    for name in ("old", "new", "ci"):
        assert "could not be saved yet" in bridge.run("agents", "revoke", name).stderr
    for agent in (old, new, bridge.agent("new")):
        assert "revoked" in query(agent)["reason"]
    assert http.post("/mcp", json={}, headers={"Authorization": f"Bearer {token}"}).status_code == 401
    bridge.run("people", "remove", "dana")
    assert len(http.get("/api/people").json()["people"]) == 1
    bridge.run("pause", "--agent", "other")
    assert "not saved yet" in str(http.get("/api/status").json()["problems"])

    filler.unlink()
    next(
        state
        for name, state in bridge.events()
        if name == "state" and "not saved" not in str(state["problems"])
    )
    bridge.kill_daemon()
    active = {agent["name"]: agent["active"] for agent in bridge.json("agents", "list")["agents"]}
    assert active == {"ci": False, "old": False, "new": False, "other": True}, active
    assert query(bridge.agent("other"), wait=0)["status"] == "awaiting_approval"
    assert len(bridge.json("people", "list")["people"]) == 1


if __name__ == "__main__":
    disk = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as elsewhere, Bridge(disk) as bridge:
        with closing(sqlite3.connect(shop := f"{elsewhere}/shop.db")) as database:
            database.execute("CREATE TABLE t (n)")
        bridge.run("add", "shop", f"sqlite://{shop}", "--mode", "ask")
        check_controls(bridge, disk / "filler")
