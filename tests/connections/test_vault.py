import json
from pathlib import Path

import pytest

from bridgelog.host.home import Home
from bridgelog.vault.keys import VaultError
from bridgelog.vault.secret import Secret
from bridgelog.vault.vault import Vault

PASSWORD = "correct horse ü battery"
KEYCHAIN = {"PYTHONPATH": str(Path(__file__).parent), "PYTHON_KEYRING_BACKEND": "keychain.Keyring"}


@pytest.fixture
def home(tmp_path):
    """A vault with one password. The key file comes first, which keeps this process out of any keychain."""
    home = Home(tmp_path / "vaulted").create()
    home.vault_key.write_text("ab" * 32)
    Vault(home).update("web", {"password": Secret(PASSWORD)})
    return home


def save(bridge, name, **options):
    return bridge.run("add", name, "u@127.0.0.1", "--no-check", "--password-stdin", input=PASSWORD, **options)


def test_a_reader_sees_changes_and_caches_between_them(home):
    reader = Vault(home)
    assert reader.values() == {PASSWORD}
    assert reader.values() is reader.values()
    Vault(home).update("web", {"password": None, "passphrase": Secret("another one")})
    assert reader.secrets("web") == {"passphrase": Secret("another one")}
    Vault(home).remove("web")
    assert reader.values() == frozenset()


def test_derived_keys_last_and_differ_by_purpose(home):
    assert Vault(home).derive_key("a") == Vault(home).derive_key("a") != Vault(home).derive_key("b")


def test_a_secret_moved_to_another_connection_does_not_open_but_can_be_replaced(home):
    content = json.loads(home.vault.read_text())
    content["secrets"]["other"] = content["secrets"]["web"]
    home.vault.write_text(json.dumps(content))
    with pytest.raises(VaultError, match="password of other"):
        Vault(home).secrets("other")
    Vault(home).update("other", {"password": Secret("its own")})
    assert Vault(home).values() == {PASSWORD, "its own"}


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("vault.key", None, "key is missing"),
        ("vault.key", "zz", "key is damaged"),
        ("vault.key", "cd" * 32, "is not the one"),
        ("vault.json", "", "is damaged"),
        ("vault.json", '{"version": 2}', "newer Bridgelog"),
    ],
)
def test_a_vault_that_will_not_open_is_left_as_it_is(home, file, content, message):
    (home.path / file).unlink()
    if content is not None:
        (home.path / file).write_text(content)
    before = {path: path.read_bytes() for path in home.path.iterdir()}
    with pytest.raises(VaultError, match=message):
        Vault(home).update("db", {"password": Secret("something new")})
    assert {path: path.read_bytes() for path in home.path.iterdir()} == before


def test_the_keychain_holds_the_key_and_is_never_worked_around(bridge):
    lock = bridge.user_home / "locked"
    lock.touch()
    assert "keychain cannot be reached" in save(bridge, "web", env=KEYCHAIN, code=1).stderr
    assert not list(bridge.home.glob("vault.*")) + list(bridge.home.glob("config.*"))

    lock.unlink()
    save(bridge, "web", env=KEYCHAIN)
    [entry] = bridge.user_home.glob("*.entry")
    before = entry.read_text(), (bridge.home / "vault.json").read_text()
    # As when a session has no D-Bus: the machine seems to have no keychain at all.
    assert "keychain cannot be reached" in save(bridge, "db", code=1).stderr
    assert (entry.read_text(), (bridge.home / "vault.json").read_text()) == before
    assert not (bridge.home / "vault.key").exists()
    assert [each["secrets"] for each in bridge.json("list")["connections"]] == [["password"]]

    save(bridge, "web", env=KEYCHAIN | {"BRIDGELOG_HOME": str(bridge.user_home / "second")})
    assert len(list(bridge.user_home.glob("*.entry"))) == 2
    assert entry.read_text() == before[0]
