"""A daemon that cannot start, crashes, hangs or is stopped in mid-call."""

import os
import signal
import socket
import subprocess

import pytest

from tests.support.agent import LEGACY, MODERN
from tests.support.bridge import COMMAND, Bridge


def test_a_taken_port_is_named(bridge):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert f"Port {port} is taken" in bridge.run("start", "--port", port, code=1).stderr
        agent = bridge.agent(env={"BRIDGELOG_PORT": str(port)}, protocol=LEGACY)
        assert f"Port {port} is taken" in agent.greeting["result"]["instructions"]
    assert agent.call("ping")["status"] == "ok"


def test_a_home_may_be_too_deep_for_a_socket_address(tmp_path):
    deep = tmp_path / ("deep folder " * 12)
    deep.mkdir()
    with Bridge(deep) as bridge:
        assert bridge.agent().call("ping")["status"] == "ok"
        assert bridge.json("status")["running"] is True


@pytest.mark.parametrize("protocol", [LEGACY, MODERN])
def test_the_relay_outlives_a_crash_and_never_repeats_a_call(bridge, sshd, gate, tmp_path, protocol):
    sshd.add_to(bridge, "web")
    agent = bridge.agent(protocol=protocol)
    pending = agent.begin(
        "ssh_exec", connection="web", command=f"echo x | tee -a {tmp_path}/ran; {gate.wait}"
    )
    running = bridge.wait_for_call(lambda call: call["output"])
    address = bridge.http.base_url

    bridge.kill_daemon()
    lost = agent.reply(pending)
    assert (lost["id"], lost["status"]) == (running["id"], "unknown")
    gate.open()

    assert agent.call("ssh_exec", connection="web", command=f"cat {tmp_path}/ran")["stdout"] == "x\n"
    assert agent.unasked == []
    # An open page finds the new daemon at the same address, and is still signed in.
    assert bridge.http.base_url == address
    [after] = bridge.http.get("/api/journal").json()["calls"]
    assert after["agent"] == running["agent"]


def test_stop_waits_for_a_write_and_relays_do_not_undo_it(bridge, sshd, gate, tmp_path):
    sshd.add_to(bridge, "web")
    agent = bridge.agent()
    pending = agent.begin("ssh_exec", connection="web", command=f"echo x | tee {tmp_path}/w; {gate.wait}")
    bridge.wait_for_call(lambda call: call["output"])

    assert "--force" in bridge.run("stop", code=1).stderr
    bridge.run("stop", "--force")
    assert agent.reply(pending)["status"] == "unknown"
    gate.open()

    assert "bridgelog start" in agent.call("ping")["reason"]
    assert bridge.json("status")["running"] is False
    bridge.run("start")
    assert agent.call("ping")["status"] == "ok"
    assert bridge.json("journal")["calls"] == []


def test_a_frozen_daemon_is_stopped_by_force(bridge):
    os.kill(bridge.json("start")["pid"], signal.SIGSTOP)
    bridge.run("stop", "--force")
    assert bridge.json("start")["running"] is True


def test_a_daemon_that_lost_its_sockets_is_stopped_by_force(bridge):
    pid = bridge.json("start")["pid"]
    for name in ("agent.sock", "control.sock"):
        (bridge.home / name).unlink()
    assert f"(process {pid}) does not answer" in bridge.run("stop", code=1).stderr
    assert "stopped" in bridge.run("stop", "--force").stderr
    assert bridge.json("start")["pid"] != pid


def test_a_home_that_is_a_file_is_named(bridge):
    bridge.home.write_text("")
    assert "Cannot reach Bridgelog's socket" in bridge.run("status", code=1).stderr
    assert "Not a directory" in bridge.agent().call("ping")["reason"]
    bridge.home.unlink()


def test_a_relay_in_a_deleted_folder_says_so(bridge):
    argv = ["sh", "-c", 'rmdir "$PWD" && exec "$@"', "sh", *COMMAND, "mcp"]
    done = subprocess.run(argv, env=bridge.env, cwd=bridge.project, input="", capture_output=True, text=True)
    assert done.returncode == 1
    assert "working folder was deleted" in done.stderr
