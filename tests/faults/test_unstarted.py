"""What an agent and the records say of a call when the daemon is killed or frozen."""

import signal
import sqlite3
import sys
import threading
from contextlib import closing, contextmanager

import httpx2
import pytest

from tests.ssh.helpers import save
from tests.support.agent import LEGACY, MODERN
from tests.support.http_agent import HttpAgent
from tests.support.waiting import eventually


@pytest.fixture
def agent(bridge, sshd):
    save(bridge, "web", sshd)
    save(bridge, "guarded", sshd, mode="ask")
    return bridge.agent()


@contextmanager
def frozen(bridge):
    (daemon := bridge.daemon).send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.send_signal(signal.SIGCONT)


def statuses(bridge):
    """Of the audit log and of the history, by id."""
    lists = bridge.json("audit")["calls"], bridge.json("history")["commands"]
    return [{row["id"]: row["status"] for row in rows} for rows in lists]


def held(bridge, text):
    return bridge.wait_for_call(
        lambda call: text in call["command"] and call["status"] == "awaiting_approval"
    )["id"]


def await_notes(bridge, count):
    with closing(sqlite3.connect(bridge.home / "audit.db")) as database:
        eventually(lambda: database.execute("SELECT count(*) FROM in_flight").fetchone()[0] == count)


def test_after_a_kill_only_a_call_that_started_is_unknown(bridge, agent, gate, tmp_path):
    approved = agent.begin("ssh_exec", connection="guarded", command=f"touch {tmp_path}/begun; {gate.wait}")
    bridge.run("approve", held(bridge, "begun"))
    eventually((tmp_path / "begun").exists)
    asked = agent.begin("ssh_exec", connection="guarded", command=f"touch {tmp_path}/ran")
    polled = {"connection": "guarded", "command": f"touch {tmp_path}/ran-too"}
    polled_id = agent.call("ssh_exec", **polled, wait=0)["id"]
    poll, retry = agent.begin("operation_get", operation_id=polled_id), agent.begin("ssh_exec", **polled)
    bridge.run("pause")
    paused = agent.begin("ssh_exec", connection="web", command="echo paused")
    await_notes(bridge, 6)
    agent.call("ping")
    assert statuses(bridge)[1][polled_id] == "awaiting_approval"

    bridge.kill_daemon()
    replies = [agent.reply(pending) for pending in (approved, asked, paused, poll, retry)]
    assert [reply["status"] for reply in replies] == ["unknown", *["rejected"] * 4]
    on_targets = {reply["id"]: reply["status"] for reply in replies[:3]} | {polled_id: "rejected"}
    expected = [on_targets | {reply["id"]: "rejected" for reply in replies[3:]}, on_targets]
    assert statuses(bridge) == expected
    assert len(bridge.json("audit", "--result", "rejected")["calls"]) == 5

    for call_id in (replies[1]["id"], replies[2]["id"], polled_id):
        assert agent.call("operation_get", operation_id=call_id)["status"] == "rejected"
    assert all(now.items() >= before.items() for now, before in zip(statuses(bridge), expected, strict=True))
    assert not list(tmp_path.glob("ran*"))
    gate.open()


