"""Records with few fields, as older versions, trimming tools and scripts write them."""

import json
from contextlib import closing

import pytest

from bridgelog.agents.registry import manifests
from bridgelog.host.home import Home
from bridgelog.telemetry.ingest.hashing import Hasher
from bridgelog.telemetry.ingest.messages import OtlpRequest
from bridgelog.telemetry.ingest.parsing import OtlpParser
from bridgelog.telemetry.ingest.transcripts.run import import_paths
from bridgelog.telemetry.ledger.store import Ledger
from bridgelog.telemetry.queries.scope import Scope
from bridgelog.telemetry.queries.stats import stats
from tests.telemetry import claude_rows
from tests.telemetry.intake import attributes
from tests.telemetry.replaying import MARKER, START, log, pick, replay, stamp, write

USAGE = ("requests", "input_tokens", "output_tokens")


def reply(message_id, output, **fields):
    usage = {"input_tokens": 10, "output_tokens": output}
    return {"type": "assistant", "message": {"id": message_id, "usage": usage}, **fields}


def counted(**tokens):
    info = {f"{name}_token_usage": {"input_tokens": number} for name, number in tokens.items()}
    return {"type": "event_msg", "payload": {"type": "token_count", "info": info}}


ANSWER = {"type": "gemini", "tokens": {"input": 10, "output": 3}}
TOTALS = [counted(total=500, last=500), counted(total=500, last=500), counted(total=1000, last=500)]
TRANSCRIPTS = {
    "Claude, no time or session": ([reply("m1", 4), reply("m1", 9), reply("m2", 1)], (2, 20, 10)),
    "Claude, odd types": ([reply("m", 4, timestamp=START * 1000, version=2, durationMs="n/a")], (1, 10, 4)),
    "Codex, no session_meta": (TOTALS, (2, 1000, 0)),
    "Codex, an empty session_meta": ([{"type": "session_meta", "payload": {}}, *TOTALS], (2, 1000, 0)),
    "Codex, no totals": ([counted(last=5), counted(last=7)], (2, 12, 0)),
    "Gemini, no header": ([ANSWER | {"id": "a"}, ANSWER | {"id": "b"}], (2, 20, 6)),
    "Gemini, a bare document": ([{"sessionId": "s", "messages": [ANSWER]}], (1, 10, 3)),
}


@pytest.mark.parametrize("case", TRANSCRIPTS)
def test_a_sparse_transcript_is_read(tmp_path, case):
    rows, expected = TRANSCRIPTS[case]
    [[found]] = replay(tmp_path / "home", "claude", [write(tmp_path / "s.jsonl", rows)], ["session"])
    assert pick(found, "session", *USAGE) == ("s", *expected)


def test_codexs_earliest_format_gives_its_calls(tmp_path):
    output = json.dumps({"output": MARKER, "metadata": {"exit_code": 1}})
    rows = [
        {"id": "early", "timestamp": stamp(0), "instructions": None},
        {"record_type": "state"},
        {"type": "function_call", "name": "shell", "call_id": "c", "arguments": '{"command": ["make"]}'},
        {"type": "function_call_output", "call_id": "c", "output": output},
    ]
    [[found]] = replay(tmp_path / "home", "codex", [write(tmp_path / "r.jsonl", rows)], ["session"])
    assert pick(found, "session", "tool_calls", "failed") == ("early", 1, 1)


def test_a_codex_call_with_a_null_id_does_not_stop_the_import(tmp_path):
    asked = {"type": "local_shell_call", "call_id": None, "action": {"command": ["make"]}}
    items = [asked, asked | {"id": "a"}, asked | {"id": "b"}]
    path = write(tmp_path / "r.jsonl", [{"type": "response_item", "payload": item} for item in items])
    home = Home(tmp_path / "home")
    with closing(Ledger(home)) as ledger:
        assert import_paths(ledger, manifests(), Hasher.of(home), [path], 1).bad_lines == 1
        assert stats(ledger.database, Scope())["rows"][0]["tool_calls"] == 2


