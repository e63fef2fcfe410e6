"""No record is lost to a failing receiver, a record at fault, a power cut or an upgrade."""

import math
import random
import socket
import sqlite3
import threading
import time
from contextlib import closing, suppress

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from bridgelog.host.home import Home
from bridgelog.telemetry.export.registry import Export, ExportRegistry
from bridgelog.telemetry.export.reports import preview, report
from bridgelog.telemetry.export.sender import Sender, flush
from bridgelog.telemetry.ingest.otlp.records import MetricPoint, Span
from tests.released.freezing import HOMES, thaw
from tests.support.waiting import eventually
from tests.telemetry.export.ledger_data import add, add_events, add_points, call
from tests.telemetry.export.receiver import Answer


def retry(home, export, times):
    """Each flush with no timeout stands for one backoff."""
    for _ in range(times):
        flush(home, export, 0)
    totals = report(home, export)
    return totals["sent"], totals["refused"], totals["pending"]


def ids(receiver):
    return [line["event_id"] for line in receiver.lines()]


def copy_database(source, destination):
    with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(destination)) as other:
        one.backup(other)


@pytest.mark.parametrize("status", [500, 408, None])
def test_a_long_outage_refuses_nothing_and_keeps_the_order(home, receiver, status):
    export = add(home, receiver)
    add_events(home, *map(call, range(6)))
    receiver.usually = Answer(status)
    assert retry(home, export, 12) == (0, 0, 6)
    add_events(home, *map(call, range(6, 30)))
    assert retry(home, export, 3) == (0, 0, 30)
    assert len(preview(home, export, "events", 100)["records"]) == 30
    receiver.usually = Answer()
    assert retry(home, export, 1) == (30, 0, 0)
    assert ids(receiver) == list(range(1, 31))


@pytest.mark.parametrize("bad", [{0}, {41}, {20, 21, 70}])
def test_records_at_fault_are_found_and_can_be_sent_again(home, receiver, bad):
    export = add(home, receiver)
    add_events(home, *(call(n, bash_cli="poison" if n in bad else "git") for n in range(100)))
    receiver.poison = {b"poison": 500}
    assert retry(home, export, 6) == (100 - len(bad), len(bad), 0)
    receiver.poison = {}
    assert ExportRegistry(home).resend(export) == len(bad)
    assert retry(home, export, 1) == (100, 0, 0)
    assert sorted(ids(receiver)) == list(range(1, 101))


@pytest.mark.parametrize("seed", range(3))
def test_every_record_arrives_after_random_failures(home, receiver, seed):
    export = add(home, receiver)
    add_events(home, *map(call, range(60)))
    receiver.answers = [Answer(500)] * 12 + random.Random(seed).choices(
        [Answer(500), Answer()], [7, 3], k=150
    )
    eventually(lambda: retry(home, export, 1) == (60, 0, 0))
    assert sorted(ids(receiver)) == list(range(1, 61))


def test_the_daemon_delivers_a_record_that_stops_failing(home, receiver, monkeypatch):
    export, sender = add(home, receiver), Sender(home)
    add_events(home, call(0, bash_cli="poison"), *map(call, range(1, 9)))
    receiver.poison = {b"poison": 500}
    assert retry(home, export, 6) == (8, 1, 0)
    receiver.poison, posts = {}, len(receiver.posts)
    due_at = sender.send(export, "events").due_at
    assert (time.time() < due_at < math.inf, len(receiver.posts)) == (True, posts)
    monkeypatch.setattr(time, "time", lambda: due_at)
    assert sender.send(export, "events").sent == 1
    monkeypatch.setattr(time, "time", lambda: due_at + 60)
    assert sender.send(export, "events").due_at == math.inf
    assert retry(home, export, 0) == (9, 0, 0)


def test_a_record_still_at_fault_can_be_discarded_after_a_resend(home, receiver):
    export = add(home, receiver)
    add_events(home, call(0, bash_cli="poison"), *map(call, range(1, 9)))
    receiver.poison = {b"poison": 500}
    retry(home, export, 6)
    ExportRegistry(home).resend(export)
    assert retry(home, export, 1) == (8, 1, 0)
    assert ExportRegistry(home).discard(export) == 1
    assert retry(home, export, 1) == (8, 0, 0)


def test_a_record_at_fault_holds_up_none_that_failed_in_the_same_outage(home, receiver):
    export = add(home, receiver)
    add_events(home, call(0, bash_cli="poison"), call(1), call(2))
    receiver.usually, receiver.poison = Answer(500), {b"poison": 500}
    retry(home, export, 6)
    receiver.usually = Answer()
    assert retry(home, export, 1) == (2, 1, 0)


def test_a_lone_record_that_fails_waits_since_the_receiver_may_be_down(home, receiver):
    export = add(home, receiver)
    add_events(home, call(0), call(1, bash_cli="poison"))
    receiver.poison = {b"poison": 500}
    assert retry(home, export, 6) == (1, 0, 1)
    add_events(home, call(2))
    assert retry(home, export, 1) == (2, 1, 0)


