"""Reads run in a shell that was started in advance, and behave as they do in a new one."""

import shutil
import threading
from contextlib import suppress

import psutil
import pytest

from tests.ssh.helpers import Wire, assert_stopped, running, save, start, trust
from tests.support.sshd import PasswordSshd, Sshd, require_root
from tests.support.waiting import eventually

READS = [
    {"command": "cat; echo $0 $# $SHLVL", "stdin": "a\\n\0é\n"},
    {"command": "cat"},
    {"command": "ls /no/such"},
    {"command": "pwd", "cwd": "~"},
    {"command": "pwd", "cwd": "/no/such"},
    {"command": "echo 'a\\n' \"é\" # b"},
    {"command": "echo a\ntree /no/such"},
    {"command": "cat <<'END'\n$a \\\nEND\nfalse"},
    {"command": "cat <(echo a)"},
    {"command": "whoami"},
    {"command": f"echo a # {'x' * 20_000}"},
]


@pytest.fixture
def server(site):
    with Sshd() as server:
        server.name = f"box{server.port}"
        save(site, server.name, server)
        yield server


def add_to_bashrc(server, text):
    with open(server.home / ".bashrc", "a") as file:
        file.write(f"{text}\n")


def spares(server):
    found = []
    for each in psutil.Process(server.process.pid).children(recursive=True):
        with suppress(psutil.Error):
            if "bridgelog_deadline" in " ".join(each.cmdline()):
                found.append(each)
    return found


def ready_spare(run, server, name):
    """Reads until a spare shell has served one, and returns the next spare once it waits for its command."""

    def waiting():
        (spare,) = eventually(lambda: len(found := spares(server)) == 1 and found)
        eventually(lambda: spare.status() == psutil.STATUS_SLEEPING and not spare.children())
        return spare

    def served():
        spare = waiting()
        return run("echo $$", name)["stdout"].endswith(f"{spare.pid}\n") and spare

    run("true", name)
    used = eventually(served)
    eventually(lambda: not used.is_running())
    return waiting()


def result(reply):
    return {key: reply.get(key) for key in ("status", "exit_code", "signal", "stdout", "stderr", "note")}


@pytest.mark.parametrize("shell", ["bash", "dash", "tcsh"])
def test_a_read_gives_the_same_result_as_in_a_new_shell(site, run, shell):
    require_root()
    with PasswordSshd(shell=shutil.which(shell)) as server:
        add_to_bashrc(server, "printf hello; echo warning >&2; whoami() { echo a function; }")
        target = server.target.replace("tester", "trusted")
        save(site, f"spare-{shell}", server, target=target)
        save(site, f"new-{shell}", server, target=target)
        with open(site.home / "config.toml", "a") as config:
            config.write("prestart = false\n")
        for read in [*READS, {"command": "id -u; cat", "stdin": "in", "sudo": True}]:
            expected = result(run(connection=f"new-{shell}", **read))
            spare = ready_spare(run, server, f"spare-{shell}")
            assert result(run(connection=f"spare-{shell}", **read)) == expected, read
            eventually(lambda spare=spare: not spare.is_running())


def test_a_signal_and_a_stop_reach_a_read(site, agent, run, server):
    spare = ready_spare(run, server, server.name)
    call = run("sleep 65.1", server.name, wait=0)["id"]
    assert eventually(lambda: running("sleep", "65.1"))[0].pid == spare.pid
    spare.kill()
    reply = agent.call("operation_get", operation_id=call)
    assert (reply["signal"], reply["stderr"]) == ("KILL", "")

    ready_spare(run, server, server.name)
    call = start(site, agent, "echo up; sleep 65.2; true", server.name)
    assert_stopped(agent.call("operation_cancel", operation_id=call))
    ready_spare(run, server, server.name)
    assert_stopped(run("sleep 65.2", server.name, timeout=0.3), "timeout")
    assert not running("sleep", "65.2")


