"""`bridgelog demo`, and the server inside it."""

import asyncio
import re
import signal
import socket
import subprocess
from contextlib import asynccontextmanager, contextmanager, suppress

import asyncssh
import httpx2
import psutil
import pytest

from bridgelog.connectors.ssh.script import CommandSpec, Dialect, compose
from bridgelog.demo import script
from bridgelog.demo.server import REFUSED, ScriptServer
from tests.support.agent import DEADLINE
from tests.support.bridge import Bridge
from tests.support.http import http_client


@pytest.fixture
def user(tmp_path):
    """A user whose ssh config and keychain fail whatever touches them."""
    user = Bridge(tmp_path)
    (user.user_home / ".ssh").mkdir()
    (user.user_home / ".ssh/config").write_text("Host *\n  ProxyCommand false\n")
    user.temporary = tmp_path / "temporary files"
    user.temporary.mkdir()
    user.env |= {"TMPDIR": str(user.temporary), "PYTHON_KEYRING_BACKEND": "no.such.Keyring"}
    return user


@contextmanager
def running_demo(user, *flags):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with user.spawn("demo", *flags, **pipes, text=True) as demo:
        try:
            yield demo
        finally:
            demo.terminate()


def read_until(demo, text):
    said = ""
    while text not in said:
        line = demo.stderr.readline()
        assert line, said
        said += line
    return said


def assert_nothing_is_left(user, processes=()):
    assert [process for process in processes if process.is_running() and process.status() != "zombie"] == []
    assert list(user.temporary.iterdir()) == []
    assert not user.home.exists()


@pytest.mark.parametrize(("answer", "reaction"), [("approve", "it ran once"), ("deny", "Auditors want it.")])
def test_the_story_plays_through_the_real_tools_and_ctrl_c_removes_it(user, answer, reaction):
    opened = user.project / "opened"
    browser = user.project / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {opened}\n')
    browser.chmod(0o755)
    user.env["BROWSER"] = str(browser)
    with running_demo(user, "--fast") as demo, http_client() as http:
        read_until(demo, "Look around")
        link = demo.stdout.readline().strip()
        assert opened.read_text().strip() == link
        http.get(link)
        http.base_url = httpx2.URL(link).join("/")
        [held] = http.get("/api/approvals").json()["calls"]
        card = http.get(f"/api/approvals/{held['id']}").json()
        http.post(f"/api/approvals/{held['id']}/{answer}", json={"reason": "Auditors want it."})
        assert reaction in read_until(demo, script.ENDING)
        calls = http.get("/api/journal").json()["calls"]
        changes = http.get("/api/changes?connection=orders").json()["changes"]
        processes = psutil.Process(demo.pid).children(recursive=True)

        demo.send_signal(signal.SIGINT)
        assert (demo.wait(DEADLINE), demo.stderr.read()) == (0, "")
    assert_nothing_is_left(user, processes)

    steps = [step for scene in script.SCENES for step in scene if "connection" in step.arguments]
    steps += [script.WRONG_UPDATE, script.OBJECTION, script.HELD_UPDATE, script.LAST_LOOK]
    sent = [step.arguments.get("command") or step.arguments["sql"] for step in steps]
    assert sorted(call["command"] for call in calls if call["tool"] != "change_undo") == sorted(sent)
    reads = [call for call in calls if call["connection"] == "orders" and not call["writes"]]
    by_status, charged, after_mistake, at_last = (call["tables"][0]["rows"] for call in reads)
    assert {row[0]: row[1] for row in by_status}["charged"] == len(charged) == 6
    assert {row[0] for row in after_mistake} == {"paid", "cancelled"}
    assert {row[0] for row in at_last} == {
        "paid",
        "charged",
        "cancelled" if answer == "approve" else "failed",
    }
    assert (card["undo"], card["effect"]["rows"], len(card["effect"]["sample"])) == (True, 9, 9)
    _, undo, mistake, banner = changes
    assert banner["undo"] == "available"
    assert (mistake["undo"], mistake["undone_by"]) == ("done", undo["id"])
    assert mistake["effect"]["rows"] == undo["effect"]["rows"] == 15
    assert {row[-1] for row in charged} == {"[masked:column]"}
    assert len({call["agent"] for call in calls if "scripted" in call["agent"]}) == 2
    health = [call for call in calls if call["connection"] == "web-1" and "health" in call["command"]]
    before, after = (int(re.search(r"(\d+)%", call["output"])[1]) for call in health)
    assert before > 95 > 30 > after
    assert not any(str(user.temporary) in call["output"] for call in calls)


