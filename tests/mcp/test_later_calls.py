"""Calls after a session's first are framed, checked and recorded like the first."""

import json

import pytest

from tests.support.agent import DEADLINE, LEGACY, MODERN


@pytest.mark.parametrize("protocol", ["2024-11-05", LEGACY, MODERN])
def test_later_results_are_framed_as_the_first(served, protocol):
    agent = served.agent(protocol=protocol)
    for tool in ("ping", "no_such_tool"):
        fresh = served.agent(protocol=protocol)
        agent.call("ping")
        first, later = (each.begin(tool).result(DEADLINE)["result"] for each in (fresh, agent))
        assert _without_id(first) == _without_id(later)


def test_a_later_call_in_another_version_is_refused(served):
    agent = served.agent()
    agent.call("ping")
    agent._meta["io.modelcontextprotocol/protocolVersion"] = "2099-01-01"  # noqa: SLF001
    assert "error" in agent.begin("ping").result(DEADLINE)


def test_a_call_cancelled_as_it_arrives_is_recorded_and_not_answered(served):
    agent = served.agent("hasty", protocol=LEGACY)
    agent.call("ping")
    params = {"name": "ssh_exec", "arguments": {"connection": "web", "command": "sleep 86"}}
    call = {"jsonrpc": "2.0", "id": "x", "method": "tools/call", "params": params}
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "x"}}
    agent.send(f"{json.dumps(call)}\n{json.dumps(cancel)}")
    served.wait_for_call(lambda call: call["command"] == "sleep 86" and call["status"] == "cancelled")
    agent.call("ping")
    assert not agent.unasked
    assert [row["status"] for row in served.json("audit")["calls"] if row["agent"] == "hasty"] == [
        "cancelled"
    ]


def _without_id(result):
    return json.loads(json.dumps(result).replace(result["structuredContent"]["id"], ""))
