"""Tampering and retention, on records written with an injected clock."""

import asyncio
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from bridgelog.config.model import Config
from bridgelog.core.calls import Call, Facts, Person, Project, Session, Status
from bridgelog.host.home import Home
from bridgelog.records.audit.chain import KEY_PURPOSE, HashChain
from bridgelog.records.databases import reading_audit
from bridgelog.records.writer import Records
from bridgelog.vault.vault import Vault

DAY = 86400
SESSION = Session("s", "a", "a", Project(Path("/p"), Path("/p")), Path("/p"), "id", Person(1, "owner"), "cli")


def write(bridge, calls, config=None):
    """Takes (id, age in days, status), then lets the present come and sweeps."""

    async def run():
        home, now = Home(bridge.home), time.time()
        records = Records(home, lambda: config or Config(), Vault(home), lambda: now)
        await records.unlock()
        for call_id, age, status in calls:
            now = time.time() - age * DAY
            call = Call(SESSION, "ssh_exec", call_id, now, connection="web", status=status)
            call.facts, call.output_head = Facts(f"command-{call_id}-"), f"output-{call_id}-"
            call.subject = "Shell command"
            records.end(call)
            records.add_to_history(call)
            records.keep_result(call, {"id": call_id})
        now = time.time()
        list(records.sweep())
        with closing(sqlite3.connect(home.history)) as history:
            results = [call_id for (call_id,) in history.execute("SELECT id FROM results")]
        on_disk = b"".join(file.read_bytes() for file in bridge.home.glob("history.db*"))
        records.close()
        return results, on_disk

    if not (bridge.home / "vault.json").exists():
        # Made by the product, so that its key is in a file and not in this machine's keychain.
        bridge.run(
            "add", "web", "ssh://a@127.0.0.1:1", "--password-stdin", "--no-check", input="Zq81-chain\n"
        )
    with ThreadPoolExecutor() as apart_from_other_loops:
        return apart_from_other_loops.submit(asyncio.run, run()).result()


def tamper(bridge, sql):
    with closing(sqlite3.connect(bridge.home / "audit.db")) as database:
        database.executescript(sql)


def problem(bridge):
    with reading_audit(home := Home(bridge.home)) as database:
        return HashChain(database, Vault(home).derive_key(KEY_PURPOSE)).verify().problem


def test_each_record_expires_at_its_own_age_and_the_chain_stays_whole(bridge):
    ages = (181, 179, 91, 89, 31, 29, 4, 2)
    calls = [(f"{status}{age}", age, status) for age in ages for status in (Status.OK, Status.REJECTED)]
    results, on_disk = write(bridge, calls)
    kept = {row["id"] for row in bridge.json("audit")["calls"]}
    assert kept == {name for name, age, status in calls if age < (90 if status == "ok" else 180)}
    assert bridge.json("audit", "verify")["rows"] == 12
    assert results == ["ok2", "rejected2"]
    assert b"command-ok29-" in on_disk
    assert b"command-ok31-" not in on_disk
    assert b"output-ok31-" not in on_disk

    write(bridge, [("new", 0, Status.OK)], Config(retention={"ok_days": 1, "error_days": 1}))
    assert bridge.json("audit", "verify")["rows"] == 1
    tamper(bridge, "UPDATE calls SET human = 'else'")
    assert "(call new) was changed" in bridge.run("audit", "verify", code=1).stderr


@pytest.fixture(scope="module")
def pristine(shared_bridge):
    write(shared_bridge, [(f"c{n}", 0, Status.ERROR if n % 3 == 0 else Status.OK) for n in range(1, 9)])
    return (shared_bridge.home / "audit.db").read_bytes()


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("UPDATE calls SET human = 'else' WHERE id IN ('c4', 'c7')", "(call c4) was changed"),
        ("UPDATE calls SET result = 'ok' WHERE id = 'c3'", "(call c3) was changed"),
        ("UPDATE calls SET at = 0 WHERE id = 'c1'", "(call c1) was changed"),
        ("DELETE FROM calls WHERE id = 'c1'", "(call c1) was removed"),
        ("DELETE FROM calls WHERE id IN ('c3', 'c4')", "(call c3) was removed"),
        ("DELETE FROM calls WHERE id IN ('c4', 'c5', 'c7')", "Row 4 was removed"),
        ("DELETE FROM calls WHERE id = 'c3'; UPDATE calls SET at = 0 WHERE id = 'c4'", "Row 3 "),
        ("DELETE FROM calls WHERE id = 'c8'", "(call c8) was removed"),
        ("DELETE FROM calls WHERE id = 'c8'; DELETE FROM chain_ends", "start and end was changed"),
    ],
)
def test_verify_names_the_first_damage_and_later_rows_do_not_hide_it(shared_bridge, pristine, sql, named):
    for file in shared_bridge.home.glob("audit.db*"):
        file.unlink()
    (shared_bridge.home / "audit.db").write_bytes(pristine)
    tamper(shared_bridge, sql)
    assert named in problem(shared_bridge)
    write(shared_bridge, [("later", 0, Status.OK)])
    assert named in problem(shared_bridge)


def test_a_lost_vault_is_not_taken_for_tampering(bridge):
    write(bridge, [("only", 0, Status.OK)])
    for file in bridge.home.glob("vault.*"):
        file.unlink()
    assert "cannot be verified" in bridge.run("audit", "verify", code=1).stderr
    assert not list(bridge.home.glob("vault.*"))
