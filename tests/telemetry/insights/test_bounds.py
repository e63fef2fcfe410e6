"""On a large ledger, insights and rankings read only a part, choose it well, and say so."""

import pytest

from bridgelog.agents.registry import manifests
from bridgelog.core.calls import timestamp
from bridgelog.host.home import Home
from bridgelog.telemetry.insights import compare, findings, survey
from bridgelog.telemetry.insights.tool_reply import advice
from bridgelog.telemetry.queries import grouping, traces
from bridgelog.telemetry.queries.caller import Caller
from bridgelog.telemetry.queries.read_only import reading
from bridgelog.telemetry.queries.scope import Scope
from tests.telemetry.insights.scripts import START, Script, record

CALLER = Caller(1, "shop", sees_all_projects=True, agent_tool=None, call=None, is_local=True)
HOUR = 3600
FIRST_HOUR = START // HOUR * HOUR


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """A session an hour, of 25 events. Those with trouble come before the healthy ones."""
    stories = {
        "old-loop": lambda s: s.shell("helm", "x", ok=False, times=4).call("Read", times=8),
        "loop": lambda s: s.shell("make", "x", ok=False, times=5).call("Read", times=7),
        "stall": lambda s: s.call("Read", "same", times=12),
        "slow": lambda s: s.call("Read", times=12, seconds=60),
    } | {f"healthy-{number}": lambda s: s.call("Read", times=12) for number in range(12)}
    scripts = [
        tell(Script(name, FIRST_HOUR + hour * HOUR + 60, price=0.2 if name == "stall" else 0.1))
        for hour, (name, tell) in enumerate(stories.items())
    ]
    record(home := Home(tmp_path_factory.mktemp("bounds")), *scripts)
    with reading(home, seconds=600) as database:
        yield database


def loops(report):
    return {each["subject"] for each in report["findings"] if each["kind"] == "loop"}


def test_insights_keep_to_the_latest_events_and_say_from_when(database, monkeypatch):
    whole = findings(database, Scope(), clis=manifests())
    assert (loops(whole), whole["notes"], whole["since"]) == ({"helm", "make"}, [], None)
    monkeypatch.setattr(grouping, "_MOST_EVENTS", 360)
    reply = advice(database, CALLER, Scope(), None, manifests())
    assert (loops(reply), reply["sample"]["events"]) == ({"make"}, 375)
    assert "latest 375 of this range's 400 events" in reply["cut"]
    assert reply["from"] == timestamp(FIRST_HOUR + HOUR)
    assert loops(findings(database, Scope(until=FIRST_HOUR + HOUR), clis=manifests())) == {"helm"}


def test_the_steps_that_are_read_go_to_the_worst_suspects(database, monkeypatch):
    monkeypatch.setattr(survey, "_MOST_STEPS", 1)
    report = findings(database, Scope(), clis=manifests())
    assert loops(report) == {"make"}
    assert "no_progress" in {each["kind"] for each in report["findings"]}
    assert report["notes"] == ["For loops, the worst 1 of 2 suspect sessions were read."]


@pytest.mark.parametrize(("rank", "worst"), [("latency", "slow"), ("retries", "loop"), ("cost", "stall")])
def test_a_ranking_that_is_cut_has_the_same_top(database, monkeypatch, rank, worst):
    whole = traces.ranked_turns(database, CALLER, Scope(), None, rank)
    monkeypatch.setattr(traces, "_ALWAYS_BUILT", 1)
    monkeypatch.setattr(traces, "_TOP", 1)
    cut = traces.ranked_turns(database, CALLER, Scope(), None, rank)
    assert cut["rows"] == whole["rows"][:1]
    assert (cut["rows"][0]["session"], "cut" in whole) == (worst, False)
    assert cut["cut"].startswith("Of 16 sessions, the 1 with")


def test_a_comparison_takes_fewer_sessions_when_they_are_large(database, monkeypatch):
    monkeypatch.setattr(compare, "_SESSIONS_ALWAYS_READ", 2)
    for events, sessions in ((1, 2), (100, 4), (10_000, 8)):
        monkeypatch.setattr(compare, "_ENOUGH_EVENTS", events)
        before, after, _ = compare.samples_around(database, FIRST_HOUR + 8 * HOUR, Scope())
        assert (len(before), len(after)) == (sessions, sessions)
        assert after[0].started_at - before[0].started_at == HOUR
