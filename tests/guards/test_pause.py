import os

import pytest

from tests.support.agent import DEADLINE


def status_of(agent, command="echo hi", wait=0, connection="web"):
    return agent.call("ssh_exec", connection=connection, command=command, wait=wait)["status"]


def send(agent, command, connection="web"):
    return agent.call("ssh_exec", connection=connection, command=command, wait=0)


def result(agent, call, **arguments):
    return agent.call("operation_get", operation_id=call["id"], **arguments)


def scopes(guarded):
    return [(pause["agent_name"], pause["connection"]) for pause in guarded.json("approvals")["pauses"]]


@pytest.fixture(scope="module")
def free(guarded, sshd):
    sshd.add_to(guarded, "free", "--no-check", mode="full")
    return "free"


@pytest.fixture(autouse=True)
def _resume(guarded):
    yield
    guarded.run("resume", "--all")


def test_resume_lifts_only_the_pause_that_it_names(guarded):
    agent = guarded.agent("careful")
    agent.call("ping")
    for flags in (
        ["--agent", "careful"],
        ["--connection", "web"],
        ["--agent", "careful", "--connection", "web"],
        [],
    ):
        guarded.run("pause", *flags)
    held = send(agent, "echo hi")

    assert "Still paused: careful on every connection." in guarded.run("resume").stderr
    assert scopes(guarded) == [("careful", None), (None, "web"), ("careful", "web")]
    guarded.run("resume", "--agent", "careful")
    guarded.run("resume", "--connection", "web")
    assert "no such pause" in guarded.run("resume", "--agent", "careful").stderr
    assert scopes(guarded) == [("careful", "web")]
    assert result(agent, held, wait=0)["status"] == "awaiting_approval"

    guarded.run("resume")
    assert result(agent, held)["status"] == "ok"
    guarded.run("pause")
    guarded.run("pause", "--agent", "careful")
    assert "every pause" in guarded.run("resume", "--all", "--agent", "careful", code=2).stderr
    assert guarded.json("resume", "--all")["lifted"] == 2


def test_paused_calls_run_in_order_and_a_new_one_does_not_overtake(guarded, free, tmp_path):
    agent, log, gate = guarded.agent(), tmp_path / "log", tmp_path / "gate"
    os.mkfifo(gate)
    guarded.run("pause")
    first = send(agent, f"echo on; cat {gate}; echo 1 >> {log}", free)
    cancelled = send(agent, f"echo never >> {log}", free)
    asked = send(agent, f"echo 2 >> {log}")
    third = send(agent, f"echo 3 >> {log}", free)
    guarded.run("resume")

    late = send(agent, f"echo 4 >> {log}", free)
    assert late["reason"].startswith(f"Not run yet. It is queued behind call {third['id']}")
    assert "paused calls" not in result(agent, asked, wait=0)["reason"]
    assert status_of(guarded.agent(), wait=DEADLINE) == "ok"
    agent.call("operation_cancel", operation_id=cancelled["id"])
    assert f"queued behind call {first['id']}" in result(agent, asked, wait=0)["reason"]

    gate.write_text("")
    guarded.wait_for_call(
        lambda call: call["id"] == asked["id"] and (call["hold"] or {}).get("kind") == "approval"
    )
    assert log.read_text().split() == ["1"]
    guarded.run("approve", asked["id"])
    assert result(agent, late)["status"] == "ok"
    assert log.read_text().split() == ["1", "2", "3", "4"]


def test_neither_a_long_call_nor_a_paused_connection_blocks_new_calls(guarded, free):
    agent = guarded.agent()
    guarded.run("pause", "--connection", "web")
    guarded.run("pause")
    stays, long = send(agent, "echo hi"), send(agent, "echo on; sleep 600", free)
    guarded.run("resume")
    guarded.wait_for_call(lambda call: call["id"] == long["id"] and call["output"])
    assert status_of(agent, wait=DEADLINE, connection=free) == "ok"
    assert "paused" in result(agent, stays, wait=0)["reason"]
    agent.kill()


@pytest.mark.parametrize(("flag", "restarted"), [("--agent", "awaiting_approval"), ("--session", "ok")])
def test_a_pause_outlasts_the_agents_restart_unless_it_is_for_one_session(guarded, flag, restarted):
    agent = guarded.agent(client="claude-code")
    sent = send(agent, "echo hi")
    name = guarded.wait_for_call(lambda call: call["id"] == sent["id"])["agent"]
    guarded.run("pause", flag, name)
    assert status_of(agent, "echo again") == "awaiting_approval"
    agent.kill()
    again = guarded.agent(client="claude-code")
    assert status_of(again, wait=DEADLINE if restarted == "ok" else 0) == restarted
    assert guarded.json("resume", flag, name)["pauses"] == []


def test_a_pause_survives_a_crash_and_resume_goes_through_the_guard(guarded, tmp_path):
    agent = guarded.agent()
    guarded.run("pause")
    guarded.kill_daemon()
    read, write, wipe = (
        agent.call("ssh_exec", connection="web", command=command, wait=0)
        for command in ("echo hi", f"touch {tmp_path}/x", "mkfs.ext4 /dev/sdzz9")
    )
    assert {read["status"], write["status"], wipe["status"]} == {"awaiting_approval"}
    assert "paused" in guarded.run("approve", write["id"], code=1).stderr

    guarded.run("resume")
    assert agent.call("operation_get", operation_id=read["id"])["stdout"] == "hi\n"
    assert agent.call("operation_get", operation_id=wipe["id"])["status"] == "rejected"
    [held] = guarded.json("approvals")["calls"]
    assert (held["id"], held["hold"]["kind"]) == (write["id"], "approval")


def test_a_pause_can_be_for_one_agent_or_one_connection(guarded, sshd):
    sshd.add_to(guarded, "db", "--no-check")
    first, second = guarded.agent("first"), guarded.agent("second")
    first.call("ping")
    assert "first" in guarded.run("pause", "--agent", "frist", code=1).stderr
    guarded.run("pause", "--agent", "first")
    guarded.run("pause", "--connection", "db")
    assert status_of(first) == status_of(second, connection="db") == "awaiting_approval"
    assert status_of(second, wait=DEADLINE) == "ok"

    guarded.run("resume", "--agent", "first")
    assert status_of(first, "echo again", wait=DEADLINE) == "ok"
    assert status_of(first, connection="db") == "awaiting_approval"


def test_a_held_call_notifies_the_desktop_without_its_command(bridge, sshd, tmp_path):
    notices, program = tmp_path / "notices", tmp_path / "bin" / "notify-send"
    os.mkfifo(notices)
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\necho "$@" > {notices}\n')
    program.chmod(0o755)
    program.with_name("osascript").symlink_to(program)
    bridge.env["PATH"] = f"{program.parent}:{bridge.env['PATH']}"
    sshd.add_to(bridge, "web", mode="ask")
    status_of(bridge.agent("deployer"), "touch private-name")
    notice = notices.read_text()
    assert "deployer waits for your answer on web" in notice
    assert "private-name" not in notice
