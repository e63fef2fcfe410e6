import json
import socket
import ssl

import pytest

from tests.support.certificates import make_certificate
from tests.support.http import http_client
from tests.support.http_agent import HttpAgent


def configure(bridge, **listen):
    bridge.home.mkdir(mode=0o700, exist_ok=True)
    lines = [f'{key} = "{value}"' for key, value in listen.items()]
    (bridge.home / "config.toml").write_text("\n".join(["[listen]", *lines]))


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


@pytest.mark.parametrize(
    ("listen", "said"),
    [
        ({"address": "127.0.0.1:7443"}, "proxy that does TLS"),
        ({"address": "127.0.0.1:7443", "url": "http://bridge.test"}, "must be https"),
    ],
)
def test_an_address_without_tls_is_refused(bridge, listen, said):
    configure(bridge, **listen)
    assert said in bridge.run("list", code=1).stderr


def test_with_a_certificate_people_and_agents_come_over_tls(bridge, tmp_path):
    certificate, key = make_certificate(tmp_path, "IP:127.0.0.1")
    address = free_address()
    url, trust = f"https://{address}", ssl.create_default_context(cafile=certificate)
    configure(bridge, address=address, url=url, certificate=certificate, key=key)

    with http_client(base_url=url, verify=trust) as browser:
        assert "Secure" in browser.get(bridge.sign_in_link()).headers["set-cookie"]
        token = browser.post("/api/me/agents", json={"name": "far"}, headers={"origin": url}).json()["token"]
    with HttpAgent(url, token, verify=trust) as agent:
        assert agent.call("connections_list")["status"] == "ok"


@pytest.fixture(scope="module")
def proxy(shared_bridge):
    configure(shared_bridge, url="https://Bridge.test:443/")
    shared_bridge.run("start")
    port = json.loads((shared_bridge.home / "daemon.json").read_text())["url"]
    with http_client(base_url=port, headers={"host": "bridge.test"}) as proxy:
        yield proxy


def test_behind_a_proxy_links_and_checks_follow_its_url(shared_bridge, proxy):
    assert shared_bridge.sign_in_link().startswith("https://bridge.test/sign-in?")
    metadata = "/.well-known/oauth-authorization-server"
    assert proxy.get(metadata, headers={"x-forwarded-host": "x"}).json()["issuer"] == "https://bridge.test"
    assert proxy.get(metadata, headers={"origin": "https://bridge.test"}).status_code == 200
    assert proxy.get(metadata, headers={"origin": "http://bridge.test"}).status_code == 403
    assert proxy.get(metadata, headers={"host": "other.test"}).status_code == 421


def test_one_address_begins_a_hundred_sign_ins_a_minute(proxy):
    assert [proxy.get("/authorize").status_code for _ in range(101)] == [400] * 100 + [429]
    assert proxy.get("/authorize").headers["retry-after"] == "60"
    assert proxy.post("/register", json={"redirect_uris": ["app://back"]}).status_code == 201
