"""What MCP asks of a server, from a relay that has no daemon."""

from tests.support.agent import DEADLINE, LEGACY


def test_a_relay_without_a_daemon_names_a_version_that_it_speaks_and_answers_pings(bridge):
    bridge.home.write_text("not a folder")
    agent = bridge.agent(protocol="2099-01-01")
    pong = agent.request("ping").result(DEADLINE)
    bridge.home.unlink()
    assert "cannot start" in agent.greeting["result"]["instructions"]
    assert agent.greeting["result"]["protocolVersion"] == LEGACY
    assert pong["result"] == {}