def test_with_no_answer_it_ends_by_itself(user):
    said = user.run("demo", "--no-open", "--fast", "--exit-when-done").stderr
    assert "the call is withdrawn" in said
    assert said.rstrip().endswith(script.ENDING)
    assert_nothing_is_left(user)


def test_a_hang_up_before_the_story_ends_leaves_nothing(user):
    with running_demo(user, "--no-open") as demo:
        read_until(demo, "In a browser")
        processes = psutil.Process(demo.pid).children(recursive=True)
        demo.send_signal(signal.SIGHUP)
        demo.send_signal(signal.SIGTERM)
        assert demo.wait(DEADLINE) == 0
        assert "Traceback" not in demo.stderr.read()
    assert_nothing_is_left(user, processes)


def test_a_taken_port_is_named(user):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        said = user.run("demo", "--no-open", "--exit-when-done", "--port", port, code=1).stderr
    assert str(port) in said
    assert "Traceback" not in said
    assert_nothing_is_left(user)


LISTED = {"command": "sh -s", "stdin": "touch listed\n"}
SLOW = {"command": "sleep 60"}


@asynccontextmanager
async def logged_in(home, password="right"):
    server = ScriptServer(home, user="deploy", password="right", allowed=[LISTED, SLOW], variables={})
    port = await server.listen()
    options = {"config": None, "known_hosts": None, "client_keys": None, "agent_path": None}
    try:
        async with asyncssh.connect(
            "127.0.0.1", port, username="deploy", password=password, **options
        ) as link:
            yield link
    finally:
        await server.close()


def line_for(command, cwd=None):
    return compose(CommandSpec(command, "utf-8", cwd), Dialect.POSIX).line.decode()


def test_the_server_runs_its_list_and_nothing_else(tmp_path):
    async def scenario():
        async with logged_in(tmp_path / "host") as link:
            for line, stdin in [
                ("touch other", "\n"),
                (None, "touch other\n"),
                (line_for("touch other"), "\n"),
                (line_for("sh -s; touch other"), LISTED["stdin"]),
                (line_for("sh -s", cwd=".."), LISTED["stdin"]),
                (line_for("sh -s"), "touch other\n"),
                (line_for("sh -s"), LISTED["stdin"] + "touch other\n"),
            ]:
                process = await link.create_process(line or ())
                # A wrong line is refused at once, and its channel may be closed by now.
                with suppress(BrokenPipeError):
                    process.stdin.write(stdin)
                    process.stdin.write_eof()
                assert (await process.wait()).exit_status == REFUSED, line
            with pytest.raises(asyncssh.ChannelOpenError):
                await link.start_sftp_client()
            assert (await link.run(line_for("sh -s"), input=LISTED["stdin"])).exit_status == 0

    asyncio.run(scenario())
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["host", "listed"]


def test_the_server_refuses_a_wrong_password(tmp_path):
    async def scenario():
        async with logged_in(tmp_path / "host", password="wrong"):
            pass

    with pytest.raises(asyncssh.PermissionDenied):
        asyncio.run(scenario())


def test_the_connector_can_stop_a_command_on_the_server(bridge, tmp_path):
    def time_out(port):
        flags = ("--mode", "full", "--accept-host-key", "--password-stdin")
        bridge.run("add", "box", f"ssh://deploy@127.0.0.1:{port}", *flags, input="a long password\n")
        return bridge.agent().call("ssh_exec", connection="box", timeout=1, **SLOW)

    async def scenario():
        server = ScriptServer(
            tmp_path / "host", user="deploy", password="a long password", allowed=[SLOW], variables={}
        )
        try:
            reply = await asyncio.to_thread(time_out, await server.listen())
            assert reply["status"] == "timeout"
            assert [
                child for child in psutil.Process().children(recursive=True) if child.name() == "sleep"
            ] == []
        finally:
            await server.close()

    asyncio.run(scenario())
