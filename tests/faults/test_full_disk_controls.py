"""The human's controls, with the home on a full file system."""

import sqlite3
import tempfile
from contextlib import closing

import pytest

from bridgelog.host.home import Home
from bridgelog.identity.directory import Directory
from tests.api.phone.client import PhoneClient
from tests.faults.small_disk import fill, on_a_small_disk
from tests.mcp.http.test_oauth import App
from tests.support.bridge import Bridge
from tests.support.http import http_client

_SYNCHRONOUS_FULL = 2
_ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


def query(agent, sql="SELECT 1", **arguments):
    return agent.call("db_query", connection="shop", sql=sql, **arguments)


def check_lists(bridge):
    active = {agent["name"]: agent["active"] for agent in bridge.json("agents", "list")["agents"]}
    assert active == {"ci": False, "old": False, "new": False, "other": True}, active
    assert len(bridge.json("people", "list")["people"]) == 1


def check_controls(bridge, disk):
    bridge.run("people", "add", "dana")
    token = bridge.json("agents", "add", "ci")["token"]
    old = bridge.agent("old")
    held, endless = query(old, "INSERT INTO t VALUES (1)", wait=0), query(old, _ENDLESS, wait=0)
    filler = fill(disk)
    http = bridge.http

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
    check_lists(bridge)
    assert "not saved yet" in str(http.get("/api/status").json()["problems"])

    filler.unlink()
    next(
        state
        for name, state in bridge.events()
        if name == "state" and "not saved" not in str(state["problems"])
    )
    bridge.kill_daemon()
    check_lists(bridge)
    assert query(bridge.agent("other"), wait=0)["status"] == "awaiting_approval"
    assert bridge.http.get("/api/status").status_code == 200


def agents_and_calls(disk):
    with tempfile.TemporaryDirectory() as elsewhere, Bridge(disk) as bridge:
        with closing(sqlite3.connect(shop := f"{elsewhere}/shop.db")) as database:
            database.execute("CREATE TABLE t (n)")
        bridge.run("add", "shop", f"sqlite://{shop}", "--mode", "ask")
        check_controls(bridge, disk)


def phones_oauth_and_sign_ins(disk):
    with Bridge(disk) as bridge, http_client() as http:
        bridge.run("start")
        http.base_url = bridge.http.base_url
        phone = PhoneClient(bridge.http.post("/api/phone/pairing", json={"listen": "127.0.0.1:0"}).json())
        assert phone.scan() == 200
        bridge.http.post("/api/phone/pairing/confirm", json={"code": phone.code}).raise_for_status()
        app = App(bridge, http)
        revoked, leaving = (app.redeem(app.code(name)) for name in ("revoked", "leaving"))
        filler = fill(disk)

        assert phone.connect() == 200
        assert "could not be saved yet" in bridge.run("phone", "revoke", "Pixel").stderr
        assert phone.connect() != 200
        bridge.run("phone", "--off")
        assert not bridge.http.get("/api/phone").json()["on"]

        assert app.gets_in(revoked)
        assert app.gets_in(leaving)
        bridge.run("agents", "revoke", "revoked")
        http.post("/revoke", data={"client_id": app.id, "token": leaving["refresh_token"]}).raise_for_status()
        for tokens in (revoked, leaving):
            assert not app.gets_in(tokens)
            assert app.refresh(tokens)["error"] == "invalid_grant"

        replaced, link = bridge.sign_in_link(), bridge.sign_in_link()
        assert "expired" in http.get(replaced).headers["location"]
        http.get(link)
        cookies = dict(http.cookies)
        http.post("/api/sign-out").raise_for_status()
        assert "expired" in http.get(link).headers["location"]
        http.cookies = cookies
        assert http.get("/api/status").status_code == 401

        filler.unlink()
        bridge.run("stop")
        bridge.run("start")
        assert bridge.http.get("/api/phone").json()["devices"] == []
        assert not any(agent["active"] for agent in bridge.json("agents", "list")["agents"])


@pytest.mark.parametrize("scenario", [agents_and_calls, phones_oauth_and_sign_ins])
def test_the_controls_work_on_a_full_disk_and_are_saved_later(scenario, tmp_path):
    on_a_small_disk(scenario, tmp_path)


def test_each_commit_of_a_revocation_or_pause_is_synced(tmp_path):
    with closing(Directory(Home(tmp_path / "home"), clis=[]).database) as database:
        assert database.execute("PRAGMA synchronous").fetchone()[0] == _SYNCHRONOUS_FULL
