"""An install whose libraries are missing or have changed: what `doctor` finds, and what a crash shows."""

import json
import re
import site
import venv
from pathlib import Path

import pytest

from tests.support import bridge as bridge_module

pytestmark = pytest.mark.no_forks

SECRET = "hunter2-in-the-message"
CHANGED_ASYNCSSH = f"""
import asyncssh
def connect(*_, **__): raise TypeError({SECRET!r})
asyncssh.connect = connect
"""
BROKEN_START = f"""
import uvicorn
def configure(*_, **__): raise RuntimeError({SECRET!r})
uvicorn.Config.__init__ = configure
"""


@pytest.fixture
def damage(tmp_path, monkeypatch):
    """Makes commands and daemons run in a Python that has our packages, and first runs the given code."""
    venv.create(tmp_path / "venv", symlinks=True)
    (packages,) = (tmp_path / "venv").glob("lib/*/site-packages")
    monkeypatch.setattr(bridge_module, "COMMAND", [str(tmp_path / "venv/bin/python"), "-Pm", "bridgelog"])

    def damage(code):
        # The log quotes the lines of a file, which would have the secret here.
        start = f"import site; site.addsitedir({site.getsitepackages()[0]!r}); exec({code!r}, {{}})"
        (packages / "damage.pth").write_text(start)
        return packages

    return damage


def failures(bridge):
    checks = bridge.json("doctor", code=1)["checks"]
    return {each["check"]: each["detail"] for each in checks if each["status"] == "fail"}


def assert_one_line_and_a_log(bridge, said, kind):
    assert "Traceback" not in said
    log = Path(re.search(r"details are in (.*)\n\Z", said)[1])
    assert log == bridge.home / "daemon.log"
    assert kind in log.read_text()
    assert 'File "' in log.read_text()
    assert SECRET not in said + log.read_text()


def test_doctor_finds_broken_drivers_without_a_server(bridge, damage):
    packages = damage(CHANGED_ASYNCSSH + "import sys; sys.modules['psycopg'] = sys.modules['pypsrp'] = None")
    (packages / "segno-0.1.dist-info").mkdir()
    (packages / "segno-0.1.dist-info/METADATA").write_text("Name: segno\nVersion: 0.1\n")
    found = failures(bridge)
    # WinRM is an extra, so it is no failure to lack it.
    assert found.keys() == {"packages", "driver ssh", "driver postgresql"}
    assert "segno is 0.1" in found["packages"]
    assert "TypeError" in found["driver ssh"]
    assert "psycopg" in found["driver postgresql"]


def test_doctor_goes_on_past_a_connection_whose_driver_is_broken(bridge, damage, sshd):
    damage(CHANGED_ASYNCSSH)
    bridge.run("add", "web", sshd.target, "--no-check")
    assert failures(bridge).keys() == {"driver ssh", "connection web"}


def test_a_command_that_crashes(bridge, damage, sshd):
    damage(CHANGED_ASYNCSSH)
    said = bridge.run("add", "web", sshd.target, code=1).stderr
    assert said.count("\n") == 1
    assert_one_line_and_a_log(bridge, said, "TypeError")


def test_a_missing_library(bridge, damage):
    damage("import sys; sys.modules['typer'] = None")
    said = bridge.run("list", code=1).stderr
    assert "reinstall" in said
    assert_one_line_and_a_log(bridge, said, "typer")


@pytest.mark.parametrize("command", ["start", "serve"])
def test_a_daemon_that_crashes_as_it_starts(bridge, damage, command):
    damage(BROKEN_START)
    said = bridge.run(command, code=1).stderr
    assert said.count("\n") == 1
    assert_one_line_and_a_log(bridge, said, "RuntimeError")


@pytest.mark.parametrize(
    ("code", "kind"),
    [(CHANGED_ASYNCSSH, "TypeError"), (BROKEN_START, "RuntimeError")],
    ids=["login", "start"],
)
def test_a_demo_whose_daemon_crashes_leaves_its_log(bridge, damage, code, kind):
    damage(code)
    said = bridge.run("demo", "--no-open", "--fast", "--exit-when-done", code=1).stderr
    assert_one_line_and_a_log(bridge, said, kind)


def test_the_trial_logins_get_nothing_that_leads_to_the_users_servers(bridge, damage, tmp_path):
    seen = tmp_path / "seen"
    damage(f"""
import asyncssh, os
def connect(host, *_, **__):
    open({str(seen)!r}, "w").write(f"{{host}} {{dict(os.environ)}}")
    raise TypeError
asyncssh.connect = connect
""")
    names = ("KRB5_CONFIG", "KRB5CCNAME", "SSH_AUTH_SOCK")
    bridge.home.mkdir(mode=0o700)
    (bridge.home / "environment.json").write_text(json.dumps(dict.fromkeys(names, f"{tmp_path}/of-the-user")))
    assert "driver ssh" in failures(bridge)
    assert seen.read_text().startswith("127.0.0.1 ")
    assert "of-the-user" not in seen.read_text()
