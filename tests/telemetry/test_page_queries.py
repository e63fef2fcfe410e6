"""Where a session's time went, and the events behind a figure."""

import time
from contextlib import closing

import pytest

from bridgelog.demo.samples import sample_sessions
from bridgelog.host.home import Home
from bridgelog.telemetry.ledger.observations import Observation
from bridgelog.telemetry.ledger.store import Ledger
from bridgelog.telemetry.queries import grouping
from bridgelog.telemetry.queries.events import FIGURE_COUNTERS, events
from bridgelog.telemetry.queries.scope import Scope, choices
from bridgelog.telemetry.queries.sessions import waterfall
from bridgelog.telemetry.queries.stats import stats

NOW = int(time.time())
START = NOW - 3600


@pytest.fixture
def ledger(tmp_path):
    with closing(Ledger(Home(tmp_path / "home"))) as ledger:
        yield ledger


def seen(kind, start, end=None, source="span", **fields):
    times = {} if end is None else {"started_at": START + start, "ended_at": START + end}
    return Observation("claude-code", kind, f"{start}-{end}", source, "s", START + start, **times, **fields)


def drawn(ledger, *observations, **options):
    ledger.add(observations, 1)
    return waterfall(ledger.database, "s", **options)


def seconds(split):
    return {part: ms and ms / 1000 for part, ms in split.items()}


def test_each_moment_counts_once(ledger):
    answer = drawn(
        ledger,
        seen("prompt", 0),
        seen("request_error", 0, 2),
        seen("request", 5, 10, attempts=2),
        # Two calls at once, of which one first waits for the human.
        seen("tool", 10, 30, waited_ms=8000),
        seen("tool", 12, 25, waited_ms=0),
        seen("tool", 30, 50, tool_type="agent"),
        seen("subagent", 31, subagent="a", subagent_type="Explore"),
        seen("request", 31, 45, subagent="a"),
        seen("stop", 53),
        seen("prompt", 600),
        seen("tool", 600, 607, tool_type="builtin", tool="AskUserQuestion"),
        seen("session_end", 900),
    )
    assert seconds(answer["time"]) == {
        "total": 60, "retries": 5, "model": 5 + 14, "waiting": 8 + 7, "tools": 12 + 6, "unaccounted": 3
    }  # fmt: skip
    assert answer["between_turns_ms"] == 547_000
    assert [(turn["number"], turn["time"]["total"]) for turn in answer["turns"]] == [(2, 7000), (1, 53_000)]
    [subagent] = answer["subagents"]
    assert (subagent["subagent_type"], subagent["requests"], subagent["cost_usd"]) == ("Explore", 1, None)


def test_hooks_alone_know_tools_and_waiting_but_not_the_model(ledger):
    answer = drawn(
        ledger,
        seen("prompt", 0, source="hook"),
        seen("tool", 4, 20, source="hook", duration_ms=6000),
        seen("permission", 4.1, source="hook"),
        seen("stop", 25, source="hook"),
    )
    assert seconds(answer["time"]) == {
        "total": 25, "model": None, "retries": None, "waiting": 10, "tools": 6, "unaccounted": 9
    }  # fmt: skip


def test_a_transcript_alone_does_not_know_of_waiting(ledger):
    answer = drawn(
        ledger, seen("request", 0, 3, source="transcript"), seen("tool", 3, 9, source="transcript")
    )
    assert seconds(answer["time"]) == {
        "total": 9, "model": 3, "retries": 0, "waiting": None, "tools": 6, "unaccounted": 0
    }  # fmt: skip


def test_spans_alone_keep_the_time_between_turns_apart(ledger):
    answer = drawn(ledger, seen("stop", 0, 5), seen("request", 1, 4), seen("stop", 60, 62))
    assert (answer["turn_count"], answer["time"]["total"], answer["between_turns_ms"]) == (2, 7000, 55_000)


def test_a_long_session_is_paged_and_says_what_it_cut(ledger):
    prompts = [seen("prompt", start) for start in (0, 100, 200)]
    calls = [seen("tool", 10 * n, 11 * n) for n in range(1, 6)]
    first = drawn(ledger, *prompts, *calls, limit=2)
    rest = drawn(ledger, limit=2, cursor=first["next"], most_spans=2)
    assert [turn["number"] for turn in first["turns"] + rest["turns"]] == [3, 2, 1]
    [turn] = rest["turns"]
    assert [span["start"] - START for span in turn["spans"]] == [40, 50]
    assert (turn["spans_left_out"], turn["time"]["tools"], rest["next"]) == (3, 15_000, None)


@pytest.mark.parametrize("exact_up_to", [0, 5000], ids=["rollups", "events"])
def test_each_figure_lists_just_what_it_counts(ledger, monkeypatch, exact_up_to):
    monkeypatch.setattr(grouping, "EXACT_UP_TO", exact_up_to)
    ledger.add(sample_sessions(NOW, days=10, per_day=1), 1)
    # A page may end between events of the same moment.
    ledger.add([Observation("codex-cli", "prompt", str(n), "hook", "s", START) for n in range(50)], 1)
    for scope in (Scope(), Scope(NOW - 7.3 * 86400, NOW - 86400, {"tool_type": "bash"})):
        [totals] = stats(ledger.database, scope)["rows"]
        assert totals["failed"]
        for figure in FIGURE_COUNTERS.keys() - {"usage"}:
            pages = [events(ledger.database, scope, figure, 40)]
            while pages[-1]["next"]:
                pages.append(events(ledger.database, scope, figure, 40, pages[-1]["next"]))
            listed = [(event["at"], event["seq"]) for page in pages for event in page["events"]]
            assert listed == sorted(set(listed), reverse=True)
            assert len(listed) == pages[0]["total"] == (totals[figure] or 0), figure


def test_a_project_that_its_only_session_left_is_no_longer_a_choice(ledger):
    ledger.add([seen("prompt", 10, folder="/none/later")], 1)
    assert choices(ledger.database, 1)["project"] == ["later"]
    ledger.add([seen("prompt", 0, folder="/none/first")], 1)
    assert choices(ledger.database, None)["project"] == ["first"]
    assert choices(ledger.database, 2)["project"] == []
