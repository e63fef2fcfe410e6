"""`{{secret:NAME}}` against real servers."""

import base64
import json
import shlex
import shutil

import psycopg
import pytest
import yaml

from tests.named_secrets.test_commands import value_of
from tests.sql.conftest import Sqlite
from tests.support.kube import CONTEXT, Cluster

ODD = """it's "q" $(id) `x` \\n %s: #é;--{a,b}*"""
KEY = "-----first-----\n  second: 'line'\n-----third-----\n"
ALLOWED = ("--allow-secret", "odd", "--allow-secret", "key", "--allow-secret", "digits")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def databases(postgres, mysql, tmp_path_factory):
    return {"postgres": postgres, "mysql": mysql, "sqlite": Sqlite(tmp_path_factory.mktemp("db") / "a.db")}


@pytest.fixture(scope="module")
def site(shared_bridge, sshd, databases, cluster):
    site = shared_bridge
    site.env["PATH"] = f"{cluster.bin}:{site.env['PATH']}"
    for name, value in {"odd": ODD, "key": KEY, "digits": "0123456789012"}.items():
        site.run("secret", "set", name, input=value)
    sshd.add_to(site, "web", *ALLOWED)
    sshd.add_to(site, "other")
    sshd.add_to(site, "careful", *ALLOWED, mode="ask")
    for name, database in databases.items():
        site.run("add", name, database.url(), "--mode", "full", *ALLOWED)
    site.run(
        "add", "cluster", f"kube://{CONTEXT}", "--kubeconfig", cluster.kubeconfig, "--mode", "full", *ALLOWED
    )
    return site


@pytest.fixture(scope="module")
def agent(site):
    return site.agent()


def ok(reply):
    assert reply["status"] == "ok", reply
    return reply


def card_of(site, held):
    return site.http.get(f"/api/approvals/{held['id']}").raise_for_status().json()


def stored(cluster, name):
    data = json.loads(cluster.kubectl("get", "secret", name, "-o=json").stdout)["data"]
    return {key: base64.b64decode(value).decode() for key, value in data.items()}


def test_a_password_is_rotated_and_is_nowhere_but_in_the_vault(site, agent, postgres, cluster, tmp_path):
    postgres.sql("CREATE ROLE rotated LOGIN PASSWORD 'the-old-password'")
    url = f"postgresql://rotated:{{}}@127.0.0.1:{postgres.port}/shop"
    site.run("add", "app-db", url.format("the-old-password"))
    (config := tmp_path / "database.yml").write_text("user: rotated\npassword: the-old-password\n")
    seen = [agent.call("secret_create", name="db_2027")]
    secret = seen[0]["placeholder"]

    def approved(tool, **arguments):
        held = agent.call(tool, wait=0, **arguments)
        assert held["status"] == "awaiting_approval", held
        card = card_of(site, held)
        assert secret in json.dumps(card["arguments"])
        seen.extend([held, card, site.run("approvals").stdout, site.run("approve", held["id"]).stdout])
        seen.append(ok(agent.call("operation_get", operation_id=held["id"])))

    approved("db_query", connection="postgres", sql=f"ALTER ROLE rotated PASSWORD '{secret}'")
    approved(
        "ssh_exec", connection="web", command=f"cat > {config}", stdin=f"user: rotated\npassword: {secret}\n"
    )
    manifest = f"apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\nstringData:\n  password: {secret}\n"
    approved("kube_kubectl", connection="cluster", args=["apply", "-f", "-"], stdin=manifest)
    site.run("check", "app-db", code=1)
    seen.append(site.run("edit", "app-db", "--password-secret", "db_2027").stdout)
    seen.append(ok(agent.call("db_query", connection="app-db", sql="SELECT current_user")))
    unlabelled = agent.call("ssh_exec", connection="web", command=f"cut -c 7- {config}", wait=0)
    site.run("approve", unlabelled["id"])
    seen.append(ok(agent.call("operation_get", operation_id=unlabelled["id"])))
    seen.append(ok(agent.call("kube_kubectl", connection="cluster", args=["get", "secret", "db", "-o=yaml"])))

    value = value_of(site, "db_2027")
    psycopg.connect(url.format(value)).close()
    assert yaml.safe_load(config.read_text()) == {"user": "rotated", "password": value}
    assert stored(cluster, "db") == {"password": value}
    journal = site.json("journal")
    assert json.dumps(journal).count(secret) >= 3
    seen += [
        journal,
        site.json("history"),
        site.json("activity"),
        site.json("list"),
        site.json("secret", "list"),
    ]
    files = [file.read_bytes() for file in site.home.rglob("*") if file.is_file()]
    for form in (value.encode(), base64.b64encode(value.encode())):
        assert not any(form in each for each in [json.dumps(seen).encode(), *files])


