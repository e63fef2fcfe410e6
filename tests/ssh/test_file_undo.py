"""Undoing edits and uploads, and an upload's card."""

import os
import random
import shutil

import pytest

from tests.ssh.helpers import save

NAMES = ["a b", "-rf", "it's", "*", "line\nbreak\n", "back\\slash", "é日本", "$(x)", ".hidden", "%s\x01"]


def snapshot(folder):
    def state(path):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return status.st_mode, status.st_uid, status.st_gid, status.st_nlink, status.st_ino, content

    return {path: state(path) for path in folder.rglob("*")}


def make_file(rng, path, content):
    path.write_bytes(content)
    if os.geteuid() == 0:
        os.chown(path, rng.randrange(100), rng.randrange(100))
    path.chmod(rng.choice([0o600, 0o644, 0o444, 0o755, 0o4750, 0o2755]))
    if rng.random() < 0.3:
        os.link(path, f"{path}.hard")
    if rng.random() < 0.3:
        (link := path.with_name(f"{path.name}.soft")).symlink_to(path.name)
        return link
    return path


def random_bytes(rng):
    return rng.randbytes(rng.choice([0, 1, 50, 5000, 200_000]))


@pytest.fixture
def undo(agent):
    return lambda reply: agent.call("change_undo", change_id=reply["id"])


@pytest.mark.parametrize("seed", range(len(NAMES)))
def test_an_edit_changes_only_its_text_and_its_undo_restores_all(agent, undo, remote, seed):
    rng = random.Random(seed)
    head, tail = b"#" + random_bytes(rng) + b" ", b" \n" + random_bytes(rng)
    path = make_file(rng, remote / NAMES[seed], head + b"<the old text>" + tail)
    before, new = snapshot(remote), "".join(rng.choices("ab '\"\\%$`\t\0", k=rng.choice([0, 5, 40_000])))
    reply = agent.call("file_edit", connection="web", path=str(path), old="<the old text>", new=new)
    assert path.read_bytes() == head + new.encode() + tail
    assert [state[:-1] for state in snapshot(remote).values()] == [state[:-1] for state in before.values()]
    assert undo(reply)["status"] == "ok"
    assert snapshot(remote) == before


@pytest.mark.parametrize("seed", range(3))
def test_the_undo_of_an_upload_restores_what_it_replaced_and_removes_the_rest(
    copy, undo, local, remote, seed
):
    rng = random.Random(seed)
    (there := remote / local.name).mkdir()
    (local / "new/deeper").mkdir(parents=True)
    for name in NAMES:
        folder = rng.choice([".", ".", "new", "new/deeper"])
        if rng.random() < 0.8:
            name = make_file(rng, there / name, random_bytes(rng)).name
        (local / folder / name).write_bytes(random_bytes(rng))
    before = snapshot(remote)
    reply = copy("upload", local, remote)
    assert reply["undo"] is True
    assert snapshot(remote) != before
    assert undo(reply)["status"] == "ok"
    assert snapshot(remote) == before


CONFLICTS = {
    "old was changed": lambda folder: (folder / "old").write_text("TWO\n"),
    "old was removed": lambda folder: (folder / "old").unlink(),
    "old was given another mode": lambda folder: (folder / "old").chmod(0o700),
    "new got other files": lambda folder: (folder / "new/.later").touch(),
    "is no longer a folder": shutil.rmtree,
}


@pytest.mark.parametrize("conflict", CONFLICTS)
def test_a_conflict_is_named_and_nothing_is_undone(copy, undo, local, remote, conflict):
    (there := remote / local.name).mkdir()
    (there / "old").write_text("one\n")
    (local / "old").write_text("two\n")
    (local / "new").mkdir()
    (local / "new/file").touch()
    reply = copy("upload", local, remote)
    CONFLICTS[conflict](there)
    before = snapshot(remote)
    assert conflict in undo(reply)["reason"]
    assert snapshot(remote) == before


def test_a_created_file_is_removed_once(agent, undo, remote):
    reply = agent.call("file_edit", connection="web", path=f"{remote}/new", new="text\n")
    assert "+text\n" in reply["diff"]
    assert undo(reply)["status"] == "ok"
    assert not os.listdir(remote)
    assert undo(reply)["status"] != "ok"


def test_the_cards_of_an_upload_and_its_undo_show_diffs_and_pin_the_file(
    site, sshd, agent, copy, local, remote
):
    def approve(card):
        site.http.post(f"/api/approvals/{card['id']}/approve", json={}).raise_for_status()
        return agent.call("operation_get", operation_id=card["id"])

    def hold():
        return site.json("approvals", copy("upload", local / "f", remote, "upload-ask", wait=0)["id"])

    save(site, "upload-ask", sshd, mode="ask")
    (local / "f").write_text("a\nnew\n")
    (remote / "f").write_text("a\nold\n")
    before, card = snapshot(remote), hold()
    assert (card["undo"], snapshot(remote)) == (True, before)
    assert card["effect"]["diff"].endswith(" a\n-old\n+new\n")
    (remote / "f").write_text("a\nOLD\n")
    assert approve(card)["status"] == "rejected"
    reply = approve(hold())
    card = site.json("approvals", agent.call("change_undo", change_id=reply["id"], wait=0)["id"])
    assert card["effect"]["diff"].endswith(" a\n-new\n+OLD\n")
    assert approve(card)["status"] == "ok"
    assert (remote / "f").read_text() == "a\nOLD\n"
