import shutil
import subprocess

import pytest

from bridgelog.connectors.ssh import config_files, settings
from bridgelog.connectors.ssh.address import SshAddress
from bridgelog.connectors.ssh.config_files import list_aliases
from bridgelog.core.calls import CallFailure
from bridgelog.core.errors import BridgelogError

CONFIG = """\
Host Prod
  HostName upper.example
  ConnectTimeout 1m10s
Host prod db,cache
  HostName lower.example # it's the old one
  Port=2200
Host *.corp !gate.corp
  User deploy
Match final host lower.example
  User late
Host *
  IdentityFile ~/.ssh/%k
  UserKnownHostsFile "~/known hosts" %d/%h
  HostKeyAlgorithms +ssh-rsa
  SendEnv -*
"""


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(config_files, "SYSTEM_CONFIG", tmp_path / "system")
    (tmp_path / ".ssh").mkdir()
    return tmp_path / ".ssh/config"


def resolve(alias):
    return settings.resolve(SshAddress(alias), None)


@pytest.mark.parametrize("alias", ["Prod", "prod", "PROD", "db", "a.corp", "gate.corp"])
def test_an_alias_leads_where_ssh_goes(config, alias):
    config.write_text(CONFIG)
    printed = subprocess.check_output(["ssh", "-GT", "-F", config, alias], text=True)
    expected = "{user}@{hostname}:{port}".format_map(
        dict(line.split(" ", 1) for line in printed.splitlines())
    )
    config.write_text(CONFIG, encoding="utf-8-sig", newline="\r\n")
    assert str(resolve(alias)) == expected


def test_times_tokens_and_quoted_paths_are_read(config, tmp_path):
    config.write_text(f"{CONFIG}  UseKeychain yes\n")
    found = resolve("Prod")
    assert found.get("ConnectTimeout") == 70
    assert found.paths("IdentityFile") == [tmp_path / ".ssh/Prod"]
    assert found.paths("UserKnownHostsFile") == [tmp_path / "known hosts", tmp_path / "upper.example"]
    assert (found.get("HostKeyAlgorithms"), found.get("Ciphers")) == ("+ssh-rsa", None)


def test_a_new_included_file_or_a_match_exec_outdates_the_answer(config):
    config.write_text("Include ~/.ssh/extra\n")
    before = resolve("web")
    assert before.sources.unchanged()
    config.with_name("extra").write_text('Match exec "true"\n  Port 2\n')
    assert not before.sources.unchanged()
    assert resolve("web").port == 2
    assert not resolve("web").sources.unchanged()


def test_ssh_is_needed_only_for_a_config(config, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    assert str(settings.resolve(SshAddress("web", "me"), None)) == "me@web:22"
    config.write_text(CONFIG)
    with pytest.raises(CallFailure, match="not installed"):
        resolve("web")


@pytest.mark.parametrize(
    ("jumps", "last"), [("a,me@b:2222", "b"), ("10.0.0.1", "10.0.0.1"), ("[::1]:2", "::1")]
)
def test_the_jump_token_is_the_last_jump_s_host(config, jumps, last):
    config.write_text(f"Host web\n  ProxyJump {jumps}\n  IdentityFile /keys/%j\n")
    assert resolve("web").get("IdentityFile") == [f"/keys/{last}"]


@pytest.mark.parametrize("line", ["Host 'web", "Include ~\0/*"])
def test_a_line_that_cannot_be_listed_is_named(config, line):
    config.write_text(f"Host db\n{line}\n")
    with pytest.raises(BridgelogError, match="line 2"):
        list_aliases(config)


@pytest.mark.parametrize("folder", ["${HOME}", "~", "%d", "${HOME}/.ssh/.."])
def test_listing_and_resolving_follow_the_same_includes(config, tmp_path, folder):
    config.write_text(f"Host first\nHost *\nInclude {folder}/hosts\nHost last\n")
    (tmp_path / "hosts").write_text("Host inner\n  Port 2200\n")
    assert list_aliases(config) == ["first", "inner", "last"]
    assert resolve("inner").port == 2200
