"""What telemetry costs: the hook's start, OTLP's throughput, and a call's time while ingest runs flat out."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context
from multiprocessing.synchronize import Event
from pathlib import Path

import httpx2
import msgspec

from benchmarks.ssh_exec import COMMAND, checked
from benchmarks.timing import Table, Timing, compare, interleave, judge
from tests.support.bridge import Bridge
from tests.support.sshd import Sshd
from tests.telemetry.intake import (
    JSON,
    PROTOBUF,
    as_protobuf,
    attributes,
    exporter,
    hook_event,
    log,
    logs,
    new_id,
)

HOOK = "`bridgelog hook claude`"
BARE = "`python -c pass`"
# An SDK's default batch of 512, in whole steps.
BATCH = 510
BATCHES = 200
# The target is a rate that is held, so the worker starts before the clock does.
WARM_UP = 40
SENDERS = 4
LEAST_RECORDS = 10_000
# Each batch gets its own number in this one's place, so that no record is a repeat.
STAMP = b"0000batch"
# And its own time, as an exporter's batches have. The records lie within a millisecond of this moment, whose last
# six digits and three bytes are zero, so the leading ones can be replaced in either encoding.
MOMENT_NS = 6_800_000 * 2**24 * 5**6


def measure() -> list[Table]:
    with Sshd() as server, tempfile.TemporaryDirectory() as folder, Bridge(Path(folder)) as bridge:
        server.add_to(bridge, "box")
        bridge.run("start")
        with exporter(bridge) as otlp:
            return [_hook(bridge), _throughput(bridge, otlp), _calls_during_ingest(bridge, otlp)]


def _hook(bridge: Bridge) -> Table:
    def start(*argv: str) -> None:
        subprocess.run(argv, env=bridge.env, input=hook_event(new_id()).encode(), check=True)

    script = str(Path(sys.executable).with_name("bridgelog"))
    contenders = {
        HOOK: lambda: start(script, "hook", "claude"),
        BARE: lambda: start(sys.executable, "-c", "pass"),
    }
    timings = interleave(contenders, rounds=60, warm_up=20)
    assert bridge.json("stats")["rows"][0]["tool_calls"] == 80
    verdict = judge("at most 3 times", timings[HOOK].median <= 3 * timings[BARE].median)
    return compare("One event, with the daemon running", timings, baseline=BARE, verdict=verdict)


def _batch() -> dict[str, object]:
    """A request, a decision and a result for each step, about as many and as long attributes as Claude Code's."""
    stamp, records = STAMP.decode(), []
    for step in range(BATCH // 3):
        common = {
            "user.id": "5e" * 32,
            "organization.id": "0c" * 18,
            "terminal.type": "xterm-256color",
            "prompt.id": f"{stamp}-p{step // 10}",
            "request_id": f"{stamp}-r{step}",
        }
        usage = {
            "input_tokens": 10 + step,
            "output_tokens": 200,
            "cost_usd": 0.02 + step / 1000,
            "model": "claude-sonnet-4-5",
        }
        cache = {"cache_read_tokens": 900 * step, "cache_creation_tokens": 900, "cache_creation_1h_tokens": 0}
        manner = {
            "duration_ms": 2400 + step,
            "ttft_ms": 600 + step,
            "speed": "normal",
            "effort": "high",
            "query_source": "sdk",
        }
        command = f"git show {stamp}~{step}"
        given = json.dumps({"command": command, "description": "Show a commit"})
        call = {
            "tool_name": "Bash",
            "tool_use_id": f"{stamp}-t{step}",
            "tool_parameters": json.dumps({"bash_command": "git", "full_command": command}),
        }
        sizes = {"tool_input_size_bytes": str(len(given)), "tool_result_size_bytes": "2048"}
        result = {"success": "true", "duration_ms": str(12 + step), "tool_input": given}
        records += (
            log(stamp, "api_request", **common, **usage, **cache, **manner),
            log(stamp, "tool_decision", **common, **call, decision="accept", source="config"),
            log(stamp, "tool_result", **common, **call, **result, **sizes),
        )
    for number, record in enumerate(records):
        record["timeUnixNano"] = str(MOMENT_NS + number * 1000)
        moment = f"2026-03-30T14:00:00.{number:03}Z"
        record["attributes"] += attributes({"event.timestamp": moment, "event.sequence": number})
    return logs(*records)


def _fresh(body: bytes, headers: dict[str, str]) -> bytes:
    def leading(ns: int) -> bytes:
        return ns.to_bytes(8, "little")[3:] if headers == PROTOBUF else str(ns)[:-6].encode()

    dated = body.replace(leading(MOMENT_NS), leading(time.time_ns()))
    return dated.replace(STAMP, new_id().encode()[: len(STAMP)])


def _send(otlp: httpx2.Client, body: bytes, headers: dict[str, str]) -> None:
    reply = otlp.post("/v1/logs", content=_fresh(body, headers), headers=headers)
    assert (reply.status_code, reply.content.strip(b"{}")) == (200, b"")


def _send_many(otlp: httpx2.Client, body: bytes, headers: dict[str, str], times: int) -> None:
    with ThreadPoolExecutor(SENDERS) as senders:
        list(senders.map(lambda _: _send(otlp, body, headers), range(times)))


def _throughput(bridge: Bridge, otlp: httpx2.Client) -> Table:
    text, rates = msgspec.json.encode(_batch()), {}
    for name, body, headers in (("protobuf", as_protobuf(_batch()), PROTOBUF), ("JSON", text, JSON)):
        _send_many(otlp, body, headers, WARM_UP)
        start = time.perf_counter()
        _send_many(otlp, body, headers, BATCHES)
        rates[f"{name}, acknowledged"] = BATCH * BATCHES / (time.perf_counter() - start)
    assert bridge.json("stats")["rows"][0]["requests"] == 2 * (BATCHES + WARM_UP) * BATCH // 3
    verdict = judge(f"{LEAST_RECORDS:,} records a second", min(rates.values()) >= LEAST_RECORDS)
    parse = interleave({"": lambda: msgspec.json.decode(text)}, rounds=60, warm_up=1)[""]
    floor = rates["msgspec, only parsing"] = BATCH / parse.median * 1000
    rows = [[name, f"{rate:,.0f}", f"{rate / floor:.2f}"] for name, rate in rates.items()]
    return Table([f"OTLP logs, {BATCH} a request", "Records a second", "Ratio"], rows, verdict)


def _calls_during_ingest(bridge: Bridge, otlp: httpx2.Client) -> Table:
    agent, forks = bridge.agent(), get_context("fork")
    call = checked(lambda: agent.call("ssh_exec", connection="box", command=COMMAND).get("stdout"))
    body = msgspec.json.encode(_batch())
    times: dict[str, list[float]] = {"Idle": [], "During ingest": []}
    acknowledged, rates = forks.Value("i"), []

    def flood(flowing: Event, enough: Event) -> None:
        with httpx2.Client(base_url=otlp.base_url, headers=otlp.headers, timeout=60, trust_env=False) as own:
            while not enough.is_set():
                _send(own, body, JSON)
                with acknowledged.get_lock():
                    acknowledged.value += BATCH
                flowing.set()

    def sample(name: str) -> None:
        times[name] += interleave({name: call}, rounds=100, warm_up=3)[name].milliseconds

    for _ in range(4):
        sample("Idle")
        flowing, enough = forks.Event(), forks.Event()
        senders = [forks.Process(target=flood, args=(flowing, enough)) for _ in range(SENDERS)]
        for sender in senders:
            sender.start()
        assert flowing.wait(60)
        start, before = time.perf_counter(), acknowledged.value
        sample("During ingest")
        rates.append((acknowledged.value - before) / (time.perf_counter() - start))
        enough.set()
        for sender in senders:
            sender.join()
            assert sender.exitcode == 0
    idle, busy = map(statistics.median, times.values())
    timings = {name: Timing(each) for name, each in times.items()}
    verdict = judge("within twice", busy <= 2 * idle)
    verdict += f" Meanwhile {statistics.median(rates):,.0f} records a second were acknowledged."
    return compare("`ssh_exec`, warm", timings, baseline="Idle", verdict=verdict)
