import subprocess
import sys

import pytest

from bridgelog.connectors.ssh.address import SshAddress, parse_address
from bridgelog.connectors.ssh.options import SshOptions
from bridgelog.core.errors import UsageError
from bridgelog.vault.secret import Secret


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("web", SshAddress("web")),
        (" me@web.example:2222 ", SshAddress("web.example", "me", 2222)),
        ("SSH://me@[::1]:22/", SshAddress("::1", "me", 22)),
        ("web:2222", SshAddress("web", None, 2222)),
        ("ssh://first%20last:a b@web", SshAddress("web", "first last", None, Secret("a b"))),
        ("me@root#corp%2222@vault", SshAddress("vault", "me@root#corp%2222")),
        ("prod/web", SshAddress("prod/web")),
        ("me:pw@prod/eu/web:2222", SshAddress("prod/eu/web", "me", 2222, Secret("pw"))),
        ("ssh://prod%2fweb/", SshAddress("prod/web")),
        ("ssh://[fe80::1%2f]", SshAddress("fe80::1%2f")),
        ("me@fe80::1", SshAddress("fe80::1", "me")),
        ("me@corp.example@web", SshAddress("web", "me@corp.example")),
        ("ssh://me%40corp:a@b#c/%41:d@web", SshAddress("web", "me@corp", None, Secret("a@b#c/A:d"))),
    ],
)
def test_targets_are_read(text, address):
    assert parse_address(text) == address
    assert parse_address(address.url) == SshAddress(address.host, address.user, address.port)


@pytest.mark.parametrize(
    "text",
    ["", "-oX=y", "a b", "me@", "@web", "web:0", "ssh://me:hunter2@web:x", "ssh://web/path", "$(a)@web"],
)
def test_a_bad_target_is_refused_without_being_quoted(text):
    with pytest.raises(UsageError) as refusal:
        parse_address(text)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("ssh root@127.0.0.1", "not a command line"),
        ("ssh -p 2222 -i key root@web", "not a command line"),
        ("root@web -p 2222", "not a command line"),
        ("ssh web", "not a command line"),
        ("root@web:/var/log", "without a path"),
        ("web:~", "without a path"),
        ("ssh://web:22/srv", "without a path"),
    ],
)
def test_a_pasted_command_or_path_gets_a_hint(text, hint):
    with pytest.raises(UsageError, match=hint):
        parse_address(text)


@pytest.mark.parametrize("encoding", ["klingon", "utf-16", "hex", "utf-8-sig"])
def test_an_encoding_must_suit_a_shell(encoding):
    with pytest.raises(ValueError, match="extends ASCII"):
        SshOptions(encoding=encoding)


def test_the_connector_loads_without_its_driver():
    code = "import sys, bridgelog.connectors.ssh.connector; sys.exit('asyncssh' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