def test_a_read_sees_what_a_write_or_an_upload_did_to_the_start_up_file(
    site, agent, run, copy, local, server
):
    ready_spare(run, server, server.name)
    run("echo A=written >>~/.bashrc", server.name)
    assert run("echo $A", server.name)["stdout"] == "written\n"

    ready_spare(run, server, server.name)
    (local / "rc").write_text("A=uploaded\n")
    copy("upload", local / "rc", server.home / ".bashrc", server.name)
    assert run("echo $A", server.name)["stdout"] == "uploaded\n"

    slow = "echo up; until [ -e ~/go ]; do sleep 0.05; done; echo A=late >>~/.bashrc"
    call = start(site, agent, slow, server.name)
    assert run("echo $A", server.name)["stdout"] == "uploaded\n"
    (server.home / "go").touch()
    agent.call("operation_get", operation_id=call)
    assert run("echo $A", server.name)["stdout"] == "late\n"


def test_a_spare_that_died_is_not_missed(run, server):
    add_to_bashrc(server, "echo hello")
    ready_spare(run, server, server.name).kill()
    assert run("echo a", server.name)["stdout"] == "hello\na\n"
    ready_spare(run, server, server.name)
    server.drop_logins()
    assert run("echo a", server.name)["stdout"] == "hello\na\n"


class HoldingWire(Wire):
    """Delivers what a frozen link was given once `thawed` is set."""

    def __init__(self, port):
        self.thawed = threading.Event()
        super().__init__(port)

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if source in self._frozen:
                    self.thawed.wait()
                sink.sendall(data)


def test_a_read_sent_into_a_stalled_link_runs_once(site, run, server):
    add_to_bashrc(server, "whoami() { echo ran | tee -a ~/log; }")
    with HoldingWire(server.port) as wire:
        save(site, "stalled", server, target=f"{server.user}@127.0.0.1:{wire.port}")
        trust(site, server, wire.port)
        spare = ready_spare(run, server, "stalled")
        wire.freeze()
        reply = run("whoami", "stalled")
        assert (reply["status"], reply["stdout"]) == ("ok", "ran\n")
        wire.thawed.set()
        eventually(lambda: spare not in spares(server))
    assert (server.home / "log").read_text() == "ran\n"


def test_a_spare_gives_up_the_only_session(site, run, copy, local):
    with Sshd("MaxSessions 1") as server:
        save(site, "single", server)
        (server.home / "f").write_text("text")
        for _ in range(3):
            assert run("echo a", "single")["stdout"] == "a\n"
            assert copy("download", local / "f", server.home / "f", "single")["status"] == "ok"
            assert run("touch ~/g", "single")["status"] == "ok"


def test_a_forced_command_sees_every_read(site, run):
    with Sshd('ForceCommand echo "$SSH_ORIGINAL_COMMAND" >>~/log; eval "$SSH_ORIGINAL_COMMAND"') as server:
        save(site, "forced", server)
        for _ in range(3):
            run("echo seen", "forced")
        log = (server.home / "log").read_text()
    assert log.count("echo seen") == 3
    assert "bridgelog_deadline" not in log


@pytest.mark.parametrize("key", ["prestart = false", "raw = true"])
def test_it_can_be_turned_off(site, run, server, key):
    with open(site.home / "config.toml", "a") as config:
        config.write(f"{key}\n")
    add_to_bashrc(server, 'echo "$BASH_EXECUTION_STRING" >>~/log')
    for _ in range(3):
        run("echo seen", server.name)
    log = (server.home / "log").read_text()
    assert log.count("echo seen") == 3
    assert "bridgelog_deadline" not in log


def test_a_spare_ends_with_the_daemon(bridge, server):
    save(bridge, "web", server)
    agent = bridge.agent()
    ready_spare(lambda command, name: agent.call("ssh_exec", connection=name, command=command), server, "web")
    bridge.kill_daemon()
    eventually(lambda: not spares(server))
