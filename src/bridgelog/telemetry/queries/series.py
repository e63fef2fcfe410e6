"""The figures of `stats` over time, for charts."""

import sqlite3
import time
from datetime import tzinfo

from typing_extensions import TypedDict

from bridgelog.telemetry.ledger.periods import HOUR, days_around
from bridgelog.telemetry.queries.grouping import Figures, Grouping
from bridgelog.telemetry.queries.scope import Scope

_DAY = 86400
_STEPS = (60, 300, 900, HOUR, 3 * HOUR, _DAY, 8 * _DAY, 64 * _DAY, 512 * _DAY)
# Steps under an hour are read event by event, so a busy range has them only if it is this short.
_FINE_UP_TO = 3 * HOUR


class Point(Figures):
    at: int
    """The start of the step, in seconds since 1970."""


class Series(TypedDict):
    step_seconds: int
    points: list[Point]
    exact_percentiles: bool


def series(database: sqlite3.Connection, scope: Scope, most_points: int = 100) -> Series:
    """A point for every step, also the empty ones, oldest first. Its `at` is the start of the step.

    The step is the shortest that `most_points` allows. Steps are counted from local midnight.
    """
    grouping, zone = Grouping(database, scope, ()), scope.time_zone()
    until = time.time() if scope.until is None else grouping.until
    since = grouping.since if scope.since is not None else grouping.first_event(grouping.since) or until
    step = next((step for step in _STEPS if until - since <= step * most_points), _STEPS[-1])
    if not grouping.is_exact and until - since > _FINE_UP_TO:
        step = max(step, HOUR)
    points: list[Point] = []
    while since < until:
        start, since = _step_around(since, step, zone)
        points.append({"at": start, **grouping.between(start, since)[()].figures()})
    return {"step_seconds": step, "points": points, "exact_percentiles": grouping.is_exact}


def _step_around(at: float, step: int, zone: tzinfo | None) -> tuple[int, int]:
    first, last = days_around(at, zone, max(step // _DAY, 1))
    if step >= _DAY:
        return first, last
    start = int(at) - (int(at) - first) % step
    return start, min(start + step, last)
