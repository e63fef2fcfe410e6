"""OTLP, hooks and the bridge's own calls, on their way to the ledger."""

import gzip
import json
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from bridgelog.telemetry.ledger import native
from tests.support.agent import DEADLINE
from tests.telemetry.intake import (
    PROTOBUF,
    as_protobuf,
    attributes,
    exporter,
    hook_event,
    ledger_file,
    log,
    logs,
    model_request,
    new_id,
    resource,
    totals,
    transcript_row,
)

MIB = 2**20


@pytest.fixture(scope="module")
def otlp(shared_bridge):
    # `env` comes first, as `setup` does: the daemon has to keep its word.
    with exporter(shared_bridge) as client:
        shared_bridge.run("start")
        yield client


@pytest.fixture
def running(shared_bridge, otlp):
    return shared_bridge


def kept(bridge, session):
    with ledger_file(bridge) as database:
        signals = ("logs", "traces", "metrics")
        records = [stored.record for each in signals for stored in native.after(database, each, 0, 10_000)]
    return [record for record in records if record.attributes.get("session.id") == session]


def test_any_framing_is_stored_once_at_the_observed_time(running, otlp):
    session, observed = new_id(), time.time_ns() - 10**9
    record = model_request(session) | {"timeUnixNano": "0", "observedTimeUnixNano": observed}
    body = json.dumps(logs(record | {"traceId": "AB" * 16, "spanId": "CD" * 8, "future": [1]})).encode()
    zipped = gzip.compress(body)

    replies = [
        otlp.post("/v1/logs", content=iter([body[:50], body[50:]])),
        otlp.post("/v1/logs", content=iter([zipped[:9], zipped[9:]]), headers={"Content-Encoding": "gzip"}),
        otlp.post("/v1/logs", content=body, headers={"Content-Type": "application/json; charset=utf-8"}),
    ]
    binary = otlp.post("/v1/logs", content=as_protobuf(logs(record)), headers=PROTOBUF)

    assert [(reply.status_code, reply.json()) for reply in replies] == [(200, {})] * 3
    assert (binary.status_code, binary.content) == (200, b"")
    assert binary.headers["content-type"] == "application/x-protobuf"
    [stored] = kept(running, session)
    assert (stored.at_ns, stored.trace_id, stored.span_id) == (observed, "ab" * 16, "cd" * 8)
    assert totals(running, session)["requests"] == 1


@pytest.mark.parametrize(
    ("status", "body", "headers"),
    [
        (400, b"{", {}),
        (400, b"[]", {}),
        (400, b"{}", {"Content-Encoding": "gzip"}),
        (400, gzip.compress(b"{}", mtime=0)[:-9], {"Content-Encoding": "gzip"}),
        (401, b"{}", {"Authorization": ""}),
        (401, b"{}", {"Authorization": "Bearer blt_1_" + "0" * 64}),
        (415, b"{}", {"Content-Type": "text/plain"}),
        (415, b"{}", {"Content-Encoding": "br"}),
    ],
)
def test_a_refusal_is_a_status(otlp, status, body, headers):
    reply = otlp.post("/v1/traces", content=body, headers=headers)
    assert (reply.status_code, sorted(reply.json())) == (status, ["code", "message"])


def test_protobuf_is_answered_in_protobuf(otlp):
    reply = otlp.post("/v1/metrics", content=b"\x0a\xff", headers=PROTOBUF)
    code, message = (field.data for field in UnknownFieldSet(Empty.FromString(reply.content)))
    assert (reply.status_code, code) == (400, 3)
    assert b"not an OTLP metrics request" in message

    too_late = as_protobuf(logs(model_request(new_id()) | {"timeUnixNano": 2**64 - 1}))
    reply = otlp.post("/v1/logs", content=too_late, headers=PROTOBUF)
    assert ExportLogsServiceResponse.FromString(reply.content).partial_success.rejected_log_records == 1


def test_the_size_limit_holds_before_and_after_decompression(otlp):
    zipped = gzip.compress(b" " * MIB) * 65
    assert otlp.post("/v1/logs", content=zipped, headers={"Content-Encoding": "gzip"}).status_code == 413
    assert otlp.post("/v1/logs", content=iter([b" " * MIB] * 65)).status_code == 413


