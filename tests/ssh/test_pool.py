from tests.ssh.helpers import Wire, assert_stopped, running, save, start, trust
from tests.support.sshd import Sshd


def together(agent, count, **arguments):
    calls = [agent.begin("ssh_exec", **arguments) for _ in range(count)]
    return [agent.reply(call) for call in calls]


def save_through(site, name, sshd, wire):
    save(site, name, sshd, target=f"{sshd.user}@127.0.0.1:{wire.port}")
    trust(site, sshd, wire.port)


def test_45_cold_calls_run_at_once_on_a_few_logins(site, agent, tmp_path):
    barrier = "touch $$; while set -- *; [ $# -lt 45 ]; do sleep 0.3; done"
    with Sshd() as server:
        save(site, "busy", server)
        replies = together(agent, 45, connection="busy", command=barrier, cwd=str(tmp_path))
        assert [reply["status"] for reply in replies] == ["ok"] * 45
        assert server.logins <= 6


def test_a_low_max_sessions_is_learned(site, agent):
    with Sshd("MaxSessions 2\nMaxStartups 2") as server:
        save(site, "tight", server)
        replies = together(agent, 12, connection="tight", command="sleep 1")
        assert [reply["status"] for reply in replies] == ["ok"] * 12
        assert server.logins <= 6
        assert "MaxStartups" not in server.log.read_text()


def test_a_login_is_reused_until_the_connection_is_edited(site, run):
    with Sshd() as server:
        save(site, "edited", server, encoding="cp1252")
        assert run("echo $SSH_CLIENT", "edited")["stdout"] == run("echo $SSH_CLIENT", "edited")["stdout"]
        config = site.home / "config.toml"
        config.write_text(config.read_text().replace("cp1252", "latin-1"))
        assert run("true", "edited")["status"] == "ok"
        assert server.logins == 2


def test_calls_follow_an_edited_ssh_config_and_a_stop_follows_its_call(site, agent, run, sshd, tmp_path):
    config, included = tmp_path / "config", tmp_path / "port.conf"
    config.write_text(f"Include {tmp_path}/*.conf\nHostName 127.0.0.1\nUser {sshd.user}\nPort {sshd.port}\n")
    with Sshd() as other:
        other.authorized_keys.write_text(sshd.authorized_keys.read_text())
        trust(site, other)
        save(site, "moved", sshd, target="moved", ssh_config=config)
        call = start(site, agent, "echo up; sleep 63.7", "moved")
        included.write_text(f"Port {other.port}\n")
        assert_stopped(agent.call("operation_cancel", operation_id=call))
        assert not running("sleep", "63.7")
        assert other.logins == 0
        assert run("echo $HOME", "moved")["stdout"] == f"{other.home}\n"
        included.write_text(f"Port {other.port} # the same place\n")
        assert run("echo $HOME", "moved")["stdout"] == f"{other.home}\n"
        assert other.logins == 1
        included.unlink()
        assert run("echo $HOME", "moved")["stdout"] == f"{sshd.home}\n"


def test_waiting_calls_share_one_refused_login(site, agent):
    with Sshd("AuthorizedKeysCommand /bin/sleep 1\nAuthorizedKeysCommandUser root") as server:
        server.authorized_keys.write_text("")
        save(site, "shut", server)
        replies = together(agent, 45, connection="shut", command="true")
        assert all("refused the login" in reply["reason"] for reply in replies)
        assert server.log.read_text().count("authenticating user") <= 5


def test_a_server_that_allows_no_session_is_named(site, run):
    with Sshd("MaxSessions 0") as server:
        save(site, "forwarder", server)
        assert "refuses a session" in run("true", "forwarder")["reason"]


def test_a_command_is_not_sent_again_after_a_lost_link(site, agent, run, sshd, tmp_path):
    with Wire(sshd.port) as wire:
        save_through(site, "cut", sshd, wire)
        call = start(
            site, agent, "echo ran >> log; while echo up; do sleep 0.1; done", "cut", cwd=str(tmp_path)
        )
        wire.cut()
        assert agent.call("operation_get", operation_id=call, wait=1)["status"] == "running"
        assert_stopped(agent.call("operation_cancel", operation_id=call))
        assert run(f"cat {tmp_path}/log", "cut")["stdout"] == "ran\n"


def test_a_half_open_link_is_replaced_before_the_command_is_sent(site, run, sshd, tmp_path):
    with Wire(sshd.port) as wire:
        save_through(site, "frozen", sshd, wire)
        run("true", "frozen")
        wire.freeze()
        assert run("echo ran >> log; cat log", "frozen", cwd=str(tmp_path))["stdout"] == "ran\n"


def test_a_server_that_was_down_is_reached_again(site, run):
    with Sshd() as server:
        save(site, "restarted", server)
        run("true", "restarted")
        server.stop()
        assert "Connection refused" in run("true", "restarted")["reason"]
        server.start()
        assert run("true", "restarted")["status"] == "ok"