@pytest.mark.parametrize("status", [413, 500])
def test_metrics_that_are_too_large_are_split(home, receiver, status):
    export = add(home, receiver, "native")
    add_points(home, *(MetricPoint({}, {}, f"metric{n}", 1, 2, 3, False) for n in range(20)))
    receiver.answers = [Answer(status)] * 4
    assert retry(home, export, 3) == (20, 0, 0)


def test_refused_metrics_are_made_good_by_the_next_totals(home, receiver):
    export = add(home, receiver, "native")
    receiver.answers = [Answer(400)]
    add_points(home, MetricPoint({}, {}, "used", 1, 2, 3, False))
    assert retry(home, export, 1) == (0, 1, 0)
    add_points(home, MetricPoint({}, {}, "used", 2, 3, 4, False))
    assert retry(home, export, 1) == (1, 0, 0)
    assert receiver.metrics()["used"].sum.data_points[0].as_double == 7


def test_a_partial_success_is_sent_again_whole(home, receiver):
    export = add(home, receiver)
    add_events(home, *map(call, range(3)))
    partial = ExportLogsServiceResponse(partial_success={"rejected_log_records": 1})
    receiver.answers = [Answer(200, body=partial.SerializeToString())]
    assert retry(home, export, 1) == (2, 1, 0)
    ExportRegistry(home).resend(export)
    assert retry(home, export, 1) == (3, 0, 0)
    assert ids(receiver) == [1, 2, 3] * 2


@pytest.mark.parametrize(
    ("start", "pending"),
    [(b"HTTP/1.1 200 OK\r\nX-Slow: ", 1), (b"HTTP/1.1 200 OK\r\nContent-Length: 999999\r\n\r\n", 0)],
    ids=["headers", "body"],
)
def test_a_receiver_that_drips_meets_the_deadline(home, monkeypatch, start, pending):
    def drip():
        with listener.accept()[0] as link, suppress(OSError):
            link.sendall(start)
            while link.send(b"a"):
                time.sleep(0.05)

    monkeypatch.setattr("bridgelog.telemetry.export.otlp_client._REQUEST_SECONDS", 2)
    add_events(home, call(1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip, daemon=True).start()
        export = Export("events", "events", f"http://127.0.0.1:{listener.getsockname()[1]}", ("events",))
        ExportRegistry(home).save(export)
        assert retry(home, export, 1) == (1 - pending, 0, pending)


@pytest.mark.parametrize("new", [1, 2, 3])
@pytest.mark.parametrize("kind", ["events", "native"])
def test_the_ledger_loses_its_last_rows(home, receiver, tmp_path, kind, new):
    def record(*numbers):
        for number in numbers:
            add_events(home, call(number, bash_cli=f"n{number}"))
            add_points(home, Span({}, {}, f"n{number}", 1, 2, "ab" * 16, "cd" * 8))
        flush(home, export, 0)

    export = add(home, receiver, kind)
    record(0, 1)
    copy_database(home.ledger, tmp_path / "before")
    record(2, 3)
    copy_database(tmp_path / "before", home.ledger)
    record(*range(4, 4 + new))
    names = [line["bash_cli"] for line in receiver.lines()] + [span.name for span in receiver.spans()]
    assert names == [f"n{number}" for number in range(4 + new)]


def test_a_ledger_restored_from_long_ago_skips_nothing_and_repeats_little(home, receiver, tmp_path):
    export = add(home, receiver)
    add_events(home, *map(call, range(1003)))
    copy_database(home.ledger, tmp_path / "before")
    add_events(home, *map(call, range(1003, 3000)))
    flush(home, export, 0)
    copy_database(tmp_path / "before", home.ledger)
    add_events(home, call("new"))
    receiver.posts.clear()
    flush(home, export, 0)
    assert ids(receiver) == [1001, 1002, 1003, 1004]


def test_the_audit_log_loses_its_last_rows(bridge, receiver, tmp_path):
    def record(calls):
        agent = bridge.agent()
        for _ in range(calls):
            agent.call("connections_list")
        bridge.run("stop")
        bridge.run("export", "flush")
        return [line["seq"] for line in receiver.lines()]

    bridge.run("export", "add", "audit", receiver.url)
    record(2)
    copy_database(bridge.home / "audit.db", tmp_path / "before")
    assert record(2) == [1, 2, 3, 4]
    copy_database(tmp_path / "before", bridge.home / "audit.db")
    assert bridge.json("export", "list")["exports"][0]["pending"] == 0
    assert record(3) == [1, 2, 3, 4, 3, 4, 5]
    assert len({line["hash"] for line in receiver.lines()}) == 7


def test_a_released_export_keeps_its_place_and_counts(tmp_path, receiver):
    thaw(HOMES / "0.1.0", tmp_path / "home")
    home = Home(tmp_path / "home")
    with closing(sqlite3.connect(home.exports)) as database, database:
        database.execute("UPDATE streams SET standing = ?, place = ?", (b'{"sent":1,"refused":4}', b"1"))
    export = add(home, receiver, "audit")
    assert retry(home, export, 1) == (2, 4, 0)
    assert [line["seq"] for line in receiver.lines()] == [2]
    ExportRegistry(home).resend(export, everything=True)
    assert retry(home, export, 1) == (4, 0, 0)
