"""The specification's retry rules, and that each event leaves once."""

import math
import socket
import threading
import time
from email.utils import formatdate

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from bridgelog.telemetry.export.registry import DeliveryStatus, Export, ExportRegistry
from bridgelog.telemetry.export.reports import preview, report
from bridgelog.telemetry.export.scheduler import Scheduler
from bridgelog.telemetry.export.sender import Sender, flush
from bridgelog.telemetry.ingest.otlp.records import MetricPoint, Span
from bridgelog.telemetry.ingest.otlp.wire import Refusal
from bridgelog.telemetry.ledger.observations import Observation
from tests.support.waiting import eventually
from tests.telemetry.export.ledger_data import add, add_events, add_points, age_arrivals, call
from tests.telemetry.export.receiver import Answer

PROTOBUF = {"Content-Type": "application/x-protobuf"}
DAY = 86400


@pytest.mark.parametrize("status", [408, 429, 500, 501, 502, 503, 504, 507, None, 401, 403, 404, 307])
def test_a_batch_is_kept_while_the_fault_is_not_its_own(home, receiver, status):
    export = add(home, receiver)
    add_events(home, call(1))
    receiver.answers = [Answer(status, {"Location": f"{receiver.url}/elsewhere"})]
    assert flush(home, export, 0).problem
    assert report(home, export)["pending"] == 1
    assert flush(home, export, 0).problem is None
    assert len(receiver.lines()) == 1
    assert [post.path for post in receiver.posts] == ["/v1/logs"] * 2


def test_a_turn_has_one_stop_at_its_end(home, receiver):
    export, now = add(home, receiver), int(time.time())
    span = {"started_at": now - 60, "ended_at": now}
    add_events(
        home,
        Observation("codex-cli", "stop", "turn", "span", "s", now, **span),
        Observation("codex-cli", "stop", "inner", "span", "s", now, subagent="helper", **span),
    )
    shown, waiting = preview(home, export, "events", 10)["records"], report(home, export)["pending"]
    assert flush(home, export, 0).sent == waiting == len(shown) == 1
    [(*_, record)] = receiver.logs()
    assert (record.time_unix_nano, record.body.string_value) == (shown[0]["at_ns"], shown[0]["body"])
    assert record.observed_time_unix_nano == record.time_unix_nano
    assert record.time_unix_nano / 1e9 == pytest.approx(now, abs=0.01)


@pytest.mark.parametrize("status", [400, 422])
def test_a_refused_batch_is_not_sent_again_and_blocks_nothing(home, receiver, status):
    export = add(home, receiver)
    add_events(home, *map(call, range(1003)))
    receiver.answers = [
        Answer(status, PROTOBUF, Refusal(400, "entry too far behind").body("application/x-protobuf"))
    ]
    flushed = flush(home, export, 0)
    assert (flushed.sent, flushed.refused, len(receiver.posts)) == (3, 1000, 2)
    assert (
        report(home, export)["streams"][0]["refusal"]
        == f"The receiver answered {status}. entry too far behind."
    )


def test_a_partial_success_is_counted_and_not_retried(home, receiver):
    export = add(home, receiver)
    add_events(home, *map(call, range(3)))
    partial = ExportLogsServiceResponse(
        partial_success={"rejected_log_records": 1, "error_message": "too old"}
    )
    receiver.answers = [Answer(200, PROTOBUF, partial.SerializeToString())]
    flushed = flush(home, export, 0)
    assert (flushed.sent, flushed.refused, len(receiver.posts)) == (2, 1, 1)
    assert "too old" in flushed.refusal


def test_a_batch_that_is_too_large_is_split(home, receiver):
    export = add(home, receiver)
    add_events(home, *map(call, range(20)))
    receiver.most_bytes = 3000
    assert flush(home, export, 0).sent == 20
    assert sorted(line["event_id"] for line in receiver.lines()) == list(range(1, 21))


@pytest.mark.parametrize("spell", [lambda: "900", lambda: formatdate(time.time() + 900, usegmt=True)])
def test_retry_after_binds_even_a_flush(home, receiver, spell):
    export = add(home, receiver)
    add_events(home, call(1))
    receiver.answers = [Answer(429, {"Retry-After": spell()})]
    assert "429" in flush(home, export, 20).problem
    assert flush(home, export, 20).problem
    assert Sender(home).send(export, "events").due_at == pytest.approx(time.time() + 900, abs=60)
    assert len(receiver.posts) == 1


