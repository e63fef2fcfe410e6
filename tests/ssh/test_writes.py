"""A write runs to its end whatever becomes of the link or the daemon, and its reply is true."""

import shutil
import signal
import socket
import stat
import time
from contextlib import suppress
from functools import partial

import psutil
import pytest

from tests.ssh.helpers import Wire, assert_stopped, running, save, start, trust
from tests.support.bridge import Bridge
from tests.support.sshd import PasswordSshd, Sshd, require_root
from tests.support.waiting import eventually

# Waits for the test, and then prints far more than any pipe or window holds.
NOISY = (
    "echo up; until [ -e go ]; do sleep 0.05; done; "
    "for i in $(seq 30); do seq 30000; seq 30000 >&2; echo $i >>steps; done; exit 7"
)


@pytest.fixture(scope="module")
def server():
    """Has no results of other tests' writes."""
    with Sshd() as server:
        yield server


@pytest.fixture
def wire(site, server, tmp_path):
    with Wire(server.port) as wire:
        wire.name = f"wire{wire.port}"
        save(site, wire.name, server, target=f"{server.user}@127.0.0.1:{wire.port}")
        trust(site, server, wire.port)
        yield wire


@pytest.fixture
def own(server, tmp_path_factory):
    """A daemon that a test may end."""
    with Bridge(tmp_path_factory.mktemp("own")) as bridge:
        save(bridge, "web", server)
        yield bridge


def get(agent, call, **arguments):
    return agent.call("operation_get", operation_id=call, **arguments)


def steps(folder):
    return (folder / "steps").read_text().split() if (folder / "steps").exists() else []


def processes_in(folder):
    return [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(folder)]


def assert_nothing_is_left(server, folder):
    eventually(lambda: not processes_in(folder) and not list(server.tmp.iterdir()))


@pytest.mark.parametrize("end", ["stop --force", "TERM", "KILL"])
def test_a_write_outlives_the_daemon_and_the_next_one_has_its_exit_code(own, server, tmp_path, end):
    call = start(own, own.agent(), NOISY, cwd=str(tmp_path))
    if end == "KILL":
        own.kill_daemon()
    elif end == "TERM":
        own.daemon.terminate()
        eventually(lambda: not (own.home / "control.sock").exists())
    else:
        own.run("stop", "--force")
    (tmp_path / "go").touch()
    (result,) = eventually(lambda: list(server.tmp.glob("*/*")))
    assert len(steps(tmp_path)) == 30
    assert [stat.S_IMODE(path.stat().st_mode) for path in (result, result.parent)] == [0o600, 0o700]

    agent = own.agent()
    reply = get(agent, call)
    assert (reply["status"], reply["exit_code"]) == ("error", 7)
    assert_nothing_is_left(server, tmp_path)
    eventually(lambda: not list((own.home / "writes").iterdir()))
    (row,) = own.http.get("/api/history").json()["commands"]
    assert (row["status"], row["exit_code"]) == ("error", 7)
    own.run("stop")
    assert get(own.agent(), call)["exit_code"] == 7


@pytest.mark.parametrize("by", ["agent", "human"])
def test_a_write_can_be_stopped_after_a_crash(own, server, tmp_path, by):
    call = start(own, own.agent(), "echo up; sleep 64.1; touch late", cwd=str(tmp_path))
    own.kill_daemon()
    agent = own.agent()
    assert get(agent, call, wait=0)["status"] == "running"
    if by == "human":
        own.wait_for_call(lambda each: (each["id"], each["status"]) == (call, "running"))
        reply = own.http.post(f"/api/calls/{call}/cancel", json={}).json()
    else:
        reply = agent.call("operation_cancel", operation_id=call)
    assert_stopped(reply)
    assert "half done" in reply["reason"]
    assert_nothing_is_left(server, tmp_path)
    assert not (tmp_path / "late").exists()


def test_an_exit_code_that_the_daemon_had_taken_survives_it(own, server, tmp_path):
    command = "echo up; (until [ -e go ]; do echo on; sleep 0.1; done) & exit 7"
    call = start(own, own.agent(), f"touch f; {command}", cwd=str(tmp_path))
    eventually(lambda: "finished" in (own.home / "writes" / f"{call}.json").read_text())
    own.kill_daemon()
    (tmp_path / "go").touch()
    assert get(own.agent(), call)["exit_code"] == 7
    assert_nothing_is_left(server, tmp_path)


