"""`secret set`, `list` and `remove`, and the tool `secret_create`."""

import re

import pytest

from bridgelog.host.home import Home
from bridgelog.vault.named import NamedSecrets
from bridgelog.vault.vault import Vault


def value_of(bridge, name):
    return NamedSecrets(Vault(Home(bridge.home))).get(name).reveal()


def test_a_secret_is_set_listed_replaced_and_removed(bridge):
    assert "{{secret:api}}" in bridge.run("secret", "set", "api", input="plum orchard lantern\n").stdout
    assert value_of(bridge, "api") == "plum orchard lantern"
    bridge.run("secret", "set", "api", input="first line\nsecond line\n")
    assert value_of(bridge, "api") == "first line\nsecond line\n"
    bridge.run("add", "web", "deploy@127.0.0.1", "--no-check", "--allow-secret", "api")
    assert 'secrets = ["api"]' in (bridge.home / "config.toml").read_text()
    assert bridge.json("secret", "list") == {
        "secrets": [{"name": "api", "placeholder": "{{secret:api}}", "connections": ["web"]}]
    }
    bridge.run("edit", "web", "--clear", "secrets")
    assert bridge.json("secret", "list")["secrets"][0]["connections"] == []
    bridge.run("secret", "remove", "api")
    assert "no secret named api" in bridge.run("secret", "remove", "api", code=1).stderr
    activity = bridge.run("activity").stdout
    for line in (
        "secret saved: api",
        "secret replaced: api",
        "secret removed: api",
        "secrets changed to: none",
    ):
        assert line in activity


@pytest.mark.parametrize(
    ("arguments", "value", "cause"),
    [
        (["api"], "\n", "empty"),
        (["api"], "a\0b", "NUL"),
        (["api"], "x" * 70_000, "64 KB"),
        (["plum orchard"], "value-123", "name"),
        (["api", "plum"], "", "not an argument"),
    ],
    ids=["empty", "nul", "large", "name", "argument"],
)
def test_bad_input_is_refused_and_not_repeated(shared_bridge, arguments, value, cause):
    said = shared_bridge.run("secret", "set", *arguments, input=value, code=2).stderr
    assert cause in said
    assert "plum" not in said
    assert shared_bridge.json("secret", "list") == {"secrets": []}


def test_an_agent_creates_a_secret_and_cannot_replace_one(bridge):
    agent = bridge.agent()
    reply = agent.call("secret_create", name="db")
    assert reply["placeholder"] == "{{secret:db}}"
    assert re.fullmatch(r"\w{32}", value := value_of(bridge, "db"))
    assert value not in str(reply)
    assert "only the user can replace it" in agent.call("secret_create", name="db")["reason"]
    assert agent.call("secret_create", name="a}}b")["status"] == "rejected"
    refused = bridge.run("secret", "set", "db", input="mine-now", env={"CLAUDECODE": "1"}, code=1)
    assert "for the human" in refused.stderr
    assert value_of(bridge, "db") == value


def test_a_read_only_profile_creates_none(bridge):
    bridge.home.mkdir(mode=0o700)
    (bridge.home / "config.toml").write_text('default_profile = "read-only"\n')
    assert "does not include" in bridge.agent().call("secret_create", name="db")["reason"]
