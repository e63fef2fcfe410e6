"""Keeps a clock that has jumped ahead from expiring records before their time."""

from contextlib import suppress

from bridgelog.host.files import write_atomically
from bridgelog.host.home import Home

_DAY = 86400
_LONGEST_STEP = 7 * _DAY


def may_expire(home: Home, now: float) -> bool:
    """Whether old records may be deleted: not for a day after the date jumps ahead, so a wrong clock can be fixed.

    A home that lay unused looks the same, and only has its expiry a day late.
    """
    try:
        # The last trusted time, and when a jump from it was first seen.
        trusted, jumped_at = map(float, home.clock.read_text().split())
    except (OSError, ValueError):
        trusted = jumped_at = 0
    if trusted and now > trusted + _LONGEST_STEP:
        since_jump = now - jumped_at
        if not 0 <= since_jump <= _LONGEST_STEP:
            _save(home, trusted, now)
        if not _DAY <= since_jump <= _LONGEST_STEP:
            return False
    if abs(now - trusted) > _DAY or jumped_at:
        _save(home, now, 0)
    return True


def _save(home: Home, trusted: float, jumped_at: float) -> None:
    # A full disk must not stop the expiry that could free it.
    with suppress(OSError):
        write_atomically(home.clock, f"{trusted} {jumped_at}\n".encode())
