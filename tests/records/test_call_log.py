import csv
import io
import json
import sqlite3
from concurrent.futures import wait
from contextlib import closing

import pytest

from benchmarks.audit import count_after_crashes
from tests.support.agent import DEADLINE


@pytest.fixture(scope="module")
def logged(served, sshd):
    sshd.add_to(served, "careful", "--no-check", mode="ask")
    return served


def rows_of(bridge, agent):
    return bridge.http.get(f"/api/me/agents/{agent}", params={"limit": 100}).json()["calls"][::-1]


def test_every_call_but_ping_has_one_row(logged):
    agent = logged.agent("each")
    agent.call("ping")
    replies = [
        agent.call("connections_list"),
        agent.call("ssh_exec", connection="web", command="true"),
        agent.call("ssh_exec", connection="web", command="touch /no/such/folder"),
        agent.call("ssh_exec", connection="web", command="sleep 9", timeout=0.1),
        agent.call("ssh_exec", connection="web", ticket_id=7, user_ids=[1, 2], order_id="text"),
        agent.call("ssh_exec", connection="nowhere", command="true"),
        agent.call("ssh_transfer", connection="web", direction="upload", local_path="/etc", remote_path="x"),
        agent.call("ssh_exec", connection="web", command="\ud800"),
        agent.reply(agent.request("tools/call", {"name": "ssh_exec", "arguments": ["text"]})),
        agent.call("no_such_tool " + "x" * 500),
    ]
    rows = rows_of(logged, "each")
    assert [(row["id"], row["status"]) for row in rows] == [
        (reply["id"], reply["status"]) for reply in replies
    ]
    assert [row["result"] for row in rows] == ["ok", "ok", "error", "error", *["rejected"] * 6]
    assert [row["writes"] for row in rows] == [False, False, True, False, *[None] * 6]
    assert rows[4]["references"] == {"connection": "web", "ticket_id": 7, "user_ids": [1, 2]}
    assert rows[4]["fields"] == ["connection", "ticket_id", "user_ids", "order_id"]
    assert rows[5]["references"] == {}
    assert len(rows[-1]["tool"]) == 64
    assert {(row["agent"], row["profile"]) for row in rows} == {("each", "standard")}

    page = logged.http.get("/api/me/agents/each").json()
    assert page["summary_24h"] == {"total": 10, "ok": 2, "error": 2, "rejected": 6, "writes": 1}
    assert (page["working"], page["active"]) == (True, True)


def test_a_held_call_is_written_when_it_ends_with_its_approver(logged, tmp_path):
    agent = logged.agent("held")
    held = agent.call("ssh_exec", connection="careful", command=f"touch {tmp_path}/x", wait=0)["id"]
    page = logged.http.get("/api/me/agents/held").json()
    assert (page["calls"], [operation["id"] for operation in page["operations"]]) == ([], [held])

    logged.http.post(f"/api/approvals/{held}/approve")
    agent.call("operation_get", operation_id=held)
    write, get = rows_of(logged, "held")
    assert (write["id"], write["approved_by"]) == (held, write["human"])
    assert get["references"] == {"operation_id": held}


def test_pages_go_backwards_without_gaps(logged):
    agent = logged.agent("busy")
    ids = [agent.call("connections_list")["id"] for _ in range(130)][::-1]
    assert len(logged.http.get("/api/me/agents/busy", params={"limit": 999}).json()["calls"]) == 100
    seen, cursor = [], ""
    while cursor is not None:
        page = logged.http.get("/api/me/agents/busy", params={"cursor": cursor}).json()
        assert ("summary_24h" in page) == (not seen)
        assert len(page["calls"]) in (30, 10)
        seen += [row["id"] for row in page["calls"]]
        cursor = page["next"]
    assert seen == ids
    assert [row["id"] for row in logged.json("audit", "--limit", 3)["calls"]] == ids[:3]
    assert logged.http.get("/api/me/agents/busy", params={"cursor": "x"}).status_code == 400


def test_exports_are_safe_in_a_spreadsheet(logged):
    logged.agent("exported").call("=HYPERLINK(1)")
    [row] = csv.DictReader(
        io.StringIO(logged.run("audit", "export", "--format", "csv", "--agent", "exported").stdout)
    )
    assert row["tool"] == "'=HYPERLINK(1)"
    assert json.loads(logged.run("audit", "export", "--agent", "exported").stdout)["tool"] == "=HYPERLINK(1)"


