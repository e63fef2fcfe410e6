"""Codex's sources, alone and together."""

import json

import pytest

from bridgelog.agents.codex.otlp import CodexOtlp
from bridgelog.telemetry.ingest.hashing import Hasher
from tests.telemetry.codex_session import ROOT, Session, event, id_at, model_item, notify, row, usage
from tests.telemetry.replaying import (
    MARKER,
    calls_by,
    log,
    pick,
    replay,
    span,
    subsets,
    twice_shuffled,
    write,
)

TOKENS = ("input_tokens", "cache_read_tokens", "output_tokens")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return Session(tmp_path_factory.mktemp("rollouts")).sources


def imported(tmp_path, files, *groupings):
    paths = [write(tmp_path / f"{name}.jsonl", rows) for name, rows in files.items()]
    return replay(tmp_path / "home", "codex", paths, *groupings)


def counted(second, total, last=None):
    info = {"total_token_usage": usage(total), "last_token_usage": last and usage(last)}
    return event(second, "token_count", info=info)


EVERY = ("hooks", "notify", "logs", "spans", "metrics", "rollouts")


@pytest.mark.parametrize(
    "subset", [*subsets(("hooks", "logs", "spans", "rollouts")), ("notify", "logs"), EVERY], ids="+".join
)
def test_any_sources_in_any_order_count_each_thing_once(tmp_path, sources, subset):
    deliveries = twice_shuffled(sources, subset)
    [total], by_type, by_server = replay(tmp_path, "codex", deliveries, [], ["tool_type"], ["mcp_server"])
    calls = calls_by(by_type, "tool_type")
    assert {kind: figures[0] for kind, figures in calls.items()} == {"bash": 5, "mcp": 1, "agent": 1}
    assert calls_by(by_server, "mcp_server")["my_db"][0] == 1
    spent = (None,) * 4 if subset == ("hooks",) else (3, 900, 1200, 100)
    assert pick(total, "requests", *TOKENS) == spent
    if subset != ("spans",):
        assert pick(total, "sessions", "prompts", "subagents", "skill_activations") == (1, 1, 1, 1)
    if {"logs", "rollouts"} & set(subset):
        assert calls == {"bash": (5, 1, 2), "mcp": (1, 1, 0), "agent": (1, 0, 0)}
    elif subset == ("hooks", "spans"):
        assert pick(total, "failed", "denied") == (1, 2)
    else:
        assert calls["bash"] == (5, None, None)


def test_metrics_alone_give_tokens_without_the_cache(tmp_path, sources):
    [[total]] = replay(tmp_path, "codex", twice_shuffled(sources, ["metrics"]))
    assert pick(total, "requests", *TOKENS) == (None, 900, 1200, 100)


def test_notify_counts_neither_subagents_nor_hidden_threads(tmp_path, sources):
    hidden = notify(id_at(3), id_at(3.01), client="codex-tui")
    [[total]] = replay(tmp_path, "codex", [hidden, *sources["notify"]] * 2)
    assert pick(total, "sessions", "prompts", "input_tokens") == (1, 1, None)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("teller", ["hooks", "notify"])
def test_the_thread_that_writes_a_title_joins_its_session(tmp_path, sources, teller, order):
    thread = id_at(1.1)
    asked = f"Generate a concise, single-line task title of few words.\n\nUser prompt:\n{MARKER}"
    counts = {"event.name": "codex.sse_event", "input_token_count": 70, "output_token_count": 7}
    title = [
        log(2, {"conversation.id": thread, "event.name": "codex.user_prompt"}),
        log(3, {"conversation.id": thread, **counts}),
        notify(thread, id_at(1.5), client="codex-tui", **{"input-messages": [asked]}),
    ]
    [rows] = replay(tmp_path, "codex", [*title, *sources[teller]][::order] * 2, ["session"])
    assert [pick(each, "session", "prompts", "output_tokens") for each in rows] == [(ROOT, 1, 7)]