@pytest.mark.parametrize("engine", ["postgres", "mysql", "sqlite"])
def test_in_sql_and_parameters(agent, databases, engine):
    databases[engine].sql("CREATE TABLE named (v text)")
    mark = "$1" if engine == "postgres" else "?"
    sql = f"INSERT INTO named VALUES ('{{{{secret:odd}}}}'), ({{{{secret:odd}}}}), ({mark})"
    ok(agent.call("db_query", connection=engine, sql=sql, params=["{{secret:odd}}"]))
    assert databases[engine].sql("SELECT v FROM named") == [(ODD,)] * 3
    read = agent.call("db_query", connection=engine, sql="SELECT v FROM named WHERE v = {{secret:odd}}")
    assert ok(read)["rows"] == [["[masked:vault]"]] * 3


@pytest.mark.parametrize("engine", ["postgres", "mysql", "sqlite"])
def test_an_error_quotes_no_part_of_the_value(agent, engine):
    # MySQL cuts its quotation at 80 characters, and PostgreSQL its line at 60.
    for padding in (0, 30, 60):
        sql = f"SELECT 1 FROM WHERE {'a' * padding} '{{{{secret:odd}}}}' '{{{{secret:odd}}}}'"
        reply = agent.call("db_query", connection=engine, sql=sql)
        assert reply["status"] == "error"
        assert "$(id)" not in reply["reason"]


@pytest.mark.parametrize(
    ("command", "stdin", "expected"),
    [
        ("cat > out", "{{secret:key}}", KEY),
        ("cat > out", "A={{secret:odd}}\n", f"A={ODD}\n"),
        ("sh", "printf %s {{secret:odd}} > out", ODD),
        ("sh -s", "printf 'A={{secret:odd}}' > out", f"A={ODD}"),
        ("bash -euo pipefail", "printf %s {{secret:odd}} > out", ODD),
        ("env -u mysql tee out", "A={{secret:odd}}", f"A={ODD}"),
        ("cat > mysql; sh -c 'mv mysql out'", "A={{secret:odd}}", f"A={ODD}"),
        ("echo 'cat > out' > run; sh run", "A\n{{secret:odd}}", f"A\n{ODD}"),
        ("bash", 'A="{{secret:key}}"; printf %s "$A" > out', KEY),
        ("sh", "A='{{secret:odd}}' printenv A > out", f"{ODD}\n"),
        ("sh", "cat > out <<END\nA={{secret:odd}}\nEND\n", f"A={ODD}\n"),
        ("cat > a.json; cp a.json out", '{"a": "{{secret:key}}"}', json.dumps({"a": KEY})),
    ],
)
def test_in_a_commands_input(agent, tmp_path, command, stdin, expected):
    ok(agent.call("ssh_exec", connection="web", command=command, stdin=stdin, cwd=str(tmp_path)))
    assert (tmp_path / "out").read_text() == expected


def test_in_sql_for_psql(agent, postgres):
    postgres.sql("CREATE ROLE piped LOGIN")
    command = shlex.join([shutil.which("psql"), postgres.url()])
    ok(
        agent.call(
            "ssh_exec", connection="web", command=command, stdin="ALTER ROLE piped PASSWORD '{{secret:odd}}';"
        )
    )
    psycopg.connect(postgres.url(), user="piped", password=ODD).close()


