import pytest


@pytest.fixture(scope="module")
def stack(shared_bridge):
    """The folder of a local stack, for Docker Engine."""
    shared_bridge.run("grafana", "init", "stack", "--docker-engine")
    return shared_bridge.project / "stack"
