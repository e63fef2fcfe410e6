import asyncio
import json
import shutil
import subprocess
import sys
import tempfile

import pytest

from bridgelog.connectors.catalog import Catalog
from bridgelog.host.home import Home
from tests.ssh.helpers import save, trust, user_file
from tests.support.sshd import PasswordSshd, Sshd, make_key, require_root


def keygen(*args):
    subprocess.run(["ssh-keygen", "-q", *args], check=True, capture_output=True)


def authorize(server, key):
    with open(server.authorized_keys, "a") as file:
        file.write(key.with_suffix(".pub").read_text())
    return key


@pytest.fixture
def server():
    with Sshd() as server:
        yield server


def test_a_locked_key_needs_its_passphrase(site, run, server, tmp_path):
    key = authorize(server, make_key(tmp_path / "key", "open sesame"))
    save(site, "locked", server, identity=key)
    assert "needs a passphrase" in run("true", "locked")["reason"]
    wrong = site.run("edit", "locked", "--passphrase-stdin", input="open barley\n", code=1)
    assert "does not open with the saved passphrase" in wrong.stderr
    site.run("edit", "locked", "--passphrase-stdin", input="open sesame\n")
    assert run("true", "locked")["status"] == "ok"


def test_a_key_file_with_a_bom_and_crlf_works_and_a_missing_one_is_named(site, run, sshd, tmp_path):
    save(site, "pasted", sshd, identity=tmp_path / "key")
    assert f"{tmp_path}/key cannot be read" in run("true", "pasted")["reason"]
    (tmp_path / "key").write_text(sshd.identity.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert run("true", "pasted")["status"] == "ok"


def test_certificates_work_for_user_and_host(site, run, tmp_path):
    authority, host, key = (make_key(tmp_path / name) for name in ("authority", "host", "key"))
    keygen("-s", authority, "-I", "host", "-h", "-n", "127.0.0.1", f"{host}.pub")
    with Sshd(
        f"HostKey {host}\nHostCertificate {host}-cert.pub\nTrustedUserCAKeys {authority}.pub"
    ) as server:
        keygen("-s", authority, "-I", "user", "-n", server.user, f"{key}.pub")
        authority_key = authority.with_suffix(".pub").read_text()
        server.known_hosts.write_text(f"@cert-authority [127.0.0.1]:{server.port} {authority_key}")
        save(site, "certified", server, identity=key)
        assert run("true", "certified")["status"] == "ok"


def test_the_recorded_ssh_agent_is_used_and_never_forwarded(site, run, server, tmp_path):
    socket = server.folder / "agent"
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.PIPE) as ssh_agent:
        try:
            ssh_agent.stdout.readline()
            add = [shutil.which("ssh-add"), "-q", server.identity]
            subprocess.run(add, env={"SSH_AUTH_SOCK": str(socket)}, check=True)
            (tmp_path / "config").write_text("ForwardAgent yes\nRequestTTY force\nRemoteCommand echo ${NO}\n")
            save(site, "agent", server, identity=None, ssh_config=tmp_path / "config")
            assert "refused the login" in run("true", "agent")["reason"]
            site.run("check", "agent", env={"SSH_AUTH_SOCK": str(socket)})
            assert run('echo "[$SSH_AUTH_SOCK$SSH_TTY]"', "agent")["stdout"] == "[]\n"
            (tmp_path / "config").write_text("IdentityAgent none\n")
            save(site, "no-agent", server, identity=None, ssh_config=tmp_path / "config")
            assert "refused the login" in run("true", "no-agent")["reason"]
        finally:
            ssh_agent.terminate()


def test_an_unknown_host_key_is_refused_and_a_hashed_one_trusted(site, run, server):
    entry = server.known_hosts.read_text()
    server.known_hosts.write_text("a-damaged-line\n")
    save(site, "stranger", server)
    assert "not known yet" in run("true", "stranger")["reason"]
    assert server.logins == 0
    server.known_hosts.write_text(entry)
    keygen("-H", "-f", server.known_hosts)
    trust(site, server)
    assert run("true", "stranger")["status"] == "ok"


