"""Mixed calls through the relay, with what the daemon holds sampled on the way. SOAK_CALLS sets how many."""

import os
import tempfile
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.timing import Table, judge
from tests.support.agent import Agent
from tests.support.bridge import Bridge
from tests.support.postgres import Postgres
from tests.support.sshd import Sshd

_SAMPLES = 10
_AT_ONCE = 4
# Agents come and go, so that whatever a session leaves behind adds up.
_CALLS_A_SESSION = 250
# What a sample may have above the first half's highest. Pools and the worker's threads come and go.
_SLACK = (8, 8, 4, 6)

# The status that it must end with, its tool and its arguments.
Call = tuple[str, str, dict[str, Any]]


class _Sample(NamedTuple):
    megabytes: int
    descriptors: int
    threads: int
    remote_processes: int


def measure() -> list[Table]:
    step = int(os.environ.get("SOAK_CALLS", 10_000)) // _SAMPLES
    with (
        tempfile.TemporaryDirectory() as folder,
        Sshd() as sshd,
        Postgres() as postgres,
        Bridge(Path(folder)) as bridge,
    ):
        sshd.add_to(bridge, "web")
        sshd.add_to(bridge, "locked", mode="read-only")
        postgres.add_to(bridge, "shop")
        postgres.sql("CREATE TABLE counter AS SELECT 0 AS n")
        (bridge.project / "upload").write_bytes(os.urandom(50_000))
        bridge.run("start")
        viewer = threading.Thread(target=_watch, args=(bridge.events(),), daemon=True)
        viewer.start()
        calls, samples, wrong = _mix(Path(folder)), [], 0
        for _ in range(_SAMPLES):
            for done in range(0, step, _CALLS_A_SESSION):
                agent = bridge.agent()
                wrong += _send(agent, islice(calls, min(_CALLS_A_SESSION, step - done)))
                agent.kill()
            samples.append(_sample(bridge.daemon, sshd.process.pid, postgres.process.pid))
        bridge.run("audit", "verify")
        bridge.run("stop")
        viewer.join()

    early, late = (map(max, *half) for half in (samples[: _SAMPLES // 2], samples[_SAMPLES // 2 :]))
    is_flat = all(after <= before + slack for before, after, slack in zip(early, late, _SLACK, strict=True))
    rows = [[f"{step * number:,}", *map(str, sample)] for number, sample in enumerate(samples, 1)]
    header = ["After this many calls", "Daemon MB", "Descriptors", "Threads", "Remote processes"]
    verdict = judge(
        "the second half stays level with the first, and no reply is wrong", is_flat and not wrong
    )
    return [Table(header, rows, f"{verdict} Wrong replies: {wrong}.")]


def _mix(folder: Path) -> Iterator[Call]:
    """Each text is new, so that a cache without a bound would show."""

    def ssh(status: str, command: str, connection: str = "web", **more: Any) -> Call:
        return status, "ssh_exec", {"connection": connection, "command": command, **more}

    def sql(status: str, text: str) -> Call:
        return status, "db_query", {"connection": "shop", "sql": text}

    for n in count():
        yield ssh("ok", f"echo {n} password=dummy-{n}-Value")
        yield ssh("ok", f"cat > {folder}/written # {n}", stdin=f"{n}\n")
        yield ssh("error", f"exit 3 # {n}")
        yield ssh("rejected", f"touch {folder}/{n}", "locked")
        yield sql("ok", f"SELECT {n} AS column_{n}, generate_series(1, 20)")
        yield sql("ok", f"UPDATE counter SET n = {n}")
        yield sql("error", f"SELECT * FROM missing_{n}")
        yield "ok", "connections_list", {}
        yield "rejected", f"no_such_tool_{n}", {}
        if n % 10 == 0:
            paths = {"local_path": "upload", "remote_path": f"{folder}/uploaded"}
            yield "ok", "ssh_transfer", {"connection": "web", "direction": "upload", **paths}
            yield "ok", "history_list", {"limit": 5}
            yield "ok", "db_schema", {"connection": "shop"}
            yield ssh("ok", f"seq {n} {n + 50_000}")
        if n % 50 == 0:
            yield ssh("timeout", f"sleep 600.{n}", timeout=0.5)
            yield "ok", "telemetry_query", {}


def _send(agent: Agent, calls: Iterator[Call]) -> int:
    """Returns how many ended otherwise than they should."""
    wrong = 0
    while batch := list(islice(calls, _AT_ONCE)):
        sent = [(status, agent.begin(tool, **arguments)) for status, tool, arguments in batch]
        wrong += sum(agent.reply(pending)["status"] != status for status, pending in sent)
    return wrong


def _watch(events: Iterator[object]) -> None:
    deque(events, maxlen=0)


def _sample(daemon: psutil.Process, *servers: int) -> _Sample:
    """The daemon with its worker."""
    memory = descriptors = threads = 0
    for process in (daemon, *daemon.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            memory += process.memory_info().rss
            descriptors += process.num_fds()
            threads += process.num_threads()
    remote = sum(len(psutil.Process(pid).children(recursive=True)) for pid in servers)
    # A command that outlives its login is no longer the server's child.
    orphans = sum(
        " ".join(each.info["cmdline"] or ()).startswith("sleep 600.")
        for each in psutil.process_iter(["cmdline"])
    )
    return _Sample(memory >> 20, descriptors, threads, remote + orphans)
