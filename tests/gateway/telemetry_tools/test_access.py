"""What an agent may see, which session is its own, and the form of the replies."""

import json

import pytest

from tests.gateway.telemetry_tools.replies import call_with, pick, rows
from tests.support.agent import DEADLINE, LEGACY, MODERN
from tests.support.http_agent import HttpAgent, messages
from tests.telemetry.intake import hook_event


@pytest.fixture(scope="module")
def agent(agent_in):
    return agent_in("families")


@pytest.fixture(scope="module")
def token_for(sample_bridge, agent):
    def add(name, profile):
        return sample_bridge.json("agents", "add", name, "--profile", profile)["token"]

    return add


def listed(agent, kind):
    return agent.request(f"{kind}/list").result(DEADLINE)["result"][kind]


def test_the_whole_tool_list_is_short_even_with_spaces(agent):
    tools = listed(agent, "tools")
    assert {"winrm_exec", "kube_kubectl", "telemetry_mark"} <= {tool["name"] for tool in tools}
    assert len(json.dumps(tools)) < 10_000


def test_no_arguments_give_this_project_and_this_session(agent):
    assert pick(agent.call("telemetry_query"), "family", "tool_calls")[:2] == [("make", 30), ("git", 20)]
    assert agent.call("telemetry_trace")["session"] == "just-now"
    assert agent.call("telemetry_insights")["sample"]["sessions"] == 2


def test_cost_ranks_sessions_unless_told_otherwise(agent_in):
    reply = agent_in("spend").call("telemetry_query", sort="cost_usd")
    assert pick(reply, "session", "cost_usd") == [("working", 24), ("stuck", 20)]


def test_an_empty_project_has_no_rows_and_no_session(agent_in):
    agent = agent_in("shop")
    assert rows(agent.call("telemetry_query")) == rows(agent.call("telemetry_trace", rank="cost")) == []
    assert "bridgelog doctor" in agent.call("telemetry_trace")["reason"]


@pytest.mark.parametrize(
    ("tool", "arguments", "advice"),
    [
        ("query", {"by": ["server"]}, "family, agent_tool, tool_type, tool, mcp_server"),
        ("query", {"where": {"1=1; --": "x"}}, "agent_tool, tool_type, tool, mcp_server"),
        ("query", {"where": {"family": "npm"}}, "bash_cli, mcp_server"),
        ("query", {"sort": "failures"}, "failed, failure_rate"),
        ("query", {"group_by": "tool"}, "takes session, since"),
        ("query", {"since": "lately"}, "24h"),
        ("query", {"until": "2020-01-01"}, "must be before"),
        ("query", {"cursor": "-1"}, "`next`"),
        ("trace", {"rank": "slow"}, "'latency', 'retries' or 'cost'"),
        ("trace", {"turn": 7}, "1 to 1"),
        ("insights", {"mark": 99}, "told it to avoid jira"),
        ("mark", {"text": " "}, "what was changed"),
    ],
)
def test_a_mistake_gets_the_right_choices(agent, tool, arguments, advice):
    reply = agent.call(f"telemetry_{tool}", **arguments)
    assert reply["status"] == "rejected"
    assert advice in reply["reason"]


def test_a_range_may_end_beyond_the_calendar(agent):
    for until in ("9999-12-31", "9999999d"):
        assert agent.call("telemetry_query", since="all", until=until)["status"] == "ok"


def test_a_misspelt_value_gets_the_known_ones_and_the_start_of_an_id_is_enough(agent):
    assert "bash" in agent.call("telemetry_query", where={"tool_type": "shell"})["known_values"]["tool_type"]
    assert agent.call("telemetry_trace", session="this-mor")["session"] == "this-morning"
    assert "no such session" in agent.call("telemetry_trace", session="think")["reason"]


def test_a_mark_is_masked_and_has_too_little_data_at_first(sample_bridge, agent):
    mark = agent.call("telemetry_mark", text="Set DB_PASSWORD=Zq81hunter2x in the deploy skill")
    compared = agent.call("telemetry_insights", mark="last")
    assert (compared["mark"], compared["verdict"]) == (mark["mark"], "too_little_data")
    assert "deploy skill" in compared["text"]
    assert "Zq81hunter2x" not in compared["text"]
    [audited] = [each for each in sample_bridge.json("audit")["calls"] if each["id"] == mark["id"]]
    assert (audited["writes"], audited["fields"]) == (True, ["text"])