def test_a_revoked_host_key_is_refused(site, run, server):
    entry = server.known_hosts.read_text()
    server.known_hosts.write_text(f"{entry}@revoked {entry}")
    save(site, "revoked", server)
    assert "revoked" in run("true", "revoked")["reason"]


def test_a_changed_host_key_is_refused_by_a_new_daemon_before_any_credential(bridge, server):
    server.add_to(bridge, "web")
    agent = bridge.agent()
    for kind in ("ed25519", "ecdsa"):
        server.stop()
        server.log.unlink()
        server.host_key = make_key(server.folder / kind, kind=kind)
        server.start()
        reason = agent.call("ssh_exec", connection="web", command="true")["reason"]
        assert "has changed" in reason
        assert f"-f {bridge.home}/known_hosts" in reason
        assert "authenticating" not in server.log.read_text()
    assert "has changed" in bridge.run("check", "web", "--accept-host-key", code=1).stderr


def test_a_saved_connection_serves_as_a_jump_host(site, run, sshd, server):
    save(site, "inner", server, via="web")
    before = sshd.logins
    assert run("echo $HOME", "inner")["stdout"] == f"{server.home}\n"
    assert sshd.logins == before + 1


def test_the_ssh_config_is_followed_and_each_hop_is_checked(site, run, server):
    with Sshd() as hop:
        user_file(site, "config").write_text(
            f"Host w1 app\n  Port {server.port}\n  ProxyJump hop\n  IdentityFile {server.identity}\n"
            f"Host *\n  Include *.conf\n  User {server.user}\n"
            'Match originalhost w1,app,hop exec "test %n != other"\n  HostName 127.0.0.1\n',
            encoding="utf-8-sig",
            newline="\r\n",
        )
        included = f'Host=hop # the way in\n  Port {hop.port}\n  IdentityFile "{hop.identity}"\n'
        user_file(site, "hop.conf").write_text(included, encoding="utf-8-sig")
        save(site, "app", server, target="app", identity=None)
        assert f"[127.0.0.1]:{hop.port} is not known yet" in run("true", "app")["reason"]
        imported = site.run("add", "--from", "ssh-config", "--accept-host-key", "--json")
        assert sorted(json.loads(imported.stdout)["added"]) == ["hop", "w1"]
        assert run("echo $HOME", "app")["stdout"] == f"{server.home}\n"
        user_file(site, "config").unlink()


def test_a_proxy_command_wins_over_a_later_jump_and_may_write_to_stderr(site, run, sshd, server, tmp_path):
    options = f"-v -F none -i {sshd.identity} -o UserKnownHostsFile={sshd.known_hosts}"
    (tmp_path / "config").write_text(
        f"ProxyCommand ssh {options} -W %h:%p {sshd.target}\nProxyJump 127.0.0.1:1\n"
    )
    save(site, "proxied", server, ssh_config=tmp_path / "config")
    before = sshd.logins
    assert run("echo $HOME", "proxied")["stdout"] == f"{server.home}\n"
    assert sshd.logins == before + 1


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("typo", "\nPort many\n", "config line 2"),
        ("loop", "ProxyJump 127.0.0.1\n", "jumphost loop"),
        ("circle", "Host a\nProxyJump b\nHost *\nProxyJump a\n", "in a circle"),
    ],
)
def test_a_broken_ssh_config_is_named(site, run, sshd, tmp_path, name, text, expected):
    (tmp_path / "config").write_text(text)
    save(site, name, sshd, ssh_config=tmp_path / "config")
    assert expected in run("true", name)["reason"]


def test_a_wrong_password_is_tried_once(site, password_sshd):
    flags = ("--password-stdin", "--accept-host-key")
    failures = password_sshd.log.read_text().count("Failed password")
    done = site.run("add", "wrong", password_sshd.target, *flags, input="not the password\n", code=1)
    assert "password was refused" in done.stderr
    assert password_sshd.log.read_text().count("Failed password") == failures + 1


