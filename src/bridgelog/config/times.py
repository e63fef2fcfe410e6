"""Parses durations and points in time, as people and models type them."""

import re
import time
from contextlib import suppress
from datetime import datetime

from bridgelog.core.errors import UsageError

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def parse_seconds(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]+)", text.strip().lower())
    if not match or match[2] not in _SECONDS:
        raise UsageError(f"{text!r} is not a length of time. Write it like 90s, 15m, 8h or 7d.")
    return float(match[1]) * _SECONDS[match[2]]


def parse_since(text: str | None) -> float | None:
    return _parse_time(text, "00:00")


def parse_until(text: str | None) -> float | None:
    """Parses the end of a time range. A date includes that whole day."""
    return _parse_time(text, "23:59:59.999999")


def _parse_time(text: str | None, time_of_day: str) -> float | None:
    if text is None or (text := text.strip()).lower() == "all":
        return None
    with suppress(UsageError):
        return time.time() - parse_seconds(text)
    try:
        return datetime.fromisoformat(text if len(text) > 10 else f"{text}T{time_of_day}").timestamp()
    except (ValueError, OverflowError):
        raise UsageError(
            f"{text!r} is not a time. Write it like 24h, 7d, 2026-03-30, 2026-03-30T14:00 or all."
        ) from None