def test_in_manifests(agent, cluster):
    def kubectl(args, stdin):
        ok(agent.call("kube_kubectl", connection="cluster", args=args.split(), stdin=stdin))

    kubectl(
        "apply -f -",
        """
apiVersion: v1
kind: Secret
metadata: {name: forms}
data:
  encoded: {{secret:odd}}
stringData:
  bare: {{secret:odd}}
  number: {{secret:digits}}
  single: 'a {{secret:odd}}'
  double: "a {{secret:key}}"
  url: postgres://app:{{secret:digits}}@db/shop
  block: |
    {{secret:key}}
""",
    )
    kubectl("patch secret forms --patch-file /dev/stdin", '{\n\t"data": {"patched": "{{secret:odd}}"}}')
    kubectl(
        "patch secret forms --type=json --patch-file /dev/stdin",
        '[{"op": "add", "path": "/data/added", "value": {{secret:key}}}]',
    )
    assert stored(cluster, "forms") == {
        "encoded": ODD,
        "bare": ODD,
        "number": "0123456789012",
        "single": f"a {ODD}",
        "double": f"a {KEY}",
        "url": "postgres://app:0123456789012@db/shop",
        "block": KEY,
        "patched": ODD,
        "added": KEY,
    }
    kubectl("create secret generic whole --from-file=password=/dev/stdin", "{{secret:odd}}")
    assert stored(cluster, "whole") == {"password": ODD}


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({"command": "echo {{secret:odd}}"}, "Put it in `stdin`"),
        ({"command": "ls", "cwd": "{{secret:odd}}"}, "cannot be in `cwd`"),
        ({"command": "sh", "stdin": "ls -p{{secret:odd}}"}, "program's arguments"),
        ({"command": "sh", "stdin": 'export A={{secret:odd}}; B=$A; ls "$B"'}, "program's arguments"),
        ({"command": "sh", "stdin": "sh <<'END'\nls {{secret:odd}}\nEND\n"}, "program's arguments"),
        ({"command": "bash -e", "stdin": "for a in {{secret:odd}}; do ls $a; done"}, "program's arguments"),
        ({"command": 'read -r a; ls "$a"', "stdin": "{{secret:odd}}"}, "program's arguments"),
        ({"command": 'ls "$(cat)"', "stdin": "{{secret:odd}}"}, "program's arguments"),
        ({"command": "xargs ls", "stdin": "{{secret:odd}}"}, "program's arguments"),
        ({"command": "sh", "stdin": "echo {{secret:odd}}"}, "printf"),
        ({"command": "psql", "stdin": "\\! ls {{secret:odd}}"}, "plain SQL"),
        ({"command": "cat", "stdin": 'A=1\nexport B="{{secret:odd}}"\n'}, "may expand it"),
        ({"command": "cat", "stdin": "A='{{secret:key}}'"}, "between double quotes"),
        ({"command": "cat", "stdin": "{{secret:od}}"}, "no secret named od"),
        ({"command": "cat", "stdin": "{{secret:two words}}"}, "name"),
        ({"args": ["create", "secret", "generic", "a", "--from-literal=a={{secret:odd}}"]}, "apply -f -"),
        ({"args": ["apply", "-f", "-"], "stdin": "kind: Secret\ndata:\n  a: x{{secret:odd}}"}, "stringData"),
        ({"args": ["apply", "-f", "-"], "stdin": "a: x{{secret:odd}}"}, "double quotes"),
    ],
)
def test_an_unsafe_place_is_refused_with_a_way_forward(agent, arguments, advice):
    tool, connection = ("kube_kubectl", "cluster") if "args" in arguments else ("ssh_exec", "web")
    reply = agent.call(tool, connection=connection, **arguments)
    assert reply["status"] == "rejected"
    assert advice in reply["reason"]


def test_an_unlisted_secret_is_held_each_time_and_its_removal_ends_the_call(site, agent):
    site.run("secret", "set", "brief", input="here for a moment")
    call = {"connection": "other", "command": "cat", "stdin": "{{secret:brief}}", "wait": 0}
    held = agent.call("ssh_exec", **call)
    card = card_of(site, held)
    assert (card["rule"], card["like"]) == ("secret.not-allowed", [])
    site.run("approve", held["id"])
    assert ok(agent.call("operation_get", operation_id=held["id"]))["stdout"] == "[masked:vault]"
    held = agent.call("ssh_exec", **call)
    assert held["status"] == "awaiting_approval"
    site.run("secret", "remove", "brief")
    site.run("approve", held["id"], code=None)
    assert "replaced or removed" in agent.call("operation_get", operation_id=held["id"])["reason"]


@pytest.mark.parametrize(
    ("command", "stdin"),
    [("sh", "printf %s {{secret:odd}} > {{secret:odd}}"), ("psql", "ALTER ROLE a PASSWORD {{secret:odd}}")],
)
def test_a_listed_secret_is_judged_as_usual_and_is_not_on_the_card(site, agent, tmp_path, command, stdin):
    held = agent.call(
        "ssh_exec", connection="careful", command=command, stdin=stdin, cwd=str(tmp_path), wait=0
    )
    card = card_of(site, held)
    assert card["rule"] != "secret.not-allowed"
    assert "$(id)" not in json.dumps([held, card])
    site.run("deny", held["id"])


def test_a_grant_does_not_cover_an_unlisted_secret(site, agent, postgres):
    postgres.sql("CREATE TABLE granted (v text)")
    site.run("add", "granted", postgres.url(), "--mode", "ask")

    def insert(value, wait):
        sql = f"insert into granted values ('{value}')"
        return agent.call("db_query", connection="granted", sql=sql, wait=wait)

    held = insert("a", 0)
    site.run("approve", held["id"], "--yes", "--for", "5m")
    ok(agent.call("operation_get", operation_id=held["id"]))
    ok(insert("b", 20))
    held = insert("{{secret:odd}}", 0)
    card = site.json("approvals", held["id"])
    assert (card["rule"], "`INSERT`" in card["effect"]["summary"]) == ("secret.not-allowed", True)
    site.run("deny", held["id"])
    assert postgres.sql("SELECT v FROM granted") == [("a",), ("b",)]


def test_saving_the_connections_form_keeps_the_listed_secrets(site, agent, sshd):
    sshd.add_to(site, "saved", "--allow-secret", "odd")
    form = {"description": "new", "options": {"identity": str(sshd.identity)}, "secrets": {}}
    site.http.put("/api/connections/saved", json=form).raise_for_status()
    ok(agent.call("ssh_exec", connection="saved", command="wc -c", stdin="{{secret:odd}}"))
