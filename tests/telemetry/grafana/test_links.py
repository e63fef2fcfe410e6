"""The ids with which Grafana goes from a line to its span."""

import time

from bridgelog.host.home import Home
from bridgelog.telemetry.export.feeds.events import EventsFeed
from bridgelog.telemetry.export.feeds.feed import FeedRequest
from bridgelog.telemetry.export.registry import Export
from bridgelog.telemetry.ledger.observations import Observation
from tests.telemetry.export.ledger_data import add_events, call


def test_a_line_names_the_trace_of_its_span_when_a_log_names_another(tmp_path):
    home = Home(tmp_path / "home").create()
    add_events(
        home, call(1, "log", trace_id="aa" * 16), call(1, "span", trace_id="bb" * 16, span_id="cc" * 8)
    )
    (line,) = (
        EventsFeed().next(FeedRequest(home, Export("events", "events", "", ()), None, immediate=True)).records
    )
    assert (line.trace_id, line.span_id) == ("bb" * 16, "cc" * 8)


def test_a_sessions_start_names_no_trace_that_no_span_vouches_for(tmp_path):
    home = Home(tmp_path / "home").create()
    add_events(
        home, Observation("codex-cli", "session_start", "s", "log", "s", time.time(), trace_id="aa" * 16)
    )
    (line,) = (
        EventsFeed().next(FeedRequest(home, Export("events", "events", "", ()), None, immediate=True)).records
    )
    assert (line.attributes["event"], line.trace_id) == ("SessionStart", "")
