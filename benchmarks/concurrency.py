"""Many agents in many projects, all calling at once while people watch."""

import itertools
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil

from benchmarks.ssh_clients import bridge_to
from benchmarks.timing import Table, Timing, judge
from tests.support.agent import Agent
from tests.support.bridge import Bridge
from tests.support.postgres import Postgres
from tests.support.sshd import Sshd

AGENTS, PROJECTS, VIEWERS = 45, 18, 3
# Enough to fill each project's journal, with two agents or three.
CALLS_EACH = 60
MOST_MEGABYTES = 400

_CALLS = (
    ("ssh_exec", {"connection": "box", "command": "echo hi"}),
    ("db_query", {"connection": "db", "sql": "SELECT n, md5(n::text) FROM generate_series(1, 20) n"}),
    ("ssh_exec", {"connection": "box", "command": "seq 10000"}),
)
_LAST_COMMAND = "echo that was all"


def measure() -> list[Table]:
    with (
        ThreadPoolExecutor(AGENTS + VIEWERS) as pool,
        Sshd() as server,
        Postgres() as database,
        bridge_to(server, server.port) as bridge,
    ):
        database.add_to(bridge, "db", mode="ask")
        projects = [bridge.project.with_name(f"project-{number}") for number in range(PROJECTS)]
        for project in projects:
            project.mkdir()
        agents = [bridge.agent(f"agent-{n}", cwd=projects[n % PROJECTS]) for n in range(AGENTS)]
        bridge.http.get("/api/journal").raise_for_status()
        viewers = [pool.submit(_watch, bridge) for _ in range(VIEWERS)]

        start = time.perf_counter()
        results = list(itertools.chain(*pool.map(_work, agents)))
        seconds = time.perf_counter() - start
        agents[0].call("ssh_exec", connection="box", command=_LAST_COMMAND)
        seen = min(viewer.result() for viewer in viewers)
        daemon = [bridge.daemon, *bridge.daemon.children()]
        daemon_megabytes = sum(process.memory_full_info().pss for process in daemon) / 1e6
        relays = [psutil.Process(agent.process.pid) for agent in agents]
        relay_megabytes = sum(process.memory_full_info().pss for process in relays) / 1e6

    failed = len(results) - Counter(status for status, _ in results)["ok"]
    timing, total = Timing([milliseconds for _, milliseconds in results]), daemon_megabytes + relay_megabytes
    rows = [
        ["Calls", f"{len(results):,}"],
        ["Failed", str(failed)],
        ["Calls a second", f"{len(results) / seconds:.0f}"],
        ["Median and p95 ms", f"{timing.median:.0f}, {timing.p95:.0f}"],
        ["Calls that each viewer saw, at least", f"{seen:,}"],
        ["The daemon and its worker, MB", f"{daemon_megabytes:.0f}"],
        ["All relays, MB", f"{relay_megabytes:.0f}"],
        ["In all, MB", f"{total:.0f}"],
    ]
    verdict = judge(
        f"no call fails, and under {MOST_MEGABYTES} MB in all", not failed and total < MOST_MEGABYTES
    )
    return [Table([f"{AGENTS} agents in {PROJECTS} projects, {VIEWERS} viewers", "Figure"], rows, verdict)]


def _work(agent: Agent) -> list[tuple[str, float]]:
    results = []
    for tool, arguments in itertools.islice(itertools.cycle(_CALLS), CALLS_EACH):
        start = time.perf_counter()
        status = agent.call(tool, **arguments)["status"]
        results.append((status, (time.perf_counter() - start) * 1000))
    return results


def _watch(bridge: Bridge) -> int:
    """How many calls it saw before the last."""
    seen = set()
    with closing(bridge.events()) as events:
        for call in (data for name, data in events if name == "call"):
            if call["command"] == _LAST_COMMAND:
                return len(seen)
            seen.add(call["id"])
    raise AssertionError("The daemon went away")
