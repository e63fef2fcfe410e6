"""What goes wrong around a running daemon. Lost links, restarted databases and crashes are tested with their parts."""

import pytest

from bridgelog.host.home import Home
from bridgelog.store.clock import may_expire
from tests.support.waiting import eventually

DAY = 86400
YEAR = 365 * DAY


def test_on_a_full_disk_reads_go_on_and_writes_wait_for_room(machine, gate, tmp_path):
    log = tmp_path / "log"
    begun = machine.run(f"echo begun | tee -a {log}; {gate.wait}", wait=0)["id"]
    machine.bridge.wait_for_call(lambda call: call["id"] == begun and call["output"])
    with machine.full_disk():
        gate.open()
        assert machine.result(begun)["status"] == "ok"
        refused = machine.run(f"echo refused >> {log}")
        assert "Nothing ran, because the audit log cannot be written" in refused["reason"]
        read = machine.run(f"cat {log}")
        assert read["stdout"] == "begun\n"
    after = machine.run(f"echo after >> {log}")

    assert log.read_text() == "begun\nafter\n"
    expected = {begun: "ok", refused["id"]: "rejected", read["id"]: "ok", after["id"]: "ok"}
    assert machine.audited().items() >= expected.items()


def test_a_clock_that_jumps_ends_no_call_and_expires_no_record(machine, gate, tmp_path):
    log = tmp_path / "log"
    earlier = machine.run("echo earlier")["id"]
    running = machine.run(f"echo once >> {log}; {gate.wait}", wait=0, timeout=600)["id"]
    try:
        for seconds in (2 * YEAR, -2 * YEAR, 2 * YEAR):
            machine.set_clock(seconds)
            assert machine.run("echo now")["stdout"] == "now\n"
            assert machine.agent.call("operation_get", operation_id=running, wait=0)["status"] == "running"
        gate.open()
        reply = machine.result(running)
    finally:
        machine.set_clock(0)

    assert (reply["status"], log.read_text()) == ("ok", "once\n")
    assert 0 <= reply["duration_ms"] < 600_000
    assert machine.audited().items() >= {earlier: "ok", running: "ok"}.items()
    assert machine.agent.call("history_list", search="echo earlier")["entries"]
    machine.bridge.run("audit", "verify")


@pytest.mark.parametrize(
    "steps",
    [
        [(0, True), (3, True), (9, True)],
        [(0, True), (400, False), (400.5, False), (401.5, True), (402, True)],
        [(0, True), (400, False), (1, True), (401.5, False)],
        [(0, True), (400, False), (4000, False), (4002, True)],
        [(0, True), (-400, True), (1, False), (2.5, True)],
    ],
    ids=["steady", "unused for a year", "set right", "two leaps", "set back"],
)
def test_expiry_waits_a_day_after_a_leap(tmp_path, steps):
    assert [(day, may_expire(Home(tmp_path), 50 * YEAR + day * DAY)) for day, _ in steps] == steps


def test_a_tool_taken_from_the_profile_while_a_call_is_held_counts(machine, tmp_path):
    held = machine.run(f"touch {tmp_path}/ran", "guarded", wait=0)["id"]
    machine.bridge.wait_for_call(lambda call: call["id"] == held and call["status"] == "awaiting_approval")
    config = machine.bridge.home / "config.toml"
    original = config.read_text()
    config.write_text(f'default_profile = "narrow"\n{original}\n[profiles.narrow]\ntools = ["db_*"]\n')
    try:
        machine.approve(held)
        assert "no longer includes ssh_exec" in machine.result(held)["reason"]
    finally:
        config.write_text(original)
    assert not (tmp_path / "ran").exists()


def test_output_that_is_slow_to_mask_holds_up_no_other_call(machine, gate, tmp_path):
    # The pauses make small packets, each quick to mask. The frozen daemon then finds them all waiting at once.
    packets = f"for _ in $(seq 100); do printf %s '{' -p' * 200}'; sleep 0.005; done"
    last = f"echo; echo 'password=Maple-Orbit-41'; touch {tmp_path}/sent"
    slow = machine.run(f"echo begun; {gate.wait}; {packets}; {last}", wait=0)["id"]
    machine.bridge.wait_for_call(lambda call: call["id"] == slow and call["output"])
    with machine.frozen():
        gate.open()
        eventually((tmp_path / "sent").exists)
    lengths = set()
    while (reply := machine.agent.call("operation_get", operation_id=slow, wait=0.01))["status"] == "running":
        lengths.add(len(reply["stdout"]) + reply["omitted"])
    assert len(lengths) > 2
    assert reply["stdout"].endswith(" -p\npassword=[masked:password]\n")
