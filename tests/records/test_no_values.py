"""Sends a marker through every argument of every tool, and looks for it in the home's files."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.agent import DEADLINE
from tests.support.sshd import free_port

MARKER = "zq7marker"
NUMBER = 4242424
# A mark is there to be kept, so its text is told apart from the other values.
MARK = "zq7change"


@pytest.fixture
def targets(bridge, sshd, tmp_path):
    """Each connection, by the tools that fit it. Those of the last two refuse to connect."""
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript(f"CREATE TABLE {MARKER} (a); INSERT INTO {MARKER} VALUES ('{MARKER}')")
    (bridge.project / MARKER).write_text(MARKER)
    (tmp_path / "kubeconfig").write_text(
        f"contexts: [{{name: c, context: {{cluster: c}}}}]\n"
        f"clusters: [{{name: c, cluster: {{server: 'http://127.0.0.1:{free_port()}'}}}}]\n"
    )
    sshd.add_to(bridge, "web", mode="ask")
    bridge.run("add", "db", f"sqlite://{tmp_path}/shop.db")
    bridge.run("add", "cluster", "kube://c", "--kubeconfig", tmp_path / "kubeconfig", "--no-check")
    windows = f"winrm://a@127.0.0.1:{free_port()}"
    bridge.run("add", "win", windows, "--password-stdin", "--no-check", input="Zq81-windows\n")
    return {"ssh": "web", "db": "db", "kube": "cluster", "winrm": "win"}


def exercise(bridge, targets):
    agent = bridge.agent()
    statuses = set()

    def call(tool, **arguments):
        reply = agent.call(tool, **arguments)
        statuses.add(reply["status"])
        return reply

    for tool in agent.request("tools/list").result(DEADLINE)["result"]["tools"]:
        name, properties = tool["name"], tool["inputSchema"]["properties"]
        by_type = {
            "string": MARKER,
            "array": [MARKER],
            "object": {"tool": MARKER},
            "number": 0.4242424,
            "integer": NUMBER,
            "boolean": True,
        }
        valid = {
            key: schema.get("enum", [by_type.get(schema["type"])])[0] for key, schema in properties.items()
        }
        valid |= {"text": MARK} if name == "telemetry_mark" else {}
        # The vault keeps a secret's name, as the ledger keeps a mark.
        valid |= {"name": "generated"} if name == "secret_create" else {}
        call(name, **valid)
        valid |= {"connection": targets.get(name.partition("_")[0], "web")} if "connection" in valid else {}
        call(name, **valid)
        for key in [*properties, "extra_id"]:
            call(name, **valid | {key: {MARKER: MARKER}})
            # Alone, a value gets past the checks of the others and as far as the ledger.
            if name.startswith("telemetry_") and key in valid:
                call(name, **{key: valid[key]})

    call("ssh_exec", connection="web", command=f"echo {MARKER}; cat", stdin=MARKER)
    call("ssh_exec", connection="web", command=f"ls /{MARKER}")
    call("ssh_exec", connection="web", command=f"mkfs.ext4 /dev/sd{MARKER}")
    call(
        "db_query", connection="db", sql="SELECT 'zq7literal', 424242, ? -- zq7literal", params=["zq7literal"]
    )
    call("db_query", connection="db", sql=f"SELECT * FROM {MARKER}")
    call("db_query", connection="db", sql="SELECT 'zq7literal", wait=0)
    call("kube_kubectl", connection="cluster", args=["get", "pods", MARKER], timeout=5)
    call("winrm_exec", connection="win", command=f"Get-Service {MARKER}")
    for number, held in enumerate(bridge.json("approvals")["calls"]):
        answer = ("approve", {"allow": [f"{MARKER} *"]}) if number % 2 else ("deny", {"reason": MARKER})
        path = f"/api/approvals/{held['id']}/{answer[0]}"
        # A grant that does not cover its call is refused, and a call left held would take the whole wait.
        if bridge.http.post(path, json=answer[1]).is_error:
            bridge.http.post(path, json={}).raise_for_status()
        call("operation_get", operation_id=held["id"])
    assert statuses >= {"ok", "error", "rejected", "awaiting_approval"}
    assert MARKER in bridge.run("journal", "--json").stdout


def files_holding(bridge, text):
    return {
        file.name for file in bridge.home.rglob("*") if file.is_file() and text.encode() in file.read_bytes()
    }


def test_only_the_history_holds_a_value_and_it_has_no_sql_literal(bridge, targets):
    exercise(bridge, targets)
    assert {name.partition("-")[0] for name in files_holding(bridge, MARKER)} == {"history.db"}
    assert files_holding(bridge, "zq7literal") == set()
    assert str(NUMBER) not in bridge.run("audit", "export").stdout
    assert {name.partition("-")[0] for name in files_holding(bridge, MARK)} == {"ledger.db"}


def test_with_the_history_off_no_file_holds_one(bridge, targets):
    config = bridge.home / "config.toml"
    config.write_text("history = false\n" + config.read_text())
    exercise(bridge, targets)
    assert files_holding(bridge, MARKER) == set()
