import time

from tests.support.agent import LEGACY
from tests.support.http_agent import HttpAgent
from tests.support.waiting import eventually


def test_a_session_that_has_closed_leaves_no_wake_ups(bridge):
    bridge.run("start")
    token = bridge.json("agents", "add", "ci")["token"]
    with HttpAgent(bridge.json("status")["url"], token, LEGACY) as agent:
        assert agent.send("ping").headers["content-type"].startswith("text/event-stream")
        agent.http.delete("/mcp").raise_for_status()
    daemon = bridge.daemon

    def sleeps_undisturbed():
        before = daemon.num_ctx_switches()
        time.sleep(1.5)
        return daemon.num_ctx_switches() == before

    eventually(sleeps_undisturbed)
