import os
import signal
import sys
from collections import Counter
from contextlib import closing

import pytest
from hypothesis import settings

from tests.support.bridge import COMMON_ENV, Bridge
from tests.support.forks import ForkServer
from tests.surface import api_types

pytest_plugins = [
    "tests.support.sshd",
    "tests.support.postgres",
    "tests.support.mysql",
    "tests.support.browser",
    "tests.support.served",
]

# Without cached bytecode, each of hundreds of processes would compile the source again.
sys.dont_write_bytecode = False
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# A shell starts a background job with SIGINT ignored, and every child would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# What a test that uses the fixture takes, compared with others.
_ROUGH_COST = {"installed": 100, "page": 6, "cluster": 4, "bridge": 4, "shared_bridge": 1}


def pytest_addoption(parser):
    parser.addoption("--no-forks", action="store_true", help="Start a new interpreter for each command.")


def pytest_configure(config):
    Bridge.validator = api_types
    config.addinivalue_line("markers", "no_forks: this file's commands and daemons are new interpreters")


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no worker is left alone with one at the end."""
    cost = Counter()
    for item in items:
        cost[item.path] += sum(_ROUGH_COST.get(name, 0) for name in item.fixturenames)
    items.sort(key=lambda item: -cost[item.path])


@pytest.fixture(scope="session")
def fork_server():
    with closing(ForkServer(COMMON_ENV)) as server:
        yield server


@pytest.fixture(scope="module", autouse=True)
def _lend_fork_server(request, fork_server):
    unwanted = request.config.getoption("--no-forks") or request.node.get_closest_marker("no_forks")
    # macOS's own libraries are not safe to use after a fork.
    Bridge.forks = None if unwanted or sys.platform != "linux" else fork_server


@pytest.fixture
def bridge(tmp_path):
    with Bridge(tmp_path) as bridge:
        yield bridge


@pytest.fixture(scope="module")
def shared_bridge(tmp_path_factory):
    """One daemon for a whole file, since starting one takes seconds."""
    with Bridge(tmp_path_factory.mktemp("bridge")) as bridge:
        yield bridge