def test_a_keyboard_interactive_password_prompt_is_answered(site):
    require_root()
    with PasswordSshd("UsePAM yes\nKbdInteractiveAuthentication yes\nPasswordAuthentication no") as server:
        server.add_to(site, "pam")
        assert "Accepted keyboard-interactive" in server.log.read_text()


def test_an_entry_without_the_port_vouches_only_where_none_has_it(site, run, server, tmp_path):
    name, key = server.known_hosts.read_text().split(" ", 1)
    other = make_key(tmp_path / "other").with_suffix(".pub").read_text()
    (tmp_path / "config").write_text(f"UserKnownHostsFile {tmp_path}/known\n")
    save(site, "portless", server, ssh_config=tmp_path / "config")
    ssh = ["ssh", "-F", tmp_path / "config", "-oBatchMode=yes", "-i", server.identity, server.target, "true"]
    for pinned, trusted in ((f"{name} {other}", False), ("", True)):
        (tmp_path / "known").write_text(f"127.0.0.1 {key}{pinned}")
        assert (subprocess.run(ssh, capture_output=True).returncode == 0) == trusted
        reply = run("true", "portless")
        assert reply["status"] == "ok" if trusted else "has changed" in reply["reason"]


def test_revoked_host_keys_may_be_a_list_or_a_krl(site, run, server, tmp_path):
    revoked, own = tmp_path / "revoked", server.host_key.with_suffix(".pub")
    other = make_key(tmp_path / "other").with_suffix(".pub")
    (tmp_path / "config").write_text(f"RevokedHostKeys {revoked}\n")
    save(site, "listed", server, ssh_config=tmp_path / "config")
    assert f"Cannot read {revoked}" in run("true", "listed")["reason"]
    revoked.write_text(f"# Stolen\n{other.read_text()}\n{own.read_text()}", newline="\r\n")
    assert "revoked" in run("true", "listed")["reason"]
    keygen("-k", "-f", revoked, own)
    assert "revoked" in run("true", "listed")["reason"]
    keygen("-k", "-f", revoked, other)
    assert run("true", "listed")["status"] == "ok"


def test_a_banner_in_latin_1_does_not_block_the_login(site, run, tmp_path):
    (tmp_path / "banner").write_text("Accès réservé\n", encoding="latin-1")
    with Sshd(f"Banner {tmp_path}/banner") as server:
        save(site, "bannered", server)
        assert run("echo in", "bannered")["stdout"] == "in\n"


@pytest.mark.parametrize(
    ("name", "lines", "said"),
    [
        (
            "partly",
            "KexAlgorithms sntrup761x25519-sha512@openssh.com,curve25519-sha256\nCiphers aes256-ctr",
            "",
        ),
        ("prefixed", "HostKeyAlgorithms +ssh-rsa\nMACs -hmac-sha1*,nosuch*\nCiphers +aes128-cbc", ""),
        ("disjoint", "Ciphers aes128-ctr", "No matching encryption"),
    ],
)
def test_the_config_chooses_algorithms(site, run, tmp_path, name, lines, said):
    (tmp_path / "config").write_text(lines)
    with Sshd("Ciphers aes256-ctr") as server:
        save(site, name, server, ssh_config=tmp_path / "config")
        reply = run("true", name)
    assert said in reply["reason"] if said else reply["status"] == "ok"


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has a folder in memory")
def test_a_login_needs_no_room_in_a_temporary_folder(bridge, sshd, monkeypatch):
    user_file(bridge, "config").write_text("Ciphers aes256-ctr\nMatch final all\n  Compression yes\n")
    save(bridge, "web", sshd)
    monkeypatch.setenv("HOME", str(bridge.user_home))
    monkeypatch.setattr(tempfile, "tempdir", str(bridge.project / "unusable"))
    catalog = Catalog(Home(bridge.home))
    target = catalog.target("web")
    assert "Logged in" in asyncio.run(catalog.connector(target).check(target))
