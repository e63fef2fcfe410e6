import pytest


@pytest.fixture(scope="module")
def guarded(shared_bridge, sshd):
    """A running daemon with the connection `web` in ask mode."""
    sshd.add_to(shared_bridge, "web", mode="ask")
    shared_bridge.run("start")
    return shared_bridge


@pytest.fixture
def agent(guarded):
    agent = guarded.agent()
    yield agent
    agent.kill()


@pytest.fixture
def configure(guarded):
    """Changes the text of config.toml for one test."""
    path = guarded.home / "config.toml"
    original = path.read_text()
    yield lambda change: path.write_text(change(original))
    path.write_text(original)
