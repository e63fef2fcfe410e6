"""Detects calls that the guard holds only because it cannot classify them, and that the human always approves."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from sqlite3 import Row

from bridgelog.telemetry.insights.finding import SESSION, Finding, Impact, SessionRef
from bridgelog.telemetry.insights.survey import Survey

_FEWEST_APPROVALS = 5
_ASK_RULE = "ask: "


def detect(survey: Survey) -> Iterator[Finding]:
    held: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    # A denial does not name its rule, so any on the connection shows that the human does not always approve.
    refused = set()
    for row in survey.select(
        f"{SESSION}, connection, approved_rule, duration_ms, waited_ms",
        "(approved_rule NOT NULL OR outcome = 'denied') AND connection NOT NULL",
    ):
        if (rule := row["approved_rule"]) is None:
            refused.add(row["connection"])
        # The guard's other rules name a write that it is sure of, and asking about those is its job.
        elif "unknown" in rule or rule.startswith(_ASK_RULE):
            held[row["connection"], rule].append(row)
    for (connection, rule), rows in held.items():
        if len(rows) < _FEWEST_APPROVALS or connection in refused:
            continue
        yield Finding(
            "always_approved",
            connection,
            f"The guard keeps holding calls on {connection} that are always approved",
            f"{len(rows):,} calls were held by the rule `{rule}`. All were approved, and none there was denied.",
            f"Narrow or remove the ask rule `{rule.removeprefix(_ASK_RULE)}` in config.toml."
            if rule.startswith(_ASK_RULE)
            else f"`bridgelog history {connection}` shows them. List those that only read under `read` in "
            f"[connections.{connection}.rules] in config.toml, and try the rule with `bridgelog explain`.",
            Impact(sum((row["duration_ms"] or 0) + (row["waited_ms"] or 0) for row in rows) / 1000),
            Counter(SessionRef(*row[:4]) for row in rows),
            {"approved": len(rows)},
        )
