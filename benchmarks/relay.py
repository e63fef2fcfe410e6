"""What each agent pays for its relay: the time to start one, its memory, and the tool list in its context."""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from benchmarks.timing import Table, compare, interleave, judge
from tests.support.agent import DEADLINE, LEGACY, Agent
from tests.support.bridge import COMMAND, Bridge

OURS = "`bridgelog mcp`, from start to the answer to `tools/list`"
BARE = "Python, from start to its first output"
AT_ONCE = 10
CALLS_EACH = 50
MOST_TIMES = 3
MOST_MEGABYTES = 5
MOST_BYTES = 10_000


def measure() -> list[Table]:
    with tempfile.TemporaryDirectory() as folder, Bridge(Path(folder)) as bridge:
        bridge.run("start")
        return [_start_time(bridge), _memory(bridge), _tool_list(bridge)]


def _start_time(bridge: Bridge) -> Table:
    relays: list[Agent] = []
    pythons: list[subprocess.Popen[bytes]] = []

    def start_relay() -> None:
        relays.append(agent := Agent([*COMMAND, "mcp"], bridge.env, bridge.project, protocol=LEGACY))
        assert agent.request("tools/list").result(DEADLINE)["result"]["tools"]

    def tidy() -> None:
        while relays:
            relays.pop().kill()
        while pythons:
            pythons.pop().communicate()

    contenders = {OURS: start_relay, BARE: lambda: pythons.append(_start_bare_python(bridge))}
    timings = interleave(contenders, rounds=60, warm_up=5, tidy=tidy)
    verdict = judge(f"at most {MOST_TIMES} times", timings[OURS].median <= MOST_TIMES * timings[BARE].median)
    return compare("Start, with the daemon running", timings, baseline=BARE, verdict=verdict)


def _memory(bridge: Bridge) -> Table:
    agents = [bridge.agent() for _ in range(AT_ONCE)]
    for agent in agents * CALLS_EACH:
        assert agent.call("ping")["status"] == "ok"
    pythons = [_start_bare_python(bridge) for _ in range(AT_ONCE)]
    ours = statistics.median(_private_megabytes(agent.process.pid) for agent in agents)
    bare = statistics.median(_private_megabytes(python.pid) for python in pythons)
    for python in pythons:
        python.communicate()
    rows = [
        [f"A relay, after {CALLS_EACH} calls", f"{ours:.1f}", f"{ours / bare:.2f}"],
        ["Python, waiting for input", f"{bare:.1f}", "1.00"],
    ]
    verdict = judge(f"under {MOST_MEGABYTES} MB a relay", ours < MOST_MEGABYTES)
    return Table([f"Memory, with {AT_ONCE} running", "Private MB", "Ratio"], rows, verdict)


def _tool_list(bridge: Bridge) -> Table:
    tools = bridge.agent().request("tools/list").result(DEADLINE)["result"]["tools"]
    size = len(json.dumps(tools, ensure_ascii=False, separators=(",", ":")).encode())
    verdict = judge(f"under {MOST_BYTES:,} bytes", size < MOST_BYTES)
    return Table(["The tool list", "Tools", "Bytes"], [["Bridgelog", str(len(tools)), f"{size:,}"]], verdict)


def _start_bare_python(bridge: Bridge) -> subprocess.Popen[bytes]:
    argv = [sys.executable, "-c", "import os; os.write(1, b'.'); os.read(0, 1)"]
    python = subprocess.Popen(argv, env=bridge.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert python.stdout.read(1) == b"."
    return python


def _private_megabytes(pid: int) -> float:
    return psutil.Process(pid).memory_full_info().uss / 1e6
