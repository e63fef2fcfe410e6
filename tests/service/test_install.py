"""`service install`, against recording fakes of systemctl, launchctl and useradd."""

import plistlib
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from tests.service.fake_programs import FakePrograms
from tests.support.agent import DEADLINE
from tests.support.bridge import Bridge


@pytest.fixture
def bridge(tmp_path):
    folder = tmp_path / "50% of $HOME"
    folder.mkdir()
    with Bridge(folder) as bridge:
        yield bridge


@pytest.fixture
def programs(bridge, tmp_path):
    programs = FakePrograms(tmp_path / "bin")
    bridge.env["PATH"] = str(programs.folder)
    return programs


def test_a_systemd_unit_is_shown_installed_once_and_removed(bridge, programs):
    programs.add("systemctl")
    shown = bridge.run("service", "install", "--dry-run").stdout
    assert "Restart=on-failure" in shown
    assert not programs.take_calls()
    assert not any(bridge.user_home.iterdir())
    assert not bridge.home.exists()

    bridge.run("service", "install")
    (unit,) = (bridge.user_home / ".config/systemd/user").iterdir()
    assert programs.take_calls() == [
        "systemctl --user daemon-reload",
        f"systemctl --user enable --now {unit.name}",
    ]
    assert f'Environment="BRIDGELOG_HOME={str(bridge.home).replace("%", "%%")}"' in unit.read_text()
    assert f"{sys.executable}" in unit.read_text()
    assert str(programs.folder) in (bridge.home / "environment.json").read_text()
    if analyze := shutil.which("systemd-analyze"):
        verified = subprocess.run([analyze, "verify", unit], capture_output=True, text=True, timeout=DEADLINE)
        assert unit.name not in verified.stderr

    assert not any(step.startswith("write") for step in bridge.json("service", "install")["steps"])
    programs.take_calls()
    bridge.run("service", "install", "--undo")
    assert programs.take_calls()[0] == f"systemctl --user disable --now {unit.name}"
    assert not unit.exists()


def test_a_launchd_agent_is_installed_and_removed(bridge, programs):
    programs.add("launchctl")
    bridge.run("service", "install", "--port", "7500", env={"BRIDGELOG_HOME": ""})
    path = bridge.user_home / "Library/LaunchAgents/bridgelog.plist"
    job = plistlib.loads(path.read_bytes())
    assert job["ProgramArguments"][-4:] == ["serve", "--supervised", "--port", "7500"]
    assert job["EnvironmentVariables"] == {"BRIDGELOG_HOME": str(bridge.user_home / ".bridgelog")}
    assert job["KeepAlive"] == {"SuccessfulExit": False}
    assert [call.split()[1] for call in programs.take_calls()] == ["enable", "bootstrap", "kickstart"]
    bridge.run("service", "install", "--undo", env={"BRIDGELOG_HOME": ""})
    assert not path.exists()


def test_a_missing_or_failing_manager_is_named(bridge, programs):
    assert "neither systemd nor launchd" in bridge.run("service", "install", code=1).stderr
    programs.add("systemctl", "echo Failed to connect to bus >&2; exit 1")
    assert (
        "daemon-reload` failed: Failed to connect to bus" in bridge.run("service", "install", code=1).stderr
    )


def test_a_system_dry_run_shows_the_account_and_changes_nothing(bridge, programs, tmp_path):
    for name in ("systemctl", "useradd", "sudo"):
        programs.add(name)
    flags = ("--system", "--user", "not-there", "--root", tmp_path / "root", "--dry-run")
    shown = bridge.run("service", "install", *flags).stdout
    assert shown.startswith("useradd --system")
    assert "User=not-there" in shown
    assert not programs.take_calls()
    assert not (tmp_path / "root").exists()


def test_a_forced_stop_is_not_undone_by_a_restart(bridge, tmp_path_factory):
    address = str(tmp_path_factory.mktemp("m") / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(address)
        manager.settimeout(DEADLINE)
        bridge.env["NOTIFY_SOCKET"] = address
        daemon = bridge.spawn("serve", "--supervised")
        assert manager.recv(100) == b"READY=1"
        # A daemon that cannot be reached is killed, and the restart that follows starts none.
        (bridge.home / "control.sock").unlink()
        bridge.run("stop", "--force")
        assert daemon.wait(DEADLINE) == -signal.SIGKILL
        bridge.run("serve", "--supervised")
        assert not (bridge.home / "forced-stop").exists()
