"""The daemon's start and stop, as new interpreters."""

import os
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

pytestmark = pytest.mark.no_forks


def test_start_status_and_stop(bridge):
    assert bridge.json("status")["running"] is False
    started = bridge.json("start")
    assert started == bridge.json("status")
    assert started["running"] is True
    assert started["url"].startswith("http://127.0.0.1:")
    assert stat.S_IMODE(bridge.home.stat().st_mode) == 0o700
    assert os.getsid(started["pid"]) != os.getsid(0)
    assert bridge.json("start")["pid"] == started["pid"]
    assert "already serves" in bridge.run("serve", code=1).stderr

    bridge.run("stop")
    assert bridge.json("status")["running"] is False
    assert "not running" in bridge.run("stop").stderr


def test_serve_runs_in_the_foreground_until_a_signal(bridge):
    with bridge.spawn("serve", stderr=subprocess.PIPE, text=True) as daemon:
        assert "http://127.0.0.1:" in daemon.stderr.readline()
        assert bridge.json("status")["pid"] == daemon.pid
        daemon.terminate()
        assert daemon.wait() == 0


def test_45_relays_start_one_daemon_that_has_none_of_their_environment(bridge):
    with ThreadPoolExecutor(45) as pool:
        agents = list(pool.map(lambda _: bridge.agent(env={"ANTHROPIC_API_KEY": "dummy"}), range(45)))
    assert {agent.call("ping")["status"] for agent in agents} == {"ok"}
    assert (bridge.home / "daemon.log").read_text().count(" started at ") == 1
    assert "ANTHROPIC_API_KEY" not in bridge.daemon.environ()
