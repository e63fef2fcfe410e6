import pytest

from tests.web.conftest import add_server, gate, open_page

__all__ = ["add_server", "gate", "open_page"]


@pytest.fixture(scope="module")
def agent(shared_bridge):
    return shared_bridge.agent("night-shift")


@pytest.fixture(scope="module")
def server(add_server, agent):
    return add_server("billing-eu", mode="ask")


@pytest.fixture
def hold(shared_bridge, agent, server):
    def hold(command, **more):
        reply = agent.call("ssh_exec", connection=server, command=command, wait=0, **more)
        assert reply["status"] == "awaiting_approval"
        return reply["id"]

    yield hold
    for call in shared_bridge.http.get("/api/approvals").json()["calls"]:
        shared_bridge.http.post(f"/api/calls/{call['id']}/cancel", json={})
