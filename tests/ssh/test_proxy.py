"""The commands of an ssh config get the same environment from `add`, `check` and the daemon."""

import pytest

from tests.ssh.helpers import running, save, user_file
from tests.support.sshd import free_port
from tests.support.waiting import eventually


@pytest.fixture
def needing(bridge, sshd):
    """Gives the host `app` a ProxyCommand that fails unless a shell test holds."""
    jump = f"ssh -F none -i {sshd.identity} -o UserKnownHostsFile={sshd.known_hosts} -W %h:%p {sshd.target}"

    def configure(condition, more=""):
        script = bridge.user_home / "credentials"
        script.write_text(f"{condition} || {{ echo 'Unable to locate credentials' >&2; exit 1; }}\n")
        user_file(bridge, "config").write_text(
            f"Host app\n  HostName 127.0.0.1\n  IdentityFile {sshd.identity}\n"
            f"  ProxyCommand sh {script} && {jump}\n{more or f'  Port {sshd.port}'}\n"
        )

    return configure


@pytest.mark.parametrize("how", [("app", "app"), ("--from", "ssh-config")])
def test_the_variables_that_commands_need_are_saved_and_secrets_are_not(bridge, sshd, needing, how):
    needing(
        'test "$AWS_PROFILE" = ops',
        f'Match exec "test $SHOP_STAGE$SHOP_PW = live"\n  Port {sshd.port}\nHost *\n  Port {free_port()}',
    )
    shell = {
        "AWS_PROFILE": "ops",
        "SHOP_STAGE": "live",
        "SHOP_PW": "s3cr3t",
        "AWS_SECRET_ACCESS_KEY": "s3cr3t",
    }
    shell["HTTPS_PROXY"] = "http://me:s3cr3t@127.0.0.1:1"
    bridge.run("add", *how, "--accept-host-key", env=shell)
    assert not [file for file in bridge.home.iterdir() if file.is_file() and b"s3cr3t" in file.read_bytes()]
    bridge.run("check", "app", env={"AWS_PROFILE": "another"})
    assert bridge.agent().call("ssh_exec", connection="app", command="echo in")["stdout"] == "in\n"


def test_what_the_daemon_could_not_do_fails_the_test_with_the_proxy_s_words(bridge, needing):
    needing('test "$AWS_SECRET_ACCESS_KEY"')
    shell = {"AWS_SECRET_ACCESS_KEY": "s3cr3t"}
    assert "Unable to locate credentials" in bridge.run("add", "app", "app", env=shell, code=1).stderr
    bridge.run("add", "app", "app", "--no-check", env=shell)
    assert "Unable to locate credentials" in bridge.run("check", "app", env=shell, code=1).stderr
    reply = bridge.agent().call("ssh_exec", connection="app", command="true")
    assert "Unable to locate credentials" in reply["reason"]


def test_a_proxy_ends_with_its_login(bridge, sshd, needing):
    needing("{ sleep 8641 >/dev/null & }")
    save(bridge, "app", sshd, target="app")
    assert bridge.agent().call("ssh_exec", connection="app", command="true")["status"] == "ok"
    assert running("sleep", "8641")
    bridge.run("stop")
    eventually(lambda: not running("sleep", "8641"))


def test_a_proxy_s_stderr_is_quoted_without_escape_codes(bridge, sshd, needing):
    needing(r"! printf '\033]0;title\007\033[1;31mToken\033(B\033[m expired\r\n\033[2K\010' >&2")
    save(bridge, "app", sshd, target="app")
    reply = bridge.agent().call("ssh_exec", connection="app", command="true")
    assert reply["reason"].endswith("It said:\nToken expired\nUnable to locate credentials")
