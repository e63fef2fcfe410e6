"""Keeps a clock that has jumped ahead from expiring records before their time."""

from contextlib import suppress

from bridgelog.host.files import write_atomically
from bridgelog.host.home import Home

_DAY = 86400
_LONGEST_STEP = 7 * _DAY


def may_expire(home: Home, now: float) -> bool:
    """False for a day after a leap in the date, which is time enough for a wrong clock to be set right.

    A home that lay unused looks the same, and only has its expiry a day late.
    """
    try:
        # The last time that was believed, and when a leap from it was first seen.
        believed, leapt = map(float, home.clock.read_text().split())
    except (OSError, ValueError):
        believed = leapt = 0
    if believed and now > believed + _LONGEST_STEP:
        since_leap = now - leapt
        if not 0 <= since_leap <= _LONGEST_STEP:
            _note(home, believed, now)
        if not _DAY <= since_leap <= _LONGEST_STEP:
            return False
    if abs(now - believed) > _DAY or leapt:
        _note(home, now, 0)
    return True


def _note(home: Home, believed: float, leapt: float) -> None:
    # A full disk must not stop the expiry that could free it.
    with suppress(OSError):
        write_atomically(home.clock, f"{believed} {leapt}\n".encode())
