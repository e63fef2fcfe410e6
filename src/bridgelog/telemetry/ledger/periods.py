"""The stretches of time that rollups cover: hours, days, and runs of 8 and 64 days, in the ledger's zone."""

import os
import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from bridgelog.telemetry.ledger.keys import setting

HOUR = 3600
# Every zone's midnight falls on one.
QUARTER = 900
# The days in a period of each level above the hour.
_DAYS = {1: 1, 2: 8, 3: 64}
LEVELS = range(len(_DAYS) + 1)


def zone_named(name: str) -> tzinfo | None:
    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        return None


def local_zone_name() -> str:
    name = os.environ.get("TZ") or os.path.realpath("/etc/localtime")
    return name.removeprefix(":").rpartition("zoneinfo/")[2]


def ledger_zone(database: sqlite3.Connection) -> tzinfo:
    """Returns the zone in which the ledger was created. Queries in another zone are right too, but read more rows."""
    return zone_named(setting(database, "zone") or "UTC") or UTC


def days_around(at: float, zone: tzinfo | None, days: int = 1) -> tuple[int, int]:
    """Returns the start and the end of the run of days that holds `at`. No zone means this machine's."""
    ordinal = datetime.fromtimestamp(at, zone).toordinal()
    start = datetime.fromordinal(ordinal - (ordinal - 1) % days).replace(tzinfo=zone)
    return int(start.timestamp()), int((start + timedelta(days)).timestamp())


def period(level: int, at: float, zone: tzinfo | None) -> tuple[int, int]:
    if level:
        return days_around(at, zone, _DAYS[level])
    midnight, next_midnight = days_around(at, zone)
    start = int(at - (at - midnight) % HOUR)
    return start, min(start + HOUR, next_midnight)


@lru_cache(4096)
def starts_of(quarter: int, zone: tzinfo) -> tuple[int, ...]:
    """Returns when each level's period around a quarter of an hour began."""
    at = quarter * QUARTER
    midnight = days_around(at, zone)[0]
    return at - (at - midnight) % HOUR, *_starts_of_day(midnight, zone)


@lru_cache(1024)
def _starts_of_day(midnight: int, zone: tzinfo) -> tuple[int, ...]:
    return tuple(period(level, midnight, zone)[0] for level in _DAYS)


def cover(
    since: float, until: float, zone: tzinfo, level: int = LEVELS[-1]
) -> Iterator[tuple[int, float, float]]:
    """Splits a range into runs of the longest whole periods. What is left at the ends has level -1."""
    if since >= until:
        return
    if level < 0:
        yield level, since, until
        return
    start, end = period(level, since, zone)
    first, last = start if start == since else end, period(level, until, zone)[0]
    if first >= last:
        yield from cover(since, until, zone, level - 1)
        return
    yield from cover(since, first, zone, level - 1)
    yield level, first, last
    yield from cover(last, until, zone, level - 1)
