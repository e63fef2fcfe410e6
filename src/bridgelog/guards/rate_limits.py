"""Limits an agent's call rate and concurrent calls, so that one stuck in a loop cannot flood a target."""

import math
import time
from collections import deque

from bridgelog.core.calls import CallFailure, Cause

_MINUTE = 60


class CallRate:
    """The times of each caller's calls in the last minute."""

    def __init__(self) -> None:
        self._recent: dict[str, deque[float]] = {}

    def admit(self, caller: str, limit: int) -> None:
        now = time.monotonic()
        recent = self._recent.setdefault(caller, deque())
        while recent and recent[0] <= now - _MINUTE:
            recent.popleft()
        if len(recent) >= limit:
            seconds = math.ceil(recent[-limit] + _MINUTE - now)
            raise CallFailure(
                Cause.CALL_LIMIT,
                f"You have made {limit} calls in a minute, which is the limit. Retry in {seconds} s.",
            )
        recent.append(now)

    def forget(self, caller: str) -> None:
        self._recent.pop(caller, None)


def admit_in_flight(in_flight: int, limit: int) -> None:
    if in_flight >= limit:
        raise CallFailure(
            Cause.CALL_LIMIT,
            f"You have {in_flight} calls running or held, which is the limit. Retry when one has ended: "
            "operation_get waits for one, and operation_cancel stops one.",
        )