def test_writes_are_rejected_while_the_log_cannot_be_written(logged, tmp_path):
    agent = logged.agent("blocked")
    agent.call("ping")
    with closing(sqlite3.connect(logged.home / "audit.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        write = agent.call("ssh_exec", connection="web", command=f"touch {tmp_path}/x")
        read = agent.call("ssh_exec", connection="web", command="true")
    assert (write["status"], read["status"]) == ("rejected", "ok")
    assert not (tmp_path / "x").exists()
    assert agent.call("ssh_exec", connection="web", command=f"touch {tmp_path}/x")["status"] == "ok"
    assert len(rows_of(logged, "blocked")) == 3


def test_a_killed_daemon_leaves_each_call_once(logged, gate, tmp_path):
    agent = logged.agent("killed")
    command = f"echo killed | tee {tmp_path}/x; {gate.wait}"
    running = agent.begin("ssh_exec", connection="web", command=command)
    logged.wait_for_call(lambda call: call["output"] == "killed\n")
    logged.daemon.suspend()
    unread = agent.begin("connections_list")
    # The relay answers this by itself, so it has passed on the call before it.
    agent.send("{")
    while not agent.unasked:
        assert not wait([unread], timeout=0.01).done
    logged.kill_daemon()
    gate.open()
    lost = [agent.reply(running)["id"], agent.reply(unread)["id"]]
    before_restart = logged.json("audit", "--writes", "--limit", 1)
    assert [row["id"] for row in before_restart["calls"]] == lost[:1]

    assert agent.call("operation_get", operation_id=lost[0], wait=DEADLINE)["status"] == "ok"
    assert [(row["id"], row["status"]) for row in rows_of(logged, "killed")[:-1]] == [
        (lost[0], "unknown"),
        (lost[1], "rejected"),
    ]
    assert logged.http.get("/api/history").json()["commands"][0]["command"] == command
    assert [line["text"] for line in logged.http.get("/api/activity").json()["lines"][:2]] == [
        "Shell command executed",
        "Shell command lost, with an unknown outcome",
    ]
    assert logged.json("audit", "verify")["ok"] is True


def test_a_read_keeps_its_outcome_when_the_daemon_is_killed_before_its_row_is_chained(logged):
    agent = logged.agent("answered")
    agent.call("ping")
    with closing(sqlite3.connect(logged.home / "audit.db")) as other:
        other.execute("CREATE TRIGGER stall BEFORE INSERT ON calls BEGIN SELECT RAISE(FAIL, 'stalled'); END")
        reply = agent.call("ssh_exec", connection="web", command="true")
        logged.kill_daemon()
        other.execute("DROP TRIGGER stall")
    [before_restart] = logged.json("audit", "--agent", "answered", "--result", "ok")["calls"]
    assert (before_restart["id"], before_restart["duration_ms"]) == (reply["id"], reply["duration_ms"])
    assert logged.json("history", "web")["commands"][0]["id"] == reply["id"]

    agent.call("ping")
    assert rows_of(logged, "answered") == [before_restart]
    assert logged.http.get("/api/activity").json()["lines"][0]["text"] == "Shell command executed"


def test_45_agents_through_three_crashes_have_one_row_a_call(bridge, sshd):
    # `scripts/bench crashes` runs the same with more calls.
    counts = count_after_crashes(bridge, sshd, calls=800)
    assert counts["Calls answered"] == counts["Rows"] == 800
    assert counts["Of those, `unknown`"] > 0
    assert counts["Ran twice"] == counts["Calls without exactly one row"] == 0


def test_since_takes_a_date(logged):
    call_id = logged.agent("dated").call("connections_list")["id"]
    assert call_id in logged.run("audit", "export", "--since", "2001-02-03").stdout
    assert logged.json("audit", "--since", "2999-02-03T14:00")["calls"] == []


def test_a_mistyped_connection_is_named_and_a_removed_one_is_not(logged):
    typo = logged.run("audit", "--connection", "carefull", "--json")
    assert json.loads(typo.stdout) == {"calls": [], "next": None}
    assert "Did you mean careful" in typo.stderr
    assert "Did you mean careful" in logged.run("audit", "export", "--connection", "carefull").stderr

    logged.run("add", "gone", f"sqlite://{logged.project}/gone.db", "--no-check")
    call_id = logged.agent("removed").call("db_query", connection="gone", sql="SELECT 1")["id"]
    logged.run("remove", "gone")
    assert call_id in logged.run("audit", "--connection", "gone").stdout
    assert "no connection" not in logged.run("audit", "--connection", "gone", "--tool", "ssh_exec").stderr