def test_a_full_queue_asks_the_sender_to_retry(otlp):
    head = (
        "POST /v1/logs HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 2\r\n"
    )
    head += f"Authorization: {otlp.headers['authorization']}\r\nExpect: 100-continue\r\n\r\n"
    with ExitStack() as stack:
        for _ in range(256):
            link = stack.enter_context(socket.create_connection(("127.0.0.1", otlp.base_url.port), DEADLINE))
            link.sendall(head.encode())
            assert b"100 Continue" in link.recv(1000)
        reply = otlp.post("/v1/logs", json={})
        assert (reply.status_code, reply.headers["retry-after"]) == (429, "1")
        link.sendall(b"{}")
        assert b"200 OK" in link.recv(1000)
    assert otlp.post("/v1/logs", json={}).status_code == 200


def test_a_malformed_record_fails_alone_and_an_unknown_service_is_counted(running, otlp):
    session = new_id()
    cut_emoji = log(session, "user_prompt", prompt="cut \ud83d", **{"prompt.id": new_id()})
    batch = logs(model_request(session), {"attributes": 7}, None, cut_emoji, model_request(session))

    reply = otlp.post("/v1/logs", content=json.dumps(batch))
    unknown = otlp.post("/v1/logs", json=logs(model_request(session), service="billing"))

    assert reply.json()["partialSuccess"]["rejectedLogRecords"] == "2"
    assert unknown.json() == {}
    row = totals(running, session)
    assert (row["requests"], row["prompts"]) == (2, 1)
    checks = running.json("doctor", code=None)["checks"]
    assert "billing" in next(each["detail"] for each in checks if each["check"] == "other senders")
    assert any("of the logs from claude-code" in each["detail"] for each in checks)


def test_the_token_only_sends_telemetry(otlp):
    assert otlp.get("/api/journal").status_code == 401
    assert otlp.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).status_code == 401


def test_bad_input_to_the_hook_is_silent_and_the_next_event_counts(running):
    session = new_id()
    for text in ("", "{", "[]", '{"hook_event_name": 7}', "x" * (17 * MIB)):
        done = running.run("hook", "claude", input=text)
        assert done.stdout + done.stderr == ""
    running.run("hook", "no-such-cli", input=hook_event(session))
    running.run("hook", "claude", input="\ufeff" + hook_event(session, tool_response="cut \ud83d"))
    assert running.run("hook", "claude", "--steer", hook_event(session)).stdout == ""

    assert totals(running, session)["tool_calls"] == 2


