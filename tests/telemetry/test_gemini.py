"""Gemini CLI's sources, alone and together."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.telemetry.replaying import (
    MARKER,
    calls_by,
    log,
    pick,
    point,
    replay,
    span,
    stamp,
    subsets,
    twice_shuffled,
    write,
)

SESSION, AGENT, MODEL = "session-1", "agent-1", "gemini-2.5-flash"
SHELL = "run_shell_command"
# Start, end, tool, arguments and how it ended. Overlapping calls end in another order than they began.
CALLS = [
    (10, 14, SHELL, {"command": f"make {MARKER}"}, "Output: no\nExit Code: 2\nProcess Group PGID: 7"),
    (
        11,
        12,
        SHELL,
        {"command": "cat log"},
        "Output: Exit Code: 3\nExit Code: 4\nmore\nProcess Group PGID: 8",
    ),
    (20, 21, SHELL, {"command": "ssh db1"}, "Tool execution blocked: not here"),
    (22, 23, SHELL, {"command": "git status"}, "Output: clean"),
    (24, 25, SHELL, {"command": "git status"}, "Output: clean"),
    (30, 34, "read_file", {"file_path": "a"}, "File not found."),
    (31, 32, "read_file", {"file_path": "b"}, MARKER),
    (40, 41, "mcp_my_db_run_sql", {"sql": MARKER}, "1 row"),
    (50, 51, "activate_skill", {"name": "release"}, "Done"),
    (60, 70, "invoke_agent", {"agent_name": "reviewer"}, "Done"),
]
TOKENS = {"input": 1000, "cached": 700, "output": 50, "thoughts": 5}
SPENT = ("requests", "input_tokens", "cache_read_tokens", "output_tokens")


def header(session=SESSION, **fields):
    return {"sessionId": session, "projectHash": "0f", "startTime": stamp(0), **fields}


def message(second, kind, content="", **fields):
    return {"id": f"m-{second}", "timestamp": stamp(second), "type": kind, "content": content, **fields}


def reply(second, **fields):
    return message(second, "gemini", **{"tokens": TOKENS, "model": MODEL} | fields)


def hook(second, name, **fields):
    return {"session_id": SESSION, "timestamp": stamp(second), "hook_event_name": name, **fields}


def event(second, name, **fields):
    return log(second, {"session.id": SESSION, "event.name": f"gemini_cli.{name}", **fields})


def add_call(sources, rows, call, log_prompts):
    start, end, name, arguments, told = call
    blocked, server = told.startswith("Tool execution"), "my_db" if name.startswith("mcp_") else None
    error = told if blocked or "not found" in told else None
    asked = {"tool_name": name, "tool_input": arguments, "mcp_context": server and {"server_name": server}}
    sources["hooks"].append(hook(start, "BeforeTool", **asked))
    if not blocked:
        response = {"llmContent": told, "error": error and {"message": error}}
        sources["hooks"].append(hook(end, "AfterTool", **asked, tool_response=response))
        ids = {
            "gen_ai.conversation.id": SESSION,
            "gen_ai.tool.name": name,
            "gen_ai.tool.call_id": f"c{start}",
        }
        sources["spans"].append(span("tool_call", start, end, ids))
    logged = {"function_name": name, "success": not error, "error": error, "mcp_server_name": server}
    if log_prompts:
        metadata = {"exitCode": 2} if "Exit Code: 2" in told else {}
        logged |= {"function_args": json.dumps(arguments), "metadata": json.dumps(metadata)}
    sources["logs"].append(event(end, "tool_call", duration_ms=(end - start) * 1000, **logged))
    record = {"id": f"c{start}", "name": name, "args": arguments, "timestamp": stamp(end)}
    record |= {"displayName": f"run_sql ({server} MCP Server)"} if server else {}
    record |= {"agentId": AGENT} if name == "invoke_agent" else {}
    result = [{"functionResponse": {"response": {"error" if error else "output": told}}}]
    rows.append(reply(5, toolCalls=[record | {"status": "scheduled"}]))
    rows.append(reply(5, toolCalls=[record | {"status": "error" if error else "success", "result": result}]))
    rows.append(message(end + 0.1, "user", result))


def session(folder, log_prompts):
    counts = {"input_token_count": 1000, "cached_content_token_count": 700, "output_token_count": 50}
    sources = {
        "hooks": [hook(0, "SessionStart"), hook(1, "BeforeAgent", prompt=MARKER), hook(2, "PreCompress")],
        "logs": [
            event(1, "user_prompt"),
            event(61, "agent.start", agent_id=AGENT, agent_name="reviewer"),
            *(event(at, "api_response", model=MODEL, thoughts_token_count=5, **counts) for at in (5, 65)),
        ],
        "spans": [],
        "metrics": [
            point("gemini_cli.token.usage", at, value * so_far, {"session.id": SESSION, "type": kind}, True)
            for at, so_far in ((6, 1), (66, 2))
            for kind, value in (("input", 1000), ("cache", 700), ("output", 50), ("thought", 5))
        ],
    }
    rows = [
        header(),
        message(0, "user", [{"text": "<session_context>"}]),
        message(1, "user", [{"text": MARKER}]),
    ]
    rows += [reply(5, tokens=None), {"$set": {"lastUpdated": stamp(5)}}, reply(5)]
    for call in CALLS:
        add_call(sources, rows, call, log_prompts)
    inner = [header(AGENT, kind="subagent"), message(61, "user", MARKER), reply(65)]
    chats = folder / "chats"
    sources["chats"] = [write(chats / "s.jsonl", rows), write(chats / SESSION / f"{AGENT}.jsonl", inner)]
    return sources


@pytest.mark.parametrize(
    ("subset", "log_prompts"),
    [
        *((subset, False) for subset in subsets(("hooks", "logs", "spans", "chats"))),
        (("logs",), True),
        (("hooks", "logs", "spans", "metrics", "chats"), True),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, tuple) else str(value),
)
def test_any_sources_in_any_order_count_each_thing_once(tmp_path, subset, log_prompts):
    deliveries = twice_shuffled(session(tmp_path, log_prompts), subset)
    groupings = ([], ["bash_cli"], ["tool"], ["mcp_server"])
    [total], families, tools, servers = replay(tmp_path / "home", "gemini", deliveries, *groupings)
    if subset == ("spans",):
        assert pick(total, "sessions", "tool_calls", "failed", "requests") == (1, 9, None, None)
        return
    sees_requests = bool({"logs", "chats"} & set(subset))
    assert pick(total, "sessions", "prompts", "tool_calls") == (1, 1, 10)
    assert pick(total, *SPENT) == ((2, 600, 1400, 110) if sees_requests else (None,) * 4)
    assert calls_by(tools, "tool")["read_file"] == (2, 1, 0)
    assert calls_by(tools, "tool")["run_sql"] == calls_by(servers, "mcp_server")["my_db"] == (1, 0, 0)
    if sees_requests:
        assert pick(total, "denied", "subagents") == (1, 1)
    if log_prompts or {"hooks", "chats"} & set(subset):
        shell = calls_by(families, "bash_cli")
        assert (shell["make"], shell["git"][0]) == ((1, 1, 0), 2)
        assert shell["ssh"] == ((1, 0, 1) if sees_requests else (1, None, None))
        assert pick(total, "failed", "skill_activations") == (2, 1)


@pytest.mark.parametrize("source", ["hooks", "chats"])
def test_a_call_of_the_bridge_is_known_by_the_reply_that_it_quotes(tmp_path, source):
    calls = [
        ("db_query", "shop", {"id": "a1", "status": "ok", "duration_ms": 3}),
        ("db_query", "shop", {"id": "b2", "status": "rejected", "rule": "sql.write"}),
        ("db_query", MARKER, {"id": "c3", "status": "rejected", "reason": "There is no such connection."}),
        ("operation_get", None, {"id": "a1", "status": "ok", "duration_ms": 3}),
    ]
    hooks, records = [], []
    for second, (tool, connection, answer) in enumerate(calls):
        name = f"mcp_bridgelog_{tool}"
        arguments = {"connection": connection, "structuredContent": {"id": "ff", "status": "ok"}}
        parts = [{"functionResponse": {"response": {"structuredContent": answer}}}]
        told, asked, whole = (json.dumps(each, separators=(",", ":")) for each in (answer, arguments, parts))
        error = answer["status"] != "ok" and f"MCP tool reported tool error: {asked} with response: {whole}"
        fields = {"tool_name": name, "tool_input": arguments, "mcp_context": {"server_name": "bridgelog"}}
        response = {"error": {"message": error}} if error else {"returnDisplay": told}
        hooks.append(hook(second, "AfterTool", **fields, tool_response=response))
        response = (
            {"error": error} if error else {"output": f"<untrusted_context>\n{told}\n</untrusted_context>"}
        )
        records.append(
            {"id": f"c{second}", "name": name, "args": arguments, "timestamp": stamp(second)}
            | {"displayName": f"{tool} (bridgelog MCP Server)", "status": "error" if error else "success"}
            | {"result": [{"functionResponse": {"response": response}}]}
        )
    chat = write(tmp_path / "chats" / "session.jsonl", [header(), reply(9, toolCalls=records)])
    replay(tmp_path / "home", "gemini", (hooks if source == "hooks" else [chat]) * 2)
    with closing(sqlite3.connect(tmp_path / "home" / "ledger.db")) as ledger:
        query = "SELECT call_id, connection, outcome FROM events WHERE kind = 'tool' ORDER BY at"
        rows = ledger.execute(query).fetchall()
    assert rows == [
        ("a1", "shop", "ok"),
        ("b2", "shop", "denied"),
        ("c3", None, "failed"),
        (None, None, "ok"),
    ]


def test_cumulative_metrics_alone_give_the_tokens(tmp_path):
    deliveries = twice_shuffled(session(tmp_path, False), ["metrics"])
    [[total]] = replay(tmp_path / "home", "gemini", deliveries)
    assert pick(total, *SPENT) == (None, 600, 1400, 110)


def test_an_older_chat_and_its_rewritten_copy_count_once(tmp_path):
    messages = [message(1, "user", "/help"), message(2, "user", "/etc/hosts is wrong"), reply(3)]
    older = tmp_path / "session.json"
    older.write_text(json.dumps(header(messages=messages), indent=2))
    grown = reply(4, tokens=TOKENS | {"output": 95})
    rows = [header(), {"$set": {"messages": [*messages, reply(4)]}}, grown, {"$rewindTo": "m-4"}]
    newer = write(tmp_path / "session.jsonl", rows)
    [[alone]] = replay(tmp_path / "one", "gemini", [older])
    [[both]] = replay(tmp_path / "two", "gemini", [older, newer])
    assert pick(alone, "prompts", *SPENT) == (1, 1, 300, 700, 55)
    assert pick(both, "prompts", *SPENT) == (1, 2, 600, 1400, 155)


def test_the_end_of_a_turn_brings_the_subagents_chats_which_no_hook_names(bridge):
    bridge.run("setup", "gemini")
    bridge.run("start")
    bridge.http.post("/api/telemetry/flush")
    chats = bridge.user_home / ".gemini" / "tmp" / "shop" / "chats"
    main = write(chats / "session-1.jsonl", [header(), reply(1)])
    write(
        chats / SESSION / f"{AGENT}.jsonl",
        [header(AGENT, kind="subagent"), reply(2, tokens=TOKENS | {"output": 9})],
    )
    bridge.run("hook", "gemini", json.dumps(hook(3, "AfterAgent", transcript_path=str(main))))
    [row] = bridge.json("stats", "--by", "session", "--since", "all")["rows"]
    assert (row["session"], row["requests"]) == (SESSION, 2)
