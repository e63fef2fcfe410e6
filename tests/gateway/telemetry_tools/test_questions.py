"""The seven questions, each asked over MCP of a ledger with a known answer."""

from datetime import datetime

import pytest

from tests.gateway.telemetry_tools.replies import call_with, pick, rows


def test_which_tool_families_failed_most_in_the_last_hour(agent_in):
    reply = agent_in("families").call("telemetry_query", since="1h", sort="failed")
    assert pick(reply, "tool_type", "family", "failed", "failure_rate") == [
        ("bash", "npm", 6, 0.75),
        ("mcp", "jira", 4, 1),
        ("builtin", "Edit", 2, 1),
        ("bash", "git", 0, 0),
        ("bash", "rm", 0, None),
    ]
    covered = datetime.fromisoformat(reply["to"]) - datetime.fromisoformat(reply["from"])
    assert covered.total_seconds() == pytest.approx(3600, abs=60)
    assert (reply["sample"]["sessions"], reply["sample"]["tool_calls"], reply["truncated"]) == (1, 43, False)


def test_which_mcp_server_dominated_this_session_and_which_are_hardly_used(agent_in):
    meta = {"claudecode/toolUseId": "toolu_unseen"}
    agent = agent_in("servers", env={"CLAUDE_CODE_SESSION_ID": "mine"})
    reply = call_with(agent, meta, "telemetry_query", session="this", by=["mcp_server"])
    assert pick(reply, "mcp_server", "tool_calls", "share_of_calls") == [
        ("github", 18, 0.9),
        ("jira", 2, 0.1),
    ]
    assert reply["unused_here_with_calls_in_30d"] == {"figma": 2, "linear": 3}


def test_which_traces_have_the_highest_latency_or_repeated_retries(agent_in):
    agent = agent_in("traces")
    slowest = agent.call("telemetry_trace", rank="latency")
    assert pick(slowest, "session", "turn", "latency_ms", "slowest")[0] == ("slow", 2, 301_000, "bash:cargo")
    assert slowest["sample"] == {"sessions": 4, "turns": 6}
    spans = agent.call("telemetry_trace", session="slow", turn=2)
    assert pick(spans, "start_ms", "ms", "name") == [(0, 1000, "request:acme"), (1000, 300_000, "bash:cargo")]
    retried = agent.call("telemetry_trace", rank="retries")
    assert pick(retried, "session", "model_retries", "tool_retries") == [("retrying", 2, 5)]


def test_where_a_sessions_time_went(agent_in):
    agent = agent_in("spent")
    for session, verdict in {
        "thinker": "model (90%)",
        "throttled": "retries (90%)",
        "one-call": "tools (95%): one costly call, mcp:warehouse/search, of 80000 ms",
        "long-tail": "tools (90%): a long tail of 90 calls, the longest of 1000 ms",
    }.items():
        reply = agent.call("telemetry_trace", session=session)
        assert (reply["time_went_to"], reply["time_ms"]["total"]) == (verdict, 100_000)
    assert reply["tool_time"] == [{"family": "mcp:jira", "calls": 90, "ms": 90_000, "longest_ms": 1000}]


def test_whether_the_model_the_tools_or_the_orchestration_is_unhealthy(agent_in):
    agent = agent_in("ailing")
    causes = {"bad-model": ["model"], "bad-tools": ["tools"], "going-round": ["orchestration"], "healthy": []}
    health = {session: agent.call("telemetry_trace", session=session)["health"] for session in causes}
    assert {session: each["unhealthy"] for session, each in health.items()} == causes
    assert health["bad-model"]["model"]["errors"] == {"rate_limit": 5}
    assert health["bad-tools"]["tools"]["failed_most"] == {"mcp:jira": 8}
    assert health["going-round"]["orchestration"]["failed_again_unchanged"] == 8


def test_whether_we_pay_for_activity_that_makes_no_progress(agent_in):
    findings = agent_in("spend").call("telemetry_insights")["findings"]
    [stall] = [each for each in findings if each["kind"] == "no_progress"]
    assert (stall["sessions"], stall["cost_usd"]) == (["stuck"], 19.5)


def test_whether_a_change_reduced_failures_or_only_moved_them_to_the_shell(agent_in):
    agent = agent_in("moved")
    [mark] = [each for each in agent.call("telemetry_insights")["latest_marks"] if "jira" in each["text"]]
    reply = agent.call("telemetry_insights", mark=mark["mark"])
    assert (reply["verdict"], reply["moved"]) == ("moved", {"from": ["mcp"], "to": ["bash"]})
    assert (reply["sample"]["before"]["sessions"], reply["sample"]["after"]["sessions"]) == (12, 12)
    assert rows(reply)[0]["verdict"] == "no_clear_change"