def test_the_hook_neither_starts_a_daemon_nor_waits_for_a_hung_one(bridge):
    event = hook_event(new_id(), tool_response="x" * MIB)
    done = bridge.run("hook", "claude", input=event, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "bridgelog.shims.hook" in imported
    assert not imported & {"json", "socket", "typing", "pathlib"}
    assert not bridge.home.exists()

    bridge.home.mkdir()
    with socket.socket(socket.AF_UNIX) as never_answers:
        never_answers.bind(str(bridge.home / "agent.sock"))
        never_answers.listen(0)
        # The first fills the buffer, and the second finds the backlog full.
        for flags in ([], ["--steer"]):
            done = bridge.run("hook", "claude", *flags, input=event)
            assert done.stdout + done.stderr == ""
    with bridge.spawn("hook", "claude", stdin=subprocess.PIPE) as never_fed:
        assert never_fed.wait(DEADLINE) == 0


def test_a_bridge_call_joins_its_hook_and_one_without_an_id_is_left_out(running):
    session, key = new_id(), new_id()
    before = running.json("stats", "--since", "all")["rows"][0]["tool_calls"]
    claude = running.agent(client="claude-code", protocol="2025-11-25")
    call = {"name": "ssh_exec", "arguments": {"connection": "nowhere", "command": "id"}}

    claude.reply(claude.request("tools/call", call | {"_meta": {"claudecode/toolUseId": key}}))
    running.agent(client="gemini-cli-mcp-client").call("connections_list")
    running.run(
        "hook", "claude", hook_event(session, "PreToolUse", tool_name="mcp__b__ssh_exec", tool_use_id=key)
    )

    row = totals(running, session)
    # Only the bridge knows how the call ended.
    assert (row["tool_calls"], row["failed"]) == (1, 1)
    assert running.json("stats", "--since", "all")["rows"][0]["tool_calls"] == before + 1


def test_no_content_reaches_the_home(running, otlp):
    session, marker = new_id(), "marker" + os.urandom(8).hex()
    content = dict.fromkeys(("prompt", "tool_input", "error", "full_command", "user.email"), f"echo {marker}")
    content |= {"lines": marker, "model": f"{marker}@example.com", "tool_use_id": new_id()}
    record = log(session, "tool_result", tool_name="Bash", success="false", **content)
    span = {
        "name": "claude_code.tool",
        "traceId": "ab" * 16,
        "spanId": "cd" * 8,
        "status": {"message": marker},
    }
    span["attributes"] = attributes({"session.id": session, "tool_name": "Bash", **content})
    spans = {"resourceSpans": [{"resource": resource(), "scopeSpans": [{"spans": [span]}]}]}

    assert otlp.post("/v1/logs", json=logs(record | {"body": {"stringValue": marker}})).json() == {}
    assert otlp.post("/v1/traces", json=spans).json() == {}
    running.run("hook", "claude", hook_event(session, "UserPromptSubmit", prompt=marker, prompt_id=new_id()))
    running.run(
        "hook", "claude", hook_event(session, tool_input={"command": f"echo {marker}"}, tool_response=marker)
    )

    assert totals(running, session)["tool_calls"] == 2
    assert len(kept(running, session)) == 2
    files = [path for path in running.home.rglob("*") if path.is_file()]
    assert [path for path in files if marker.encode() in path.read_bytes()] == []


def test_what_was_acknowledged_survives_a_crash_and_what_was_missed_is_caught_up(running, otlp):
    session, folder = new_id(), running.user_home / ".claude" / "projects" / "shop"
    folder.mkdir(parents=True)
    transcript, elsewhere = folder / f"{session}.jsonl", running.project / "elsewhere.jsonl"
    elsewhere.write_text(transcript_row(session, "not-followed"))

    def end_turn(path):
        running.run("hook", "claude", hook_event(session, "Stop", transcript_path=str(path)))

    transcript.write_text(transcript_row(session, "r1"))
    end_turn(transcript)
    assert not totals(running, session)["requests"], "`setup` has not run"
    running.run("setup", "claude")
    end_turn(transcript)
    end_turn(elsewhere)
    assert totals(running, session)["requests"] == 1

    # The worker comes back after a crash, and the transcript is not the whole story.
    [worker] = running.daemon.children()
    assert worker.nice() > running.daemon.nice()
    worker.kill()
    batch = logs(model_request(session, "r1", cost_usd=1.0), model_request(session, "r2", cost_usd=0.2))
    assert otlp.post("/v1/logs", json=batch).status_code == 200
    [worker] = running.daemon.children()
    worker.kill()
    running.kill_daemon()
    assert totals(running, session)["cost_usd"] == pytest.approx(1.2)

    with transcript.open("a") as file:
        file.write(transcript_row(session, "r3"))
    running.run("start")
    assert totals(running, session)["requests"] == 3
    assert otlp.post("/v1/logs", json=batch).status_code == 200
    assert totals(running, session)["requests"] == 3


def test_hooks_that_a_stalled_daemon_has_not_read_yet_count_in_the_next_query(bridge):
    bridge.run("start")
    session, daemon = new_id(), bridge.daemon
    daemon.suspend()
    try:
        for _ in range(5):
            bridge.run("hook", "claude", input=hook_event(session))
        with ThreadPoolExecutor(1) as asking:
            row = asking.submit(totals, bridge, session)
            time.sleep(1)
            daemon.resume()
    finally:
        daemon.resume()
    assert row.result()["tool_calls"] == 5


def test_a_flood_goes_to_one_worker_and_counts_once(bridge):
    bridge.run("start")
    session = new_id()
    batches = [logs(*(model_request(session) for _ in range(40))) for _ in range(6)]
    bodies = [json.dumps(batch).encode() + b" " * MIB for batch in batches for _ in range(2)]
    with exporter(bridge) as otlp, ThreadPoolExecutor(len(bodies)) as senders:
        replies = list(senders.map(lambda body: otlp.post("/v1/logs", content=body), bodies))
    assert {reply.status_code for reply in replies} == {200}
    assert len(bridge.daemon.children()) == 1
    assert totals(bridge, session)["requests"] == 240