def test_a_frozen_daemon_does_nothing_later_that_was_said_not_to_happen(bridge, agent, gate, tmp_path):
    def begin(connection, command, **more):
        return agent.begin("ssh_exec", connection=connection, command=command, **more)

    earlier = agent.reply(begin("guarded", f"touch {tmp_path}/approved", wait=0))["id"]
    running = agent.reply(begin("web", f"touch {tmp_path}/begun; {gate.wait}; echo done", wait=0))["id"]
    eventually((tmp_path / "begun").exists)
    asked = begin("guarded", f"touch {tmp_path}/ran-held", wait=2)
    held(bridge, "ran-held")
    with frozen(bridge):
        commands = [
            bridge.spawn(*words, stderr=-1, text=True)
            for words in (["pause"], ["approve", earlier], ["stop"])
        ]
        # More than the socket takes.
        late = [begin("web", f"cat > {tmp_path}/ran", stdin="x" * size, wait=0) for size in (1, 300_000)]
        polls = [agent.begin("operation_get", operation_id=each, wait=0) for each in (earlier, running)]
        unrun = [agent.reply(pending) for pending in (asked, *late)]
        assert [reply["status"] for reply in unrun] == ["rejected"] * 3
        assert [agent.reply(poll)["status"] for poll in polls] == ["awaiting_approval", "unknown"]
        for command in commands:
            assert "answer" in command.communicate()[1]
            assert command.returncode == 1

    gate.open()
    assert agent.call("operation_get", operation_id=running)["stdout"] == "done\n"
    eventually(lambda: all(statuses(bridge)[0].get(reply["id"]) == "rejected" for reply in unrun))
    report = bridge.json("approvals")
    assert ([call["id"] for call in report["calls"]], report["pauses"]) == ([earlier], [])
    bridge.run("approve", earlier)
    assert agent.call("operation_get", operation_id=earlier)["status"] == "ok"
    assert not list(tmp_path.glob("ran*"))
    assert not agent.unasked


def test_calls_that_a_frozen_daemon_never_read_are_rejected_once_it_is_killed(bridge, agent):
    agent.call("ping")
    bridge.daemon.send_signal(signal.SIGSTOP)
    pending = agent.begin("ssh_exec", connection="web", command="true")
    overdue = agent.call("ssh_exec", connection="web", command="false", wait=0)
    bridge.kill_daemon()
    lost = agent.reply(pending)
    agent.call("ping")
    assert (lost["status"], overdue["status"]) == ("rejected", "rejected")
    assert statuses(bridge)[0] == {lost["id"]: "rejected", overdue["id"]: "rejected"}


def test_a_call_on_a_new_link_to_a_frozen_daemon_is_rejected(bridge, agent, tmp_path):
    bridge.run("stop")
    bridge.run("start")
    with frozen(bridge):
        reply = agent.call("ssh_exec", connection="web", command=f"touch {tmp_path}/ran", wait=0)
    assert reply["status"] == "rejected"
    eventually(lambda: statuses(bridge)[0].get(reply["id"]) == "rejected")
    assert not (tmp_path / "ran").exists()


@contextmanager
def http_agent(bridge, protocol):
    token = bridge.json("agents", "add", "ci")["token"]
    with HttpAgent(bridge.json("status")["url"], token, protocol) as remote:
        assert remote.call("ssh_exec", connection="web", command="true")["status"] == "ok"
        yield remote


@pytest.mark.parametrize("protocol", [MODERN, LEGACY])
def test_an_http_call_that_was_given_up_does_not_run_at_the_thaw(bridge, agent, tmp_path, protocol):
    with http_agent(bridge, protocol) as remote:
        remote.http.timeout = 0.3
        with frozen(bridge), pytest.raises(httpx2.ReadTimeout):
            remote.send("ssh_exec", connection="web", command=f"touch {tmp_path}/ran")
    eventually(lambda: len(statuses(bridge)[0]) == 2)
    assert sorted(statuses(bridge)[0].values()) == ["ok", "rejected"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells when a request arrived")
def test_an_http_call_that_lay_unread_is_refused(bridge, agent, tmp_path):
    """Some clients give a call up and leave its connection open."""
    daemon = bridge.daemon
    with http_agent(bridge, LEGACY) as remote:
        # Frozen while idle, it wakes to its timers before it reads the request.
        eventually(lambda: daemon.cpu_percent(0.1) == 0)
        with frozen(bridge):
            eventually(lambda: daemon.status() == "stopped")
            threading.Timer(6, daemon.send_signal, [signal.SIGCONT]).start()
            response = remote.send("ssh_exec", connection="web", command=f"touch {tmp_path}/ran")
    assert response.status_code == 503
    assert "Nothing ran" in response.text
    assert not (tmp_path / "ran").exists()
