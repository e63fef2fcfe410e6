"""The longest that one agent's large input delays another agent's `ping`, or its Stop."""

import json
import shlex
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.timing import Table, judge
from tests.support.agent import DEADLINE, Agent
from tests.support.bridge import Bridge
from tests.support.kube import CONTEXT, Cluster
from tests.support.postgres import Postgres
from tests.support.sshd import Sshd

MOST_SECONDS = 0.1
PAUSE_SECONDS = 0.005
# Each is stopped while the input is worked on.
CALLS_TO_STOP = 8
OBJECTS = 500

# A tool, its arguments, the status that the call must end with, and how many copies are sent at once.
Input = tuple[str, dict[str, Any], str, int]


def inputs() -> dict[str, Input]:
    def sql(text: str, **more: Any) -> Input:
        return "db_query", {"connection": "db", "sql": text, "wait": DEADLINE, **more}, "ok", 1

    def held(command: str, copies: int = 1) -> Input:
        return "ssh_exec", {"connection": "held", "command": command, "wait": 0}, "awaiting_approval", copies

    count = "SELECT count(*) FROM unnest($1::int[])"
    inserts = [f"INSERT INTO items VALUES ({n}, 'item{n % 10}');" for n in range(30_000)]
    rows = ", ".join(f"({n}, 'item {n}')" for n in range(20_000))
    functions = "".join(f"f{n}() {{ f{n - 1}; f{n - 1}; }}; " for n in range(1, 36))
    kubectl = {"connection": "cluster", "args": ["get", "deploy,secret", "-o", "yaml"], "wait": DEADLINE}
    return {
        "`params` with 100,000 ids": sql(count, params=[list(range(100_000))]),
        "`params` with a million ids": sql(count, params=[list(range(1_000_000))]),
        "A migration of 30,000 INSERTs, 1.27 MB": sql("\n".join(inserts)),
        "One INSERT of 20,000 rows": sql(f"INSERT INTO items VALUES {rows}"),
        "A row of 50 MB": sql("SELECT repeat('x', 50000000)"),
        "35 shell functions that each call the one before twice": held(f"f0() {{ ls; }}; {functions}f35"),
        "`psql -c` with 4,000 INSERTs in `ssh_exec`": held(
            shlex.join(["psql", "-c", " ".join(inserts[:4000])])
        ),
        f"`kubectl get deploy,secret -o yaml`, {OBJECTS} of each": ("kube_kubectl", kubectl, "ok", 1),
        "300 held calls": held("touch never", 300),
        "1,000 SSH calls at once": ("ssh_exec", {"connection": "box", "command": "true"}, "ok", 1000),
    }


def measure(only: str = "") -> list[Table]:
    """`only` selects the inputs whose names contain it."""
    rows, worst = [], 0.0
    with _installation() as bridge:
        bystander = bridge.agent("bystander")
        for name, (tool, arguments, status, copies) in inputs().items():
            if only not in name:
                continue
            sender = bridge.agent("sender")
            # The first call on a connection imports its driver and logs in.
            sender.call("db_query", connection="db", sql="SELECT 1")
            # Encoded beforehand: that holds this process's GIL, which would delay the probes.
            send = _prepared(sender, tool, arguments, status, copies)
            before = sum(bridge.daemon.cpu_times()[:2])
            ping, stop = _longest_waits(bystander, send)
            cpu = sum(bridge.daemon.cpu_times()[:2]) - before
            rows.append([name, f"{ping * 1000:.0f}", f"{stop * 1000:.0f}", f"{cpu:.2f}"])
            worst = max(worst, ping, stop)
            sender.kill()
    header = ["Another agent sends", "Longest `ping`, ms", "Longest Stop, ms", "Daemon's CPU, s"]
    return [Table(header, rows, judge(f"no wait over {MOST_SECONDS} s", worst <= MOST_SECONDS))]


@contextmanager
def _installation() -> Iterator[Bridge]:
    with tempfile.TemporaryDirectory() as folder, Postgres() as database, Sshd() as server:
        (cluster_folder := Path(folder, "cluster")).mkdir()
        with Cluster(cluster_folder) as cluster, Bridge(Path(folder)) as bridge:
            database.sql("CREATE TABLE items (id int, name text)")
            database.add_to(bridge, "db")
            server.add_to(bridge, "box")
            server.add_to(bridge, "held", mode="ask")
            cluster.kubectl("create", "-f", "-", input=json.dumps(_deployments_and_secrets()))
            bridge.env["PATH"] = f"{cluster.bin}:{bridge.env['PATH']}"
            bridge.run("add", "cluster", f"kube://{CONTEXT}", "--kubeconfig", cluster.kubeconfig)
            with open(bridge.home / "config.toml", "a") as config:
                config.write("\n[limits]\ncalls_in_flight = 1000\ncalls_per_minute = 100000\n")
            yield bridge


def _deployments_and_secrets() -> dict[str, Any]:
    items = []
    for name in (f"app-{n}" for n in range(OBJECTS)):
        pod = {
            "metadata": {"labels": {"app": name}},
            "spec": {"containers": [{"name": "app", "image": "nginx"}]},
        }
        spec = {"selector": {"matchLabels": {"app": name}}, "template": pod}
        items += [
            {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec},
            {
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": name},
                "stringData": {"motto": name * 4},
            },
        ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def _prepared(
    agent: Agent, tool: str, arguments: dict[str, Any], status: str, copies: int
) -> Callable[[], None]:
    """Returns a function that sends the calls and waits for their replies."""
    lines: list[str] = []
    send, agent.send = agent.send, lines.append
    # A trailing comment keeps each copy from being taken for a retry of the first.
    distinct = [arguments | {"command": f"{arguments['command']} # {n}"} for n in range(1, copies)]
    calls = [agent.begin(tool, **each) for each in (arguments, *distinct)]
    agent.send = send

    def run() -> None:
        send("\n".join(lines))
        for reply in map(agent.reply, calls):
            assert reply["status"] in (status, "running"), reply

    return run


def _longest_waits(agent: Agent, work: Callable[[], None]) -> tuple[float, float]:
    """The longest `ping` and the longest Stop of a running query, in seconds, while `work` runs."""
    sleeping = [
        agent.call("db_query", connection="db", sql="SELECT pg_sleep(600)", wait=0.05)["id"]
        for _ in range(CALLS_TO_STOP)
    ]

    def stop() -> None:
        assert agent.call("operation_cancel", operation_id=sleeping.pop())["status"] == "cancelled"

    def stop_all() -> Sequence[float]:
        # The pauses double, so that the Stops cover a short run and a long one.
        return [_timed(stop, after=0.02 * 2**n * (not working.done())) for n in range(CALLS_TO_STOP)]

    with ThreadPoolExecutor(2) as threads:
        working = threads.submit(work)
        stops = threads.submit(stop_all)
        pings = [0.0]
        while not working.done():
            pings.append(_timed(lambda: agent.call("ping"), after=PAUSE_SECONDS))
        working.result()
        return max(pings), max(stops.result())


def _timed(call: Callable[[], object], *, after: float) -> float:
    time.sleep(after)
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
