"""Calls of any size take the same steps, and are recorded before they are answered."""

import sqlite3
from contextlib import closing

import pytest

from bridgelog.config.model import Config, Connection
from bridgelog.connectors.registry import ConnectorRegistry
from bridgelog.core.calls import Person, Project, Session
from bridgelog.gateway import toolset
from bridgelog.gateway.rights import Rights
from bridgelog.host.home import Home
from tests.support.agent import DEADLINE

SCRIPT = "".join(f"DELETE FROM items WHERE id = {number};" for number in range(2000))


@pytest.fixture(scope="module")
def agent(shared_bridge):
    path = shared_bridge.project / "shop.db"
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE items (id INTEGER)")
    shared_bridge.run("add", "db", f"sqlite://{path}")
    return shared_bridge.agent()


def query(agent, sql, **more):
    return agent.call("db_query", connection="db", sql=sql, **more)


def test_a_read_is_in_the_audit_log_and_the_history_before_its_reply(shared_bridge, agent):
    query(agent, "SELECT 1")
    with (
        closing(sqlite3.connect(shared_bridge.home / "audit.db")) as audit,
        closing(sqlite3.connect(shared_bridge.home / "history.db")) as history,
    ):
        for _ in range(20):
            key = [query(agent, "SELECT 1")["id"]]
            assert audit.execute("SELECT status FROM calls WHERE id = ?", key).fetchall() == [("ok",)]
            assert history.execute("SELECT status FROM commands WHERE id = ?", key).fetchall() == [("ok",)]


def test_a_large_call_is_judged_before_it_is_answered_and_can_be_denied_then_approved(shared_bridge, agent):
    for answer, status in (("deny", "rejected"), ("approve", "ok")):
        held = query(agent, SCRIPT, wait=0)
        assert held["status"] == "awaiting_approval"
        assert query(agent, SCRIPT, wait=0)["id"] == held["id"]
        assert shared_bridge.http.get(f"/api/approvals/{held['id']}").json()["arguments"]["sql"] == SCRIPT
        shared_bridge.http.post(f"/api/approvals/{held['id']}/{answer}", json={}).raise_for_status()
        assert agent.call("operation_get", operation_id=held["id"])["status"] == status


def test_a_large_call_can_be_stopped_as_soon_as_it_is_in_the_journal(shared_bridge, agent):
    pending = agent.begin("db_query", connection="db", sql=f"DELETE FROM items WHERE id = -1;{SCRIPT * 5}")
    call = shared_bridge.wait_for_call(lambda call: "id = -1" in call["command"])
    shared_bridge.http.post(f"/api/calls/{call['id']}/cancel", json={}).raise_for_status()
    assert agent.reply(pending)["reason"] == "The user stopped the call before it ran."


@pytest.mark.parametrize("padding", [0, 20_000])
def test_a_mask_marker_is_found_at_any_depth(agent, padding):
    params = [{"list": [*range(padding), {"[masked:password]": 1}]}]
    assert query(agent, "INSERT INTO items VALUES (?)", params=params)["rule"] == "mask-marker"


@pytest.mark.parametrize(
    ("method", "params", "code"), [(7, {}, -32600), ("tools/list", {"cursor": "\ud800"}, -32700)]
)
def test_a_malformed_request_gets_an_error_and_the_session_goes_on(agent, method, params, code):
    assert agent.request(method, params).result(DEADLINE)["error"]["code"] == code
    assert agent.call("ping")["status"] == "ok"


def test_a_tool_that_is_not_always_listed_needs_a_connection(tmp_path, monkeypatch):
    monkeypatch.setattr(toolset, "_ALWAYS_LISTED", ("ssh_exec",))
    tools = toolset.Toolset(ConnectorRegistry(Home(tmp_path)), [])
    session = Session("s", "a", "a", Project(tmp_path, tmp_path), tmp_path, "id", Person(1, "owner"), "cli")

    def listed(**connections):
        return {tool.name for tool in tools.listed(Rights(session, Config(connections=connections), ()))}

    assert listed() == {"ssh_exec"}
    assert listed(db=Connection(target="sqlite:///shop.db")) == {"ssh_exec", "db_query", "db_schema"}
