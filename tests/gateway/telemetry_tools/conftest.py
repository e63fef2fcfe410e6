import time
from contextlib import closing

import pytest

from bridgelog.host.home import Home
from bridgelog.telemetry.insights import marks
from bridgelog.telemetry.ledger.store import Ledger
from tests.gateway.telemetry_tools.sample_sessions import HOUR, sample_sessions
from tests.support.agent import LEGACY
from tests.support.bridge import Bridge

PROFILES = """
[profiles.narrow]
telemetry = "project"
[profiles.blind]
telemetry = "none"
"""


@pytest.fixture(scope="package")
def sample_bridge(tmp_path_factory):
    """One daemon, on a ledger with all the sample sessions."""
    with Bridge(tmp_path_factory.mktemp("asking")) as bridge:
        with closing(Ledger(Home(bridge.home))) as ledger, ledger.writing():
            for sample in sample_sessions(bridge.project.parent):
                sample.folder.mkdir(exist_ok=True)
                ledger.add(sample.facts, sample.person)
        marks.add(Home(bridge.home), "told it to avoid jira", str, 1, at=time.time() - 12.5 * HOUR)
        (bridge.home / "config.toml").write_text(PROFILES)
        bridge.run("agents", "add", "local", "--profile", "narrow")
        yield bridge


@pytest.fixture(scope="package")
def agent_in(sample_bridge):
    def connect(project, name="local", client="claude-code", protocol=LEGACY, **options):
        return sample_bridge.agent(
            name, sample_bridge.project.parent / project, client=client, protocol=protocol, **options
        )

    return connect