@pytest.mark.parametrize("turn", [7, "scripted-turn-7"])
def test_a_codex_prompt_needs_no_uuid_for_its_turn(tmp_path, turn):
    hook = {"session_id": "s", "hook_event_name": "UserPromptSubmit", "turn_id": turn, "prompt": MARKER}
    [[found]] = replay(tmp_path, "codex", [hook])
    assert found["prompts"] == 1


@pytest.mark.parametrize(
    ("reader", "event", "tool"),
    [
        ("claude", "PostToolUse", "Bash"),
        ("codex", "PostToolUse", "Bash"),
        ("gemini", "AfterTool", "run_shell_command"),
    ],
)
def test_a_hook_needs_no_call_id_or_response(tmp_path, reader, event, tool):
    hook = {"session_id": "s", "hook_event_name": event, "tool_name": tool, "tool_input": {"command": "make"}}
    [[found]] = replay(tmp_path, reader, [hook], ["bash_cli"])
    assert pick(found, "bash_cli", "tool_calls") == ("make", 1)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("has_transcript", [False, True])
def test_a_call_without_an_id_counts_once(tmp_path, order, has_transcript):
    call = {"tool_name": "Bash", "tool_input": {"command": "make"}}
    logged = {"session.id": "s", "event.name": "tool_result", "tool_name": "Bash", "duration_ms": "unknown"}
    deliveries = [{"session_id": "s", "hook_event_name": "PostToolUse", **call}, log(1, logged)]
    if has_transcript:
        row = claude_rows.reply("s", "m", 1, claude_rows.use("t", "Bash", command="make"))
        deliveries.append(write(tmp_path / "s.jsonl", [row]))
    [[total]] = replay(tmp_path / "home", "claude", deliveries[::order])
    assert total["tool_calls"] == 1


def test_logged_requests_without_ids_join_the_transcripts(tmp_path):
    said = {"session.id": "s", "event.name": "api_request", "input_tokens": 10, "cost_usd": 1}
    logged = [log(0, said | {"output_tokens": output}) for output in (1, 2, 4)]
    path = write(tmp_path / "s.jsonl", [reply("m1", 1, requestId="r1"), reply("m2", 2, requestId="r2")])
    [[total]] = replay(tmp_path / "home", "claude", [*logged, path, *logged])
    assert pick(total, *USAGE, "cost_usd") == (3, 30, 7, 3)


def test_words_in_a_skills_name_are_not_kept_in_its_key(tmp_path):
    words = f"<skill><name>write to {MARKER}@example.com</name>"
    row = {"type": "response_item", "payload": {"type": "message", "role": "user", "content": words}}
    [[found]] = replay(tmp_path / "home", "codex", [write(tmp_path / "s.jsonl", [row])], ["skill"])
    assert pick(found, "skill", "skill_activations") == ("other", 1)


@pytest.mark.parametrize(
    ("record", "agent_tool"),
    [
        ({"body": {"stringValue": "claude_code.api_request"}}, "claude-code"),
        ({"eventName": "codex.sse_event"}, "codex-cli"),
        ({"body": {"stringValue": "gemini_cli.api_response"}}, "gemini-cli"),
    ],
)
def test_a_log_without_a_resource_is_known_by_its_name(tmp_path, record, agent_tool):
    record = record | {"attributes": attributes({"input_tokens": 5, "input_token_count": 5})}
    body = json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}).encode()
    home = Home(tmp_path)
    export = OtlpRequest(
        person=1, at=START, signal="logs", encoding="application/json", gzipped=False, body=body
    )
    with closing(Ledger(home)) as ledger:
        ledger.add(OtlpParser(manifests(), Hasher.of(home)).parse(export).facts, 1)
        [found] = ledger.database.execute("SELECT agent_tool, input_tokens FROM events")
    assert tuple(found) == (agent_tool, 5)