def test_repeated_totals_of_an_older_rollout_are_one_request(tmp_path):
    counts = [counted(1, 500, 500), counted(2, 500, 500), counted(3, 1000, 500)]
    rows = [row(0, "session_meta", id="old"), event(0, "token_count", info=None), *counts]
    [[total]] = imported(tmp_path, {"old": rows})
    assert pick(total, "requests", "input_tokens") == (2, 1000)


@pytest.mark.parametrize("order", [1, -1])
def test_a_fork_does_not_count_what_it_copied(tmp_path, order):
    def history(second):
        return [event(second, "user_message", message=MARKER), counted(second, 100), counted(second, 300)]

    own = [event(60, "user_message", message="again"), counted(61, 350)]
    files = {
        "parent": [row(0, "session_meta", id="parent"), *history(5)],
        "fork": [row(50, "session_meta", id="fork", forked_from_id="parent"), *history(50), *own],
        "child": [row(70, "session_meta", id="child", parent_thread_id="parent"), counted(71, 80)],
    }
    [rows] = imported(tmp_path, dict(list(files.items())[::order]), ["session"])
    totals = {each["session"]: pick(each, "input_tokens", "prompts") for each in rows}
    assert totals == {"parent": (380, 1), "fork": (50, 1)}


def test_unrelated_sessions_with_the_same_totals_both_count(tmp_path):
    files = {name: [row(0, "session_meta", id=name), counted(1, 100)] for name in "ab"}
    [[total]] = imported(tmp_path, files)
    assert pick(total, "sessions", "input_tokens") == (2, 200)


def test_cache_and_reasoning_are_not_added_to_their_wholes(tmp_path):
    spent = usage(10_000, 8_000, 500, reasoning_output_tokens=300)
    rows = [row(0, "session_meta", id="s"), row(1, "token_usage_record", response_id="r", usage=spent)]
    [[total]] = imported(tmp_path, {"s": rows})
    assert pick(total, *TOKENS) == (2_000, 8_000, 500)


def test_direct_calls_have_their_outcomes_in_what_the_model_was_told(tmp_path):
    calls = [
        (
            "shell",
            ["bash", "-lc", "cd x && npm test"],
            json.dumps({"output": "", "metadata": {"exit_code": 1}}),
        ),
        ("shell", ["rg", "TODO"], json.dumps({"output": "Exit code: 1", "metadata": {"exit_code": 0}})),
        ("shell_command", "make", "Exit code: 2\nWall time: 1 seconds\nOutput:\n"),
        ("shell_command", "cat log", "Exit code: 0\nOutput:\nProcess exited with code 9"),
        ("shell_command", "rm -r x", "exec command rejected by user"),
        ("exec_command", "ssh db1", "Command blocked by PreToolUse hook: not here"),
        ("docs__find_page", None, "tool call error: timed out"),
    ]
    rows = [row(0, "session_meta", id="s")]
    for second, (name, command, output) in enumerate(calls):
        arguments, call_id = json.dumps({"command": command}), f"c{second}"
        rows.append(model_item(second, "function_call", call_id=call_id, name=name, arguments=arguments))
        rows.append(model_item(second + 0.5, "function_call_output", call_id=call_id, output=output))
    families, servers = imported(tmp_path, {"s": rows}, ["bash_cli"], ["mcp_server"])
    ok, failed, denied = (1, 0, 0), (1, 1, 0), (1, 0, 1)
    expected = {"npm": failed, "rg": ok, "make": failed, "cat": ok, "rm": denied, "ssh": denied}
    assert calls_by(families, "bash_cli") == expected
    assert calls_by(servers, "mcp_server")["docs"] == failed


def test_only_the_spans_that_say_something_are_kept(sources):
    reader = CodexOtlp(Hasher(b"key"), "codex-cli")
    inner = [span(name, 0, 1, {"thread.id": "4"}) for name in ("handle_responses", "fs.read_file")]
    assert all(map(reader.keeps, sources["spans"]))
    assert not any(reader.keeps(each) or list(reader.span(each)) for each in inner)