def test_the_timeout_holds_with_no_daemon(own, server, tmp_path):
    agent = own.agent()
    agent.call("ssh_exec", connection="web", command="true")
    call = start(own, agent, "echo up; sleep 64.2; touch late", cwd=str(tmp_path), timeout=3)
    own.kill_daemon()
    eventually(lambda: list(server.tmp.glob("*/*")))
    assert not running("sleep", "64.2")
    assert_stopped(get(own.agent(), call), "timeout")
    assert not (tmp_path / "late").exists()


@pytest.mark.parametrize("command", ["touch started; sleep 1; touch done", "sleep 1.01; echo done"])
def test_work_that_finished_while_the_daemon_was_frozen_is_ok(own, tmp_path, command):
    agent = own.agent()
    agent.call("ssh_exec", connection="web", command="true")
    call = start(own, agent, f"echo up; {command}", cwd=str(tmp_path), timeout=3)
    own.daemon.send_signal(signal.SIGSTOP)
    time.sleep(3.2)
    own.daemon.send_signal(signal.SIGCONT)
    assert get(agent, call)["status"] == "ok"


def test_a_reply_just_past_the_deadline_agrees_with_what_happened(run, tmp_path):
    run("true")
    for seconds in (0.51, 0.7, 0.75, 0.8):
        reply = run(f"sleep {seconds}; echo 1 >{seconds}", cwd=str(tmp_path), timeout=0.5)
        assert (reply["status"], reply["exit_code"] == 0) in (("ok", True), ("timeout", False))
        assert (
            (tmp_path / str(seconds)).exists() if reply["status"] == "ok" else "half done" in reply["reason"]
        )


@pytest.mark.parametrize("command", ["touch a; sleep 64.3 & wait", "sleep 64.3 & wait"])
def test_a_command_that_exits_0_on_term_was_still_stopped(site, agent, tmp_path, command):
    call = start(site, agent, f"trap 'exit 0' TERM; echo up; {command}", cwd=str(tmp_path))
    assert_stopped(agent.call("operation_cancel", operation_id=call))


def test_a_write_outlives_its_link(site, agent, server, wire, tmp_path):
    call = start(site, agent, NOISY, wire.name, cwd=str(tmp_path))
    wire.cut()
    assert get(agent, call, wait=1)["status"] == "running"
    (tmp_path / "go").touch()
    reply = get(agent, call)
    assert (reply["status"], reply["exit_code"], reply["stdout"]) == ("error", 7, "up\n")
    assert len(steps(tmp_path)) == 30
    assert_nothing_is_left(server, tmp_path)
    lines = site.http.get("/api/activity").json()["lines"]
    assert next(line["text"] for line in lines if line["call_id"] == call) == "Shell command failed"


def test_a_write_that_is_blocked_on_a_silent_link_is_freed(own, server, tmp_path):
    with Wire(server.port) as wire:
        save(own, "far", server, target=f"{server.user}@127.0.0.1:{wire.port}")
        trust(own, server, wire.port)
        call = start(own, own.agent(), NOISY, "far", cwd=str(tmp_path))
        wire.freeze()
        (tmp_path / "go").touch()
        own.kill_daemon()
        assert get(own.agent(), call)["exit_code"] == 7
        assert len(steps(tmp_path)) == 30
        assert_nothing_is_left(server, tmp_path)


def test_a_stop_gets_round_a_silent_link(site, agent, server, wire, tmp_path):
    call = start(site, agent, "echo up; sleep 64.4; touch late", wire.name, cwd=str(tmp_path))
    wire.freeze()
    assert_stopped(agent.call("operation_cancel", operation_id=call))
    assert_nothing_is_left(server, tmp_path)


def test_a_stop_waits_for_a_server_that_is_away(site, agent, tmp_path):
    with Sshd() as server, Wire(server.port) as wire:
        save(site, "away", server, target=f"{server.user}@127.0.0.1:{wire.port}")
        trust(site, server, wire.port)
        call = start(site, agent, "echo up; sleep 64.5; touch late", "away", cwd=str(tmp_path))
        keys = server.authorized_keys.read_text()
        server.authorized_keys.write_text("")
        wire.cut()
        assert get(agent, call)["status"] == "unknown"
        reply = agent.call("operation_cancel", operation_id=call)
        assert (reply["status"], "will be stopped" in reply["reason"]) == ("unknown", True)
        server.authorized_keys.write_text(keys)
        assert_stopped(get(agent, call))
        assert not running("sleep", "64.5")


