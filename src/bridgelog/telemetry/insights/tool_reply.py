"""Shapes findings and comparisons for the `telemetry_insights` tool."""

import sqlite3
from collections.abc import Sequence
from typing import Any

from bridgelog.core.calls import timestamp
from bridgelog.core.manifest import Manifest
from bridgelog.telemetry.insights import findings
from bridgelog.telemetry.insights.compare import compare
from bridgelog.telemetry.insights.finding import FindingJson
from bridgelog.telemetry.insights.marks import marks
from bridgelog.telemetry.queries.caller import Caller, resolve_scope
from bridgelog.telemetry.queries.scope import Scope

_MOST_FINDINGS = 500
_MARKS_LISTED = 5
_MEASURE_COLUMNS = ("label", "unit", "before", "after", "change", "interval", "verdict")


def advice(
    database: sqlite3.Connection, caller: Caller, asked: Scope, session: str | None, clis: Sequence[Manifest]
) -> dict[str, Any]:
    scope, about = resolve_scope(database, caller, asked, session)
    found = findings(database, scope, _MOST_FINDINGS, clis=clis)
    cuts = found["notes"] + ([f"Only {_MOST_FINDINGS} findings are kept."] if found["truncated"] else [])
    latest = marks(database, Scope(person=caller.person), _MARKS_LISTED)
    if found["since"] is not None and found["since"] != scope.since:
        about["from"] = timestamp(found["since"])
    return about | {
        "sample": found["examined"],
        **({"cut": " ".join(cuts)} if cuts else {}),
        "findings": [_finding(each) for each in found["findings"]],
        "latest_marks": [
            {"mark": str(each.id), "at": timestamp(each.at), "text": each.text} for each in latest
        ],
    }


def comparison(database: sqlite3.Connection, caller: Caller, asked: Scope, mark: str) -> dict[str, Any]:
    scope, about = resolve_scope(database, caller, asked, None)
    found = compare(database, mark, scope)
    sizes = {
        group: {name: size for name, size in found[group].items() if name not in ("since", "until")}
        for group in ("before", "after")
    }
    return about | {
        "from": timestamp(found["before"]["since"]),
        "to": timestamp(found["after"]["until"]),
        "mark": str(found["mark"]["id"]),
        "at": timestamp(found["mark"]["at"]),
        "text": found["mark"]["text"],
        **{name: found[name] for name in ("verdict", "summary", "moved")},
        "sample": sizes | {"sessions_spanning_the_mark": found["sessions_spanning_the_mark"]},
        "other_marks_in_range": [each["text"][:100] for each in found["other_marks"]],
        "columns": _MEASURE_COLUMNS,
        "rows": found["measures"],
    }


def _finding(finding: FindingJson) -> dict[str, Any]:
    """Drops a finding's figures, which its evidence already states in words."""
    kept = {name: value for name, value in finding.items() if name != "figures"}
    return kept | {"sessions": [each["session"] for each in finding["sessions"]]}
