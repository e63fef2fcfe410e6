import os
import shlex

import pytest


class Gate:
    """Holds a remote command at `gate.wait` until the test opens it."""

    def __init__(self, path):
        os.mkfifo(path)
        # Open both ways, so that neither side blocks on the other's open.
        self.descriptor = os.open(path, os.O_RDWR)
        self.wait = f"read -r _ < {shlex.quote(str(path))}"

    def open(self):
        os.write(self.descriptor, b"\n")


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path / "gate")
    yield gate
    gate.open()
    os.close(gate.descriptor)


@pytest.fixture
def open_page(page, shared_bridge):
    """Opens a path of the shared daemon's app. It borrows the HTTP client's sign-in, since a link costs a CLI run."""

    def open_page(path):
        http = shared_bridge.http
        cookies = [
            {"name": name, "value": value, "url": str(http.base_url)} for name, value in http.cookies.items()
        ]
        page.context.add_cookies(cookies)
        page.goto(str(http.base_url.join(path)))

    return open_page


@pytest.fixture(scope="module")
def add_server(shared_bridge, sshd):
    """Saves the test server under a name, so that each test has a journal of its own."""
    trust = []

    def add_server(name, mode="full"):
        form = {
            "name": name,
            "target": sshd.target,
            "mode": mode,
            "options": {"identity": str(sshd.identity)},
        }
        if not trust:
            refusal = shared_bridge.http.post("/api/connections", json=form).json()
            trust.append(refusal["untrusted"]["fingerprint"])
            form["trust"] = trust
        shared_bridge.http.post("/api/connections", json=form | {"check": "trust" in form}).raise_for_status()
        return name

    return add_server
