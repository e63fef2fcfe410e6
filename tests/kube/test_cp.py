"""`kubectl cp` from a pod. The test cluster runs no containers, so a script stands in for kubectl."""

import json

import pytest

from tests.ssh.helpers import contents

KUBECTL = """#!/bin/sh
for word; do case $word in pod:*) source=${word#pod:};; -*) ;; *) destination=$word;; esac; done
exec cp -R "$source" "$destination"
"""


@pytest.fixture(scope="module")
def site(shared_bridge, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubectl")
    (folder / "kubectl").write_text(KUBECTL)
    (folder / "kubectl").chmod(0o755)
    config = {
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
    }
    (folder / "config").write_text(json.dumps(config))
    shared_bridge.env["PATH"] = f"{folder}:{shared_bridge.env['PATH']}"
    shared_bridge.run(
        "add", "c", "kube://c", "--kubeconfig", folder / "config", "--mode", "full", "--no-check"
    )
    return shared_bridge


def test_a_file_arrives_with_a_note_and_a_failed_copy_leaves_nothing(site, tmp_path):
    (tmp_path / "mail.log").write_text("to=ann@shop.example\n")
    (site.project / "mail.log").write_text("old")
    agent = site.agent()
    reply = agent.call("kube_kubectl", connection="c", args=["cp", f"pod:{tmp_path}/mail.log", "mail.log"])
    assert (reply["status"], reply["exit_code"]) == ("ok", 0), reply
    assert "email addresses" in reply["note"]
    assert (site.project / "mail.log").read_text() == "to=ann@shop.example\n"
    assert (
        agent.call("kube_kubectl", connection="c", args=["cp", f"pod:{tmp_path}/no", "no"])["exit_code"] == 1
    )
    assert not (site.project / "no").exists()
    assert not contents(site.home / "downloads")


def test_a_folder_with_a_secret_is_held_and_arrives_as_it_was_scanned(site, tmp_path):
    (tmp_path / "conf/empty").mkdir(parents=True)
    (tmp_path / "conf/app.yml").write_text("db_password: Vq7-marsh-Tundra42\n")
    before, agent = contents(tmp_path), site.agent()
    call = agent.call("kube_kubectl", connection="c", args=["cp", f"pod:{tmp_path}", "app"], wait=0)["id"]
    site.wait_for_call(lambda each: each["id"] == call and (each["hold"] or {}).get("digest"))
    assert "found: password" in site.http.get(f"/api/approvals/{call}").json()["why"]
    assert not (site.project / "app").exists()
    (tmp_path / "conf/app.yml").write_text("changed")
    site.run("approve", call, "--yes")
    assert agent.call("operation_get", operation_id=call)["status"] == "ok"
    assert contents(site.project / "app") == before
    assert not contents(site.home / "downloads")
