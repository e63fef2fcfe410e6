"""Detects a family of tools that has far more than its share of the failures."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from sqlite3 import Row

from bridgelog.telemetry.insights.failure_causes import UNWANTED_FAILURE, advice_for, main_cause_note
from bridgelog.telemetry.insights.finding import SESSION, Finding, SessionRef
from bridgelog.telemetry.insights.survey import FAMILY, Survey, total

_FEWEST_FAILURES = 8
_LEAST_RATE = 0.25
_LEAST_SHARE = 0.3
_TIMES_THE_REST = 3


def detect(survey: Survey) -> Iterator[Finding]:
    failures: defaultdict[str, list[Row]] = defaultdict(list)
    for row in survey.select(
        f"{SESSION}, {FAMILY} AS family, error_class, duration_ms",
        f"{UNWANTED_FAILURE} AND kind = 'tool' AND tool_type IS NOT 'agent'",
    ):
        failures[row["family"]].append(row)
    tools = [row for row in survey.tools if row["tool_type"] != "agent"]
    all_failed, all_calls = sum(map(len, failures.values())), total(tools, "judged")
    for family, rows in failures.items():
        failed = len(rows)
        if failed < max(_FEWEST_FAILURES, _LEAST_SHARE * all_failed):
            continue
        calls = max(total([row for row in tools if row["family"] == family], "judged"), failed)
        rest = (all_failed - failed) / max(all_calls - calls, 1)
        if failed / calls < max(_LEAST_RATE, _TIMES_THE_REST * rest):
            continue
        errors = Counter(row["error_class"] for row in rows)
        yield Finding(
            "failing_family",
            family,
            f"Failures are concentrated in {family}",
            f"{failed:,} of its {calls:,} calls failed{main_cause_note(errors)}: {failed / calls:.0%}, "
            f"against {rest:.0%} "
            f"for other tools. That is {failed / all_failed:.0%} of all failures.",
            advice_for(errors),
            survey.impact_with_requests(sum(row["duration_ms"] or 0 for row in rows) / 1000, failed),
            Counter(SessionRef(*row[:4]) for row in rows),
            {"calls": calls, "failed": failed, "all_failed": all_failed},
        )
