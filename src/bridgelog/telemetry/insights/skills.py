"""Detects a skill that activates often, and after which the work goes no better."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import takewhile
from sqlite3 import Row

from bridgelog.telemetry.insights.failure_causes import UNWANTED_FAILURE
from bridgelog.telemetry.insights.finding import SESSION, Finding, SessionRef
from bridgelog.telemetry.insights.survey import Survey, total
from bridgelog.telemetry.ledger.keys import OF_SESSION

_FEWEST_ACTIVATIONS = 8
_LEAST_RATE = 0.2
_FEWEST_FAILURES = 8
_LEAST_FRUITLESS = 0.8
# The newest of each skill, and the calls after each that are attributed to it.
_MOST_ACTIVATIONS, _MOST_CALLS = 100, 20
_FOLLOWING = f"""
    SELECT seq, kind, outcome, duration_ms, ({UNWANTED_FAILURE}) AS failed FROM events
    WHERE {OF_SESSION} AND at > ? AND subagent IS ?
    AND (kind = 'prompt' AND at > ? OR kind = 'tool' AND tool_type IS NOT 'skill') ORDER BY at LIMIT {_MOST_CALLS}
"""


def detect(survey: Survey) -> Iterator[Finding]:
    by_skill: defaultdict[str, list[Row]] = defaultdict(list)
    for row in survey.select(
        f"{SESSION}, skill, at, subagent", "kind = 'skill' AND skill NOT NULL", "ORDER BY at"
    ):
        by_skill[row["skill"]].append(row)
    if not (often := {name: rows for name, rows in by_skill.items() if len(rows) >= _FEWEST_ACTIVATIONS}):
        return
    [[all_failed]] = survey.select("count(*)", f"{UNWANTED_FAILURE} AND kind = 'tool'")
    usual = all_failed / max(total(survey.tools, "judged"), 1)
    for skill, activations in often.items():
        follow_ups = [_following(survey, row) for row in activations[-_MOST_ACTIVATIONS:]]
        calls = {call["seq"]: call for follow_up in follow_ups for call in follow_up}.values()
        failed = [call for call in calls if call["failed"]]
        fruitless = sum(
            all(call["outcome"] in ("failed", "denied") for call in follow_up) for follow_up in follow_ups
        )
        if len(failed) >= _FEWEST_FAILURES and len(failed) / len(calls) >= max(_LEAST_RATE, usual):
            sign = f"{len(failed) / len(calls):.0%} of the calls that followed failed, against {usual:.0%} overall"
        elif fruitless >= _LEAST_FRUITLESS * len(follow_ups):
            sign = f"{fruitless / len(follow_ups):.0%} of the time no successful call followed in that turn"
        else:
            continue
        yield Finding(
            "unhelpful_skill",
            skill,
            f"The {skill} skill activates often, with no sign that it helps",
            f"It activated {len(activations):,} times, and {sign}.",
            f"Check the steps of {skill} against what works today, and narrow its description so that it activates "
            f"only when needed. Then set a mark, and judge it with `bridgelog compare MARK --skill {skill}`.",
            survey.impact_with_requests(
                sum(call["duration_ms"] or 0 for call in failed) / 1000, len(activations) + len(failed)
            ),
            Counter(SessionRef(*row[:4]) for row in activations),
            {"activations": len(activations), "calls": len(calls), "failed": len(failed)},
        )


def _following(survey: Survey, activation: Row) -> list[Row]:
    at = activation["at"]
    # The prompt that names a skill may be recorded a moment after it.
    rows = survey.database.execute(_FOLLOWING, (*activation[:3], at, activation["subagent"], at + 1))
    return list(takewhile(lambda row: row["kind"] == "tool", rows))