def test_flush_waits_out_a_short_pause(home, receiver):
    export = add(home, receiver)
    add_events(home, call(1))
    receiver.answers = [Answer(503, {"Retry-After": "1"})]
    assert flush(home, export, 20).sent == 1
    assert receiver.posts[1].at - receiver.posts[0].at >= 1


def test_flush_tries_no_further_stream_once_its_time_is_up(home, receiver):
    export = add(home, receiver, "native")
    add_points(
        home, Span({}, {}, "turn", 1, 2, "ab" * 16, "cd" * 8), MetricPoint({}, {}, "used", 1, 2, 3, False)
    )
    receiver.usually = Answer(None)
    assert flush(home, export, 1e-6).problem
    assert [post.path for post in receiver.posts] == ["/v1/traces"]


def test_a_hung_receiver_delays_no_other(home, receiver):
    scheduler = Scheduler(home, threading.Event(), print)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        hung = Export("a", "events", f"http://127.0.0.1:{listener.getsockname()[1]}", ("events",))
        ExportRegistry(home).save(hung)
        add(home, receiver)
        for number in (1, 2):
            add_events(home, call(number))
            age_arrivals(home, 60)
            eventually(lambda count=number: scheduler.run_due() < math.inf and len(receiver.lines()) == count)
        # Its first request has not even timed out.
        assert ExportRegistry(home).statuses(hung)["events"].failures == 0
    eventually(lambda: ExportRegistry(home).statuses(hung)["events"].failures)
    ExportRegistry(home).remove(hung)
    eventually(lambda: scheduler.run_due() == math.inf)
    assert len(receiver.lines()) == 2


def test_an_export_that_breaks_costs_no_other_its_round(home, receiver):
    broken, failed = Export("a", "events", receiver.url, ("events",)), []
    ExportRegistry(home).save(broken)
    ExportRegistry(home).record(broken, "events", DeliveryStatus(), b"a damaged cursor")
    add(home, receiver)
    add_events(home, call(1))
    age_arrivals(home, 60)
    scheduler = Scheduler(home, threading.Event(), lambda export, _: failed.append(export))
    eventually(lambda: scheduler.run_due() < math.inf and failed and receiver.lines())
    assert (set(failed), len(receiver.lines())) == ({broken}, 1)


def test_an_event_waits_for_its_sources_and_a_call_for_its_end(home, receiver):
    export, sender = add(home, receiver), Sender(home)
    add_events(home, call("short"), call("long", outcome=None))
    assert time.time() < sender.send(export, "events").due_at < math.inf
    add_events(home, call("short", "log", outcome="failed"))
    age_arrivals(home, 60)
    sender.send(export, "events")
    assert [(line["event"], line["sources"]) for line in receiver.lines()] == [
        ("PostToolUseFailure", "hook,log")
    ]

    add_events(home, call("long", "log"), call("short", "span"))
    assert sender.send(export, "events").due_at == math.inf
    assert [line["event"] for line in receiver.lines()] == ["PostToolUseFailure", "PostToolUse"]


def test_history_leaves_when_asked_oldest_first_and_never_twice(home, receiver):
    def sent():
        flush(home, export, 0)
        logs = [
            (fields["bash_cli"], resource.get("service.namespace")) for resource, fields, _ in receiver.logs()
        ]
        receiver.posts.clear()
        return logs

    def imported(name, days):
        add_events(home, call(name, "transcript", age=days * DAY, bash_cli=name), imported=True)

    export = add(home, receiver)
    add_events(home, call("caught", "transcript", age=2 * DAY, bash_cli="caught"))
    for name, days in {"caught": 2, "newer": 3, "older": 5, "turns": 4}.items():
        imported(name, days)
    assert sent() == [("caught", "late")]
    add_events(home, call("turns", bash_cli="turns"))
    assert sent() == [("turns", "late")]

    export = add(home, receiver, history=True)
    assert report(home, export)["pending"] == 2
    assert sent() == [("older", "history"), ("newer", "history")]
    add_events(home, call("older", bash_cli="older"))
    imported("oldest", 6)
    assert sent() == [("oldest", "history")]
    assert sent() == []


def test_a_long_history_is_in_order_across_batches(home, receiver):
    export = add(home, receiver, history=True)
    add_events(home, *(call(n, "transcript", age=DAY + n * 7 % 1200) for n in range(1200)), imported=True)
    shown = preview(home, export, "events", 2000)["records"]
    assert flush(home, export, 0).sent == 1200
    times = [record.time_unix_nano for *_, record in receiver.logs()]
    assert times == sorted(times) == [record["at_ns"] for record in shown]
