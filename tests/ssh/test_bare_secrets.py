"""Reads that would take a secret's label away, against a real server."""

import pytest

from tests.ssh.helpers import save

SECRET = "plum-Orchard-4417"


@pytest.fixture(scope="module", autouse=True)
def connections(site, sshd):
    save(site, "labels-ask", sshd, mode="ask")
    save(site, "labels-read", sshd, mode="read-only")


@pytest.fixture
def folder(remote):
    (remote / "c.yml").write_text(f"host: db1\npassword: {SECRET}\n")
    (remote / "token").write_text(SECRET)
    return str(remote)


@pytest.mark.parametrize("command", ["awk '/password/{print $2}' c.yml", "base64 c.yml", "cat token"])
def test_it_is_held_or_rejected(run, site, folder, command):
    held = run(command, "labels-ask", cwd=folder, wait=0)
    assert held["status"] == "awaiting_approval"
    site.http.post(f"/api/approvals/{held['id']}/deny", json={}).raise_for_status()
    assert run(command, "labels-read", cwd=folder)["status"] == "rejected"


def test_the_way_forward_works(run, folder):
    assert "Read whole lines" in run("cut -d: -f2 c.yml", "labels-read", cwd=folder)["reason"]
    lines = run("grep password c.yml", "labels-read", cwd=folder)["stdout"]
    assert lines.startswith("password: [masked")
    assert SECRET not in lines
    assert run("awk '/host/{print $2}' c.yml", "labels-read", cwd=folder)["stdout"] == "db1\n"
