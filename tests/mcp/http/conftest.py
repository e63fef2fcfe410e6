import pytest

from tests.support.bridge import Bridge


@pytest.fixture(scope="package")
def served(tmp_path_factory, sshd):
    """One daemon for this folder, with the connections `web` and `guarded` and the profile `shop`."""
    with Bridge(tmp_path_factory.mktemp("remote")) as bridge:
        sshd.add_to(bridge, "web")
        with open(bridge.home / "config.toml", "a") as config:
            config.write(f'\n[profiles.shop]\nread_only = true\nproject = "{bridge.project}"\n')
        sshd.add_to(bridge, "guarded", "--no-check", mode="ask")
        bridge.run("start")
        yield bridge