class CuttingWire(Wire):
    """Cuts every link once, when a megabyte has gone towards the server."""

    passed = 0

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
                before, self.passed = self.passed, self.passed + len(data)
                if before < 1_000_000 <= self.passed:
                    self.cut()


def test_a_write_whose_input_was_cut_does_not_start(site, agent, run, server, tmp_path):
    (tmp_path / "f").write_text("old")
    with CuttingWire(server.port) as wire:
        save(site, "cutting", server, target=f"{server.user}@127.0.0.1:{wire.port}")
        trust(site, server, wire.port)
        reply = run("cat > f", "cutting", cwd=str(tmp_path), stdin="line\n" * 600_000)
        assert reply["status"] == "unknown"
        assert "nothing ran" in get(agent, reply["id"])["reason"]
        assert_nothing_is_left(server, tmp_path)
    assert (tmp_path / "f").read_text() == "old"


@pytest.mark.parametrize("text", ["", "a\\c\\0 %s\0\0001\n\n\\", "é€\r\n" * 300_000], ids=len)
def test_a_write_gets_its_input_exactly(run, tmp_path, text):
    assert run("cat > f", cwd=str(tmp_path), stdin=text)["status"] == "ok"
    assert (tmp_path / "f").read_bytes() == text.encode()


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        ("printf o; printf '\\036e\\036' >&2; exit 137", (137, None, "o", "\x1ee\x1e")),
        ("kill -9 $$; echo no", (None, "KILL", "", "")),
        ("kill $$; echo no", (None, "TERM", "", "")),
        ("trap '' TERM; kill 0; echo on", (0, None, "on\n", "")),
        ("echo $# ${bridgelog_command-unset}; yes | head -n 1", (0, None, "0 unset\ny\n", "")),
        ("grep -l 'mar[k]er' /proc/[0-9]*/cmdline 2>&-; echo marker", (0, None, "marker\n", "")),
    ],
)
def test_a_write_ends_as_it_would_in_a_plain_shell(run, tmp_path, command, ending):
    reply = run(f"touch f; {command}", cwd=str(tmp_path))
    assert (reply["exit_code"], reply["signal"], reply["stdout"], reply["stderr"]) == ending


def test_a_write_has_the_start_up_files_settings_and_is_seen_in_its_exec_request(site, run, tmp_path):
    with Sshd('ForceCommand echo "$SSH_ORIGINAL_COMMAND" >>~/log; eval "$SSH_ORIGINAL_COMMAND"') as server:
        with open(server.home / ".bashrc", "a") as rc:
            rc.write("echo hello; umask 027; cd /; make_it() { touch made; }\n")
        save(site, "bastion", server)
        assert run("make_it now", "bastion", cwd=str(tmp_path))["stdout"] == "hello\n"
        assert stat.S_IMODE((tmp_path / "made").stat().st_mode) == 0o640
        assert run(f"touch long # {'x' * 200_000}", "bastion", cwd=str(tmp_path))["status"] == "ok"
        log = (server.home / "log").read_text()
        assert "make_it now" in log
        assert "touch long" in log


def test_background_children_of_a_write_run_on(run, tmp_path):
    assert "note" not in run("nohup sleep 64.6 >log 2>&1 &", cwd=str(tmp_path))
    eventually(lambda: processes_in(tmp_path) == running("sleep", "64.6") != [])
    running("sleep", "64.6")[0].kill()
    reply = run("(until [ -e go ]; do sleep 0.05; done; seq 99999 && touch done) &", cwd=str(tmp_path))
    assert (reply["status"], "runs on" in reply["note"]) == ("ok", True)
    (tmp_path / "go").touch()
    eventually((tmp_path / "done").exists)


@pytest.mark.parametrize("shell", ["bash", "dash", "tcsh"])
@pytest.mark.parametrize("sudo", [False, True])
def test_every_login_shell_and_sudo_outlive_the_link(site, agent, shell, sudo):
    require_root()
    with PasswordSshd(shell=shutil.which(shell)) as server, Wire(server.port) as wire:
        name = f"{shell}-{sudo}"
        trust(site, server, wire.port)
        flags = ("--password-stdin", "--mode", "full", "--no-check")
        site.run("add", name, f"ssh://tester@127.0.0.1:{wire.port}", *flags, input=f"{server.password}\n")
        call = start(site, agent, NOISY, name, cwd="~", sudo=sudo)
        wire.cut()
        (server.home / "go").touch()
        assert get(agent, call)["exit_code"] == 7
        assert len(steps(server.home)) == 30
        assert (server.home / "steps").stat().st_uid == (0 if sudo else 4242)