def test_a_cut_reply_leads_to_all_the_rest(agent_in):
    agent, cursor, pages = agent_in("wide"), None, []
    while cursor or not pages:
        reply = agent.call("telemetry_query", by="tool_type, mcp_server", limit=1000, cursor=cursor)
        cursor = reply["next"]
        assert len(json.dumps(reply)) < 28_000
        assert (reply["total_rows"], reply["truncated"]) == (400, cursor is not None)
        pages.append(rows(reply))
    assert len(pages) > 1
    assert [int(row["mcp_server"][:3]) for page in pages for row in page] == list(range(400))


def test_this_session_is_found_by_the_call_that_a_hook_has_just_announced(sample_bridge, agent_in):
    agent = agent_in("servers", env={"CLAUDE_CODE_SESSION_ID": "mine"})
    call = {"tool_name": "mcp__bridgelog__telemetry_trace", "tool_input": {}, "tool_use_id": "toolu_1"}
    sample_bridge.run(
        "hook", "claude", input=hook_event("after-clear", "PreToolUse", cwd="/elsewhere", **call)
    )
    reply = call_with(agent, {"claudecode/toolUseId": "toolu_1"}, "telemetry_trace")
    assert (reply["session"], reply["session_found_by"]) == ("after-clear", "the id of this call")


def test_codex_names_its_session_and_a_guess_is_called_one(agent_in):
    codex = agent_in("servers", client="codex-mcp-client")
    reply = call_with(codex, {"callId": "call_1", "sessionId": "of-codex"}, "telemetry_trace")
    assert (reply["session"], reply["session_found_by"]) == ("of-codex", "your client's word")
    reply = agent_in("servers").call("telemetry_trace")
    assert reply["session"] == "a-later-one"
    assert reply["session_found_by"].startswith("a guess")


def test_an_agent_sees_its_own_humans_sessions_in_its_own_project(agent):
    assert pick(agent.call("telemetry_query", by=["session"]), "session") == [
        ("just-now",),
        ("this-morning",),
    ]
    assert "only your own project" in agent.call("telemetry_query", where={"project": "spent"})["reason"]
    for session in ("thinker", "a-colleagues"):
        for tool in ("telemetry_query", "telemetry_trace", "telemetry_insights"):
            assert "no such session" in agent.call(tool, session=session)["reason"]


def test_the_standard_profile_has_all_projects_but_not_other_people(sample_bridge, token_for):
    with HttpAgent(sample_bridge.http.base_url, token_for("analyst", "standard")) as analyst:
        sessions = pick(analyst.call("telemetry_query", by=["session"], limit=100), "session")
        assert analyst.call("telemetry_insights", project="families")["sample"]["sessions"] == 2
    assert {("thinker",), ("just-now",)} <= set(sessions)
    assert ("a-colleagues",) not in sessions


def test_a_profile_removes_the_tools_and_the_prompt(agent_in, token_for):
    token_for("outsider", "blind")
    agent = agent_in("families", "outsider")
    assert not [tool for tool in listed(agent, "tools") if "telemetry" in tool["name"]]
    assert listed(agent, "prompts") == []
    assert "does not include" in agent.call("telemetry_query")["reason"]


def test_a_read_only_agent_asks_but_sets_no_mark(sample_bridge, agent_in, token_for):
    token_for("reader", "read-only")
    agent = agent_in("families", "reader")
    assert rows(agent.call("telemetry_query"))
    assert "does not include" in agent.call("telemetry_mark", text="a change")["reason"]
    with HttpAgent(sample_bridge.http.base_url, token_for("homeless", "narrow")) as homeless:
        assert "you have no project" in homeless.call("telemetry_query")["reason"]


def test_the_prompt_is_served_over_http(sample_bridge, token_for):
    token = token_for("remote", "standard")
    for protocol in (LEGACY, MODERN):
        with HttpAgent(sample_bridge.http.base_url, token, protocol) as remote:
            [message] = messages(remote.post("prompts/get", {"name": "improve"}))[-1]["result"]["messages"]
        assert "telemetry_mark" in message["content"]["text"]


def test_the_prompt_is_served_over_stdio_across_a_restart(sample_bridge, agent_in):
    agents = [agent_in("families", protocol=protocol) for protocol in (LEGACY, MODERN)]
    sample_bridge.kill_daemon()
    for agent in agents:
        assert "prompts" in agent.greeting["result"]["capabilities"]
        assert [prompt["name"] for prompt in listed(agent, "prompts")] == ["improve"]
        [message] = agent.request("prompts/get", {"name": "improve"}).result(DEADLINE)["result"]["messages"]
        assert "telemetry_insights" in message["content"]["text"]
        assert "improve" in agent.request("prompts/get", {"name": "x"}).result(DEADLINE)["error"]["message"]
