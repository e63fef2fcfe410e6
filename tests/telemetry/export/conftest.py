import pytest

from bridgelog.host.home import Home
from tests.telemetry.export.receiver import Receiver


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home").create()
