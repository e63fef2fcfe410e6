"""The dashboard's queries, in a real Prometheus that scrapes a daemon, and in logcli."""

import json
import subprocess
import time
from contextlib import suppress

import httpx2
import pytest
import yaml

from bridgelog.host.home import Home
from bridgelog.telemetry.ledger.observations import Observation
from tests.support.agent import DEADLINE
from tests.support.http import http_client
from tests.support.sshd import free_port
from tests.telemetry.export.ledger_data import add_events, call
from tests.telemetry.grafana.dashboards import queries
from tests.telemetry.intake import hook_event


class Prometheus:
    def __init__(self, http):
        self._http = http

    def rows(self, query):
        answer = self._http.get("/api/v1/query", params={"query": query})
        assert answer.status_code == 200, answer.text
        rows = answer.json()["data"]["result"]
        return {",".join(row["metric"].values()): float(row["value"][1]) for row in rows}

    def wait_for(self, query):
        deadline = time.monotonic() + DEADLINE
        while time.monotonic() < deadline:
            with suppress(httpx2.ConnectError):
                if self._http.get("/-/ready").is_success and self.rows(query):
                    return
            time.sleep(0.1)
        raise AssertionError(f"No {query}: {self._http.get('/api/v1/targets').text}")


def event(kind, key, **fields):
    return Observation("claude-code", kind, key, "hook", "s", time.time() - 5, folder="/srv/shop", **fields)


def plant_session(home):
    other = {"bash_cli": None, "duration_ms": 2000}
    add_events(
        home,
        event("prompt", "p"),
        event("request", "r", model="claude-sonnet-4-5", input_tokens=10, output_tokens=5, cost_usd=0.25),
        event("skill", "k", skill="deploy"),
        event("subagent", "a", subagent_type="Explore"),
        call(1, duration_ms=30),
        call(2, duration_ms=30, outcome="failed"),
        call(3, outcome="denied"),
        call(4, tool="Read", tool_type="builtin", **other),
        call(5, tool="search", tool_type="mcp", mcp_server="docs", **other),
        call(6, tool="Skill", tool_type="skill", skill="deploy", **other),
        call(7, tool="Agent", tool_type="agent", subagent_type="Explore", **other),
    )


@pytest.fixture(scope="module")
def prometheus(shared_bridge, stack, tmp_path_factory):
    """It has the stack's own scrape job, with the token's file as Compose would mount it."""
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    (job,) = yaml.safe_load((stack / "scraper.yaml").read_text())["scrape_configs"]
    secrets = yaml.safe_load((stack / "compose.yaml").read_text())["secrets"]
    secret = secrets[job["authorization"]["credentials_file"].removeprefix("/run/secrets/")]
    job |= {"scrape_interval": "1s", "authorization": {"credentials_file": secret["file"]}}
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    command = ["prometheus", f"--web.listen-address={address}", "--log.level=warn"]
    with (
        subprocess.Popen(command, cwd=folder) as process,
        http_client(base_url=f"http://{address}") as http,
    ):
        try:
            plant_session(Home(shared_bridge.home))
            shared_bridge.run("start")
            (prometheus := Prometheus(http)).wait_for("bridgelog_tool_calls_total")
            yield prometheus
        finally:
            process.kill()


def test_every_promql_query_has_data(prometheus, stack):
    panels = {title: list(map(prometheus.rows, each)) for title, each in queries(stack, "prometheus").items()}
    assert [title for title, columns in panels.items() if not all(columns)] == []
    totals = {"Sessions": 1, "Prompts": 1, "Tool calls": 7, "Failures": 1, "Tokens": 15, "Cost": 0.25}
    assert {title: panels[title][0][""] for title in totals} == totals
    assert panels["Shell families"][:2] == [{"git": 3}, {"git": 0.5}]
    assert 1 < panels["MCP servers"][3]["docs"] <= 2.5
    assert panels["Projects"] == [{"shop": 1}, {"shop": 15}, {"shop": 0.25}]


def test_a_filter_narrows_only_the_figures_that_it_can(prometheus, stack):
    panels = queries(stack, "prometheus", tool_type="(mcp|builtin)", project="shop")
    assert prometheus.rows(*panels["Tool calls"]) == {"": 2}
    assert prometheus.rows(*panels["Cost"]) == {"": 0.25}


def test_a_range_has_exactly_its_own_calls_and_the_first_of_a_new_tool(prometheus, stack, shared_bridge):
    since = time.time()
    prometheus.wait_for(f"timestamp(up) > {since + 0.5}")
    for command in ("git status", "cargo build"):
        shared_bridge.run("hook", "claude", input=hook_event("s", tool_input={"command": command}))
    prometheus.wait_for('bridgelog_tool_calls_total{bash_cli="cargo"}')
    calls, *_ = queries(stack, "prometheus", time.time() - since)["Shell families"]
    assert prometheus.rows(calls) == {"git": 1, "cargo": 1}


def test_docker_desktops_name_for_the_machine_reaches_only_the_metrics(prometheus, shared_bridge):
    url = json.loads((shared_bridge.home / "daemon.json").read_text())["url"]
    token = (shared_bridge.home / "metrics.token").read_text().strip()
    with http_client(base_url=url, headers={"Host": "host.docker.internal:7428"}) as http:
        assert http.get("/metrics").status_code == 401
        http.headers["Authorization"] = f"Bearer {token}"
        assert [http.get(path).status_code for path in ("/metrics", "/", "/mcp")] == [200, 421, 421]
        assert http.post("/metrics").status_code == 421
        assert http.get("/metrics", headers={"Origin": "http://host.docker.internal:7428"}).status_code == 403


def test_logcli_parses_every_logql_query(stack):
    panels = queries(stack, "loki")
    assert list(panels) == ["Latest events", "Latest failures"]
    for (query,) in panels.values():
        done = subprocess.run(["logcli", "fmt"], input=query, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert 'service_name="claude-code-hooks"' in done.stdout
