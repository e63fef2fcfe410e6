import sqlite3
from contextlib import closing

from tests.support.http_agent import HttpAgent


def test_a_token_agent_cannot_pass_for_a_local_one(bridge):
    bridge.agent("deploy-bot").call("connections_list")
    assert "reserved" in bridge.run("agents", "add", "claude-code", code=1).stderr
    wide = "\N{FULLWIDTH LATIN SMALL LETTER C}laude-code"
    for name in (
        " claude-code ",
        "Claude  Code",
        "CLAUDE_CODE",
        wide,
        "codex-cli",
        "Gemini CLI",
        "Deploy Bot",
    ):
        refused = bridge.http.post("/api/me/agents", json={"name": name})
        assert (refused.status_code, "reserved" in refused.json()["error"]) == (409, True)
    bridge.run("agents", "add", "claude-code-ci")


def rename_as_in_an_older_home(bridge):
    bridge.run("stop", code=None)
    with closing(sqlite3.connect(bridge.home / "bridgelog.db")) as database, database:
        database.execute("UPDATE agents SET name = 'claude-code'")
        database.execute("UPDATE pauses SET agent = 'claude-code', agent_name = 'claude-code'")


def agents(bridge):
    listed = bridge.json("agents", "list")["agents"]
    return {(each["name"], each["kind"], each["profile"], each["active"]) for each in listed}


def test_a_revoked_namesake_no_longer_locks_the_cli_out(bridge):
    bridge.run("agents", "add", "ci")
    bridge.run("agents", "revoke", "ci")
    rename_as_in_an_older_home(bridge)
    for name in ("alias", None):
        assert bridge.agent(name, client="claude-code").call("connections_list")["status"] == "ok"
    assert ("claude-code 2", "token", "standard", False) in agents(bridge)


def test_an_active_namesake_and_the_cli_both_keep_its_limits(bridge):
    token = bridge.json("agents", "add", "ci", "--profile", "read-only")["token"]
    bridge.http.post("/api/pause", json={"agent": "ci"}).raise_for_status()
    rename_as_in_an_older_home(bridge)
    bridge.run("start")
    assert agents(bridge) == {
        ("claude-code", "local", "read-only", True),
        ("claude-code 2", "token", "read-only", True),
    }
    assert {pause["agent"] for pause in bridge.json("approvals")["pauses"]} == {
        "claude-code",
        "claude-code 2",
    }
    with HttpAgent(bridge.http.base_url, token) as agent:
        assert agent.call("connections_list")["status"] == "ok"
