"""A flood of output and a large file beside `ssh` and `sftp`, and what they do to the daemon's other calls."""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import asyncssh

from benchmarks.masking import generate_log
from benchmarks.ssh_clients import bare_connection, bridge_to, master_options
from benchmarks.timing import Table, Timing, interleave, judge
from tests.support.bridge import Bridge
from tests.support.sshd import Sshd

OUTPUT_BYTES, FILE_BYTES = 200_000_000, 1_000_000_000
MOST_TIMES, MOST_MEGABYTES = 2, 50
FLOOR = "asyncssh on an open connection"

_LAST_LINE = "the last line\n"
_PAUSE_SECONDS = 0.1


class _Discard(asyncssh.SSHClientSession):
    received = 0

    def data_received(self, data: bytes, datatype: int | None) -> None:
        self.received += len(data)


def measure_output() -> list[Table]:
    with (
        Sshd() as server,
        bridge_to(server, server.port) as bridge,
        master_options(server, server.port) as options,
        bare_connection(server, server.port) as (loop, connection),
    ):
        log, agent = server.home / "app.log", bridge.agent()
        _fill(log, generate_log().encode(), OUTPUT_BYTES)
        command = f"cat {log}; echo {_LAST_LINE}"

        def ours() -> None:
            reply = agent.call("ssh_exec", connection="box", command=command)
            assert reply["stdout"].endswith(_LAST_LINE)
            assert reply["omitted"] > 0.99 * OUTPUT_BYTES

        async def floor() -> None:
            channel, session = await connection.create_session(_Discard, command, encoding=None)
            await channel.wait_closed()
            assert session.received > OUTPUT_BYTES

        ssh = ["ssh", "-n", *options, command]
        contenders = {
            "`ssh_exec`": ours,
            "`ssh`": partial(subprocess.run, ssh, stdout=subprocess.DEVNULL, check=True),
            FLOOR: lambda: loop.run_until_complete(floor()),
        }
        return [_race("200 MB of a log as output", bridge, contenders, rounds=3)]


def measure_transfer(direction: str) -> list[Table]:
    with (
        Sshd() as server,
        bridge_to(server, server.port, "--mode", "full") as bridge,
        master_options(server, server.port) as options,
        bare_connection(server, server.port) as (loop, connection),
    ):
        local, remote, agent = bridge.project / "dump", server.home / "dump", bridge.agent()
        source, copy, verb = (local, remote, "put") if direction == "upload" else (remote, local, "get")
        _fill(source, os.urandom(1_000_000), FILE_BYTES)

        def ours() -> None:
            paths = {"local_path": str(local), "remote_path": str(remote)}
            reply = agent.call("ssh_transfer", connection="box", direction=direction, **paths)
            assert reply["status"] == "ok", reply

        async def floor() -> None:
            async with connection.start_sftp_client() as sftp:
                await getattr(sftp, verb)(source, copy)

        def tidy() -> None:
            assert copy.stat().st_size == FILE_BYTES
            copy.unlink()

        sftp, batch = ["sftp", "-b", "-", *options], f"{verb} {source} {copy}".encode()
        contenders = {
            "`ssh_transfer`": ours,
            "`sftp`": partial(subprocess.run, sftp, input=batch, stdout=subprocess.DEVNULL, check=True),
            FLOOR: lambda: loop.run_until_complete(floor()),
        }
        return [_race(f"A 1 GB {direction}", bridge, contenders, rounds=1, tidy=tidy)]


def _fill(path: Path, block: bytes, size: int) -> None:
    with path.open("wb") as file:
        while room := size - file.tell():
            file.write(block[:room])


def _race(
    title: str,
    bridge: Bridge,
    contenders: Mapping[str, Callable[[], object]],
    rounds: int,
    tidy: Callable[[], object] = lambda: None,
) -> Table:
    """The contenders are Bridgelog, OpenSSH and the floor. Another agent calls while each of them runs."""
    bystander, daemon = bridge.agent("bystander"), bridge.daemon
    latencies: dict[str, list[float]] = {name: [] for name in contenders}

    def other_call() -> float:
        start = time.perf_counter()
        assert bystander.call("ssh_exec", connection="box", command="echo hi")["stdout"] == "hi\n"
        return (time.perf_counter() - start) * 1000

    other_call()
    sizes = [daemon.memory_info().rss]

    def watched(name: str) -> None:
        def watch() -> None:
            latencies[name].append(other_call())
            sizes.append(daemon.memory_info().rss)

        with _repeating(watch):
            contenders[name]()

    timings = interleave(
        {name: partial(watched, name) for name in contenders}, rounds=rounds, warm_up=0, tidy=tidy
    )
    ours, openssh, _ = contenders
    ratios = {name: timing.median / timings[openssh].median for name, timing in timings.items()}
    others = {name: Timing(times) for name, times in latencies.items()}
    growth = (max(sizes) - sizes[0]) / 1e6
    rows = [
        [
            name,
            f"{timings[name].median / 1000:.2f}",
            f"{ratios[name]:.2f}",
            f"{others[name].median:.0f}",
            f"{max(others[name].milliseconds):.0f}",
            f"{growth:.0f}" if name == ours else "",
        ]
        for name in contenders
    ]
    verdicts = [
        judge(f"at most {MOST_TIMES} times {openssh}", ratios[ours] <= MOST_TIMES),
        judge(f"the daemon grows by under {MOST_MEGABYTES} MB", growth < MOST_MEGABYTES),
        judge("another agent's `echo hi` takes under 100 ms at the median", others[ours].median < 100),
    ]
    header = [title, "Seconds", "Ratio", "Another call, median ms", "Slowest", "Daemon's growth, MB"]
    return Table(header, rows, " ".join(verdicts))


@contextmanager
def _repeating(work: Callable[[], None]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(_PAUSE_SECONDS):
            work()

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
    repeating.result()
