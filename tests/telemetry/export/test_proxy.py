import gzip

import pytest

from bridgelog.core.errors import UsageError
from bridgelog.host.home import Home
from bridgelog.telemetry.export import credentials
from bridgelog.telemetry.export.otlp_client import Disposition, post
from bridgelog.vault.vault import Vault


def test_the_proxy_of_the_shell_that_added_an_export_serves_without_that_shell(bridge, receiver):
    base = f"http://collector.localhost:{receiver.server_port}"
    bridge.run("export", "add", "audit", base, env={"http_proxy": receiver.url.replace("//", "//me:pw@")})
    saved = credentials.saved(Vault(Home(bridge.home)), "audit")
    assert post(base, "logs", b"records", saved).disposition is Disposition.ACCEPTED
    [sent] = receiver.posts
    assert (sent.path, gzip.decompress(sent.body)) == (f"{base}/v1/logs", b"records")
    assert sent.headers["Proxy-Authorization"] == "Basic bWU6cHc="


def test_a_proxy_that_cannot_be_used_is_refused_unless_it_does_not_apply(monkeypatch):
    monkeypatch.setattr(
        "os.environ", {"https_proxy": "socks5://127.0.0.1:1080", "no_proxy": "near.localhost"}
    )
    assert credentials.proxy_for("https://near.localhost:4318") is None
    assert credentials.proxy_for("https://127.0.0.1:4318") is None
    with pytest.raises(UsageError, match="https_proxy"):
        credentials.proxy_for("https://far.localhost:4318")
