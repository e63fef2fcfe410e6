"""`bridgelog doctor` on a sound chain, and with each link broken."""

import json
import socket
import sys

from tests.support.sshd import free_port

NO_CLIS = {"PATH": "/nonexistent"}


def examine(bridge, code, **env):
    report = bridge.json("doctor", code=code, env=NO_CLIS | env)
    assert report["ok"] == (code == 0)
    return {finding["check"]: finding for finding in report["checks"]}


def failed(findings):
    return {name for name, finding in findings.items() if finding["status"] == "fail"}


def rewrite_entry(path, **changes):
    data = json.loads(path.read_text())
    data["mcpServers"]["bridgelog"] |= changes
    path.write_text(json.dumps(data))


def test_a_fresh_machine_has_only_notes_and_stays_fresh(bridge):
    shown = bridge.run("doctor", env=NO_CLIS).stdout
    assert "Codex is not installed" in shown
    assert "bridgelog add NAME TARGET" in shown
    assert not bridge.home.exists()


def test_a_sound_chain_passes_and_the_daemon_is_left_as_it_was(bridge, sshd):
    flags = ("--identity", sshd.identity, "--accept-host-key", "--sudo-password-stdin")
    bridge.run("add", "web", sshd.target, *flags, input="a long password\n")
    bridge.run("setup", "codex", "--keep-prompts")
    findings = examine(bridge, 0)
    for name in ("home", "config", "vault", "daemon", "codex", "codex handshake", "connection web"):
        assert findings[name]["status"] == "ok", findings[name]
    assert "key file" in findings["vault"]["detail"]
    assert findings["claude"]["status"] == "note"
    assert not bridge.json("status")["running"]

    agent = bridge.agent()
    pid = bridge.daemon.pid
    assert str(pid) in examine(bridge, 0)["daemon"]["detail"]
    assert bridge.json("status")["pid"] == pid

    bridge.kill_daemon()
    assert "did not stop cleanly" in examine(bridge, 0)["daemon"]["detail"]
    assert agent.call("ping")["status"] == "ok"


def test_broken_registrations_and_an_unreachable_target_each_fail(bridge):
    bridge.run("add", "down", f"ssh://nobody@127.0.0.1:{free_port()}", "--no-check")
    for cli in ("claude", "gemini"):
        bridge.run("setup", cli)
    bridge.run("setup", "codex", env={"BRIDGELOG_HOME": str(bridge.project / "other")})
    rewrite_entry(bridge.user_home / ".claude.json", command="/gone/python")
    rewrite_entry(bridge.user_home / ".gemini/settings.json", command=sys.executable, args=["-m", "absent"])
    (bridge.user_home / ".gemini/mcp-server-enablement.json").write_text('{"bridgelog": {"enabled": false}}')

    findings = examine(bridge, 1)
    assert failed(findings) == {"claude", "codex", "gemini", "gemini handshake", "connection down"}
    assert "/gone/python" in findings["claude"]["detail"]
    assert "bridgelog setup claude" in findings["claude"]["fix"]
    assert "another home" in findings["codex"]["detail"]
    assert "gemini mcp enable bridgelog" in findings["gemini"]["fix"]
    assert "No module named absent" in findings["gemini handshake"]["detail"]


def test_faults_in_the_home_are_all_reported_in_one_run(bridge):
    bridge.run("setup", "claude", env={"SSH_AUTH_SOCK": str(bridge.project / "gone.sock")})
    (bridge.home / "config.toml").write_text('[connections.web]\ntarget = "a@b"\nmode = "most"\n')
    (bridge.home / "vault.json").write_text("{")
    (bridge.user_home / ".claude.json").write_text("{\n,")
    bridge.home.chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as other_program:
        port = other_program.getsockname()[1]
        findings = examine(bridge, 1, BRIDGELOG_PORT=str(port))
    assert failed(findings) == {"home", "config", "vault", "daemon", "claude"}
    assert "chmod 700" in findings["home"]["fix"]
    assert "line 3" in findings["config"]["detail"]
    assert f"port {port} is taken" in findings["daemon"]["detail"]
    assert "line 2" in findings["claude"]["detail"]
    assert "stale" in findings["environment"]["detail"]
