"""Edits of the listener's address. Most cases are of the pure function, since a test binds only to loopback."""

import pytest

from bridgelog.api.phone.address import PhoneAddress

TUNNEL = "https://laptop.test/"


@pytest.mark.parametrize(
    ("edits", "host"),
    [
        ([(None, None)], "0.0.0.0"),
        ([(None, None), (None, TUNNEL)], "127.0.0.1"),
        ([(None, TUNNEL), (None, "")], "127.0.0.1"),
        ([("127.0.0.1:7433", TUNNEL), ("", "")], "127.0.0.1"),
        ([("127.0.0.1:7433", None), (None, TUNNEL), (None, ""), (None, None)], "127.0.0.1"),
        ([("192.0.2.7:7433", TUNNEL), (None, "")], "192.0.2.7"),
        ([("0.0.0.0:7433", TUNNEL), (None, "https://other.test")], "0.0.0.0"),
        ([(None, TUNNEL), ("0.0.0.0:7433", "")], "0.0.0.0"),
    ],
)
def test_only_listen_widens_the_bind(edits, host):
    address = None
    for listen, url in edits:
        address = PhoneAddress.chosen(listen, url, address)
    assert address.host == host


def test_dropping_the_tunnel_stays_on_loopback_and_says_so(bridge):
    listen = bridge.json("phone", "--listen", "127.0.0.1:0", "--url", TUNNEL)["listen"]
    said = bridge.run("phone", "--url", "").stderr
    assert f"Listening on {listen}" in said
    assert "Only this computer" in said