def test_a_restricted_shell_runs_writes_within_its_restrictions(site, run):
    require_root()
    with PasswordSshd(shell=shutil.which("rbash")) as server:
        server.add_to(site, "restricted")
        assert run("tee f", "restricted", stdin="text")["status"] == "ok"
        assert (server.home / "f").read_text() == "text"
        assert "restricted" in run("echo other >f", "restricted")["stderr"]


def test_a_server_that_lacks_the_supervisors_tools_runs_writes(site, run, tmp_path):
    (tmp_path / "head").write_text("#!/bin/sh\nexit 127\n")
    (tmp_path / "head").chmod(0o755)
    with Sshd() as server:
        with open(server.home / ".bashrc", "a") as rc:
            rc.write(f"PATH={tmp_path}:$PATH\n")
        save(site, "headless", server)
        assert run("touch f", "headless", cwd=str(tmp_path))["status"] == "ok"
    assert (tmp_path / "f").exists()


def test_a_write_whose_link_holds_makes_no_file(site, run, tmp_path):
    with Sshd() as server:
        save(site, "steady", server)
        before = server.tmp.stat().st_mtime_ns
        reply = run("touch f; seq 3; printf 'e\\036' >&2", "steady", cwd=str(tmp_path))
        assert (reply["stdout"], reply["stderr"], "note" in reply) == ("1\n2\n3\n", "e\x1e", False)
        assert_nothing_is_left(server, tmp_path)
        assert server.tmp.stat().st_mtime_ns == before


def test_a_write_that_ends_behind_a_silent_link_gives_its_exit_code(site, agent, server, wire, tmp_path):
    command = "echo up; until [ -e go ]; do sleep 0.05; done; touch done; exit 7"
    call = start(site, agent, command, wire.name, cwd=str(tmp_path))
    wire.freeze()
    (tmp_path / "go").touch()
    eventually((tmp_path / "done").exists)
    reply = agent.call("operation_cancel", operation_id=call)
    assert (reply["status"], reply["exit_code"]) == ("error", 7)
    assert_nothing_is_left(server, tmp_path)


class ReadOnlySshd(Sshd):
    """Every folder that could keep a result is read-only, for this server alone."""

    def _prepare(self):
        folders = f"/tmp /var/tmp /dev/shm {self.home} {self.tmp}"
        script = f"""set -e; mount --bind {self.folder} {self.folder}; mkdir {self.folder}/work
            for each in {folders}; do mount --rbind $each $each; mount -o remount,bind,ro $each; done; exec "$@" """
        return [
            "unshare",
            "--mount",
            "--propagation",
            "private",
            "sh",
            "-c",
            script,
            "sh",
            *super()._prepare(),
        ]


def test_a_write_needs_no_disk(site, agent, run):
    require_root()
    with ReadOnlySshd() as server, Wire(server.port) as wire:
        save(site, "full", server, target=f"{server.user}@127.0.0.1:{wire.port}")
        trust(site, server, wire.port)
        work = server.folder / "work"
        assert run("cat > f; exit 5", "full", cwd=str(work), stdin="text")["exit_code"] == 5
        call = start(site, agent, NOISY, "full", cwd=str(work))
        wire.cut()
        (work / "go").touch()
        reply = get(agent, call)
        assert (reply["status"], "no longer running" in reply["reason"]) == ("unknown", True)
        assert len(steps(work)) == 30


@pytest.mark.parametrize("tool", ["exec", "transfer"])
def test_a_call_that_waits_for_a_login_says_so(site, agent, run, copy, server, tool):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        save(site, tool, server, target=f"{server.user}@127.0.0.1:{silent.getsockname()[1]}")
        send = partial(run, "touch f") if tool == "exec" else partial(copy, "download", "f", "f")
        reply = send(tool, wait=0.1, timeout=1)
        assert "Waiting for a login" in reply["reason"]
        reply = get(agent, reply["id"])
        assert reply["status"] == "timeout"
        assert "waited for a login" in reply["reason"]
        assert "Nothing was sent" in reply["reason"]
