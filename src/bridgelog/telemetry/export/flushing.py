"""`export flush`: sends all that waits, now."""

import math
import time
from collections.abc import Iterable

import msgspec

from bridgelog.host.home import Home
from bridgelog.telemetry.export.otlp_client import Fate
from bridgelog.telemetry.export.registry import Export, Registry
from bridgelog.telemetry.export.sender import Sender

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 4


class Flushed(msgspec.Struct):
    name: str
    sent: int = 0
    # Now or earlier, and still not delivered.
    refused: int = 0
    refusal: str | None = None
    # Why some of it is still here.
    problem: str | None = None


def flush(home: Home, export: Export, patience: float) -> Flushed:
    """Gives up when nothing has left for `patience` seconds. With none, it still tries each stream once."""
    registry, sender, flushed = Registry(home), Sender(home), Flushed(export.name)
    with registry.holding(export.name):
        registry.retry(export)
    left, blocked = list(export.streams), []
    deadline, pause = time.time() + patience, _FIRST_PAUSE_SECONDS
    while left:
        moving = False
        for stream in list(left):
            attempt = sender.send(export, stream, hurry=True)
            flushed.sent += attempt.sent
            if attempt.reply and attempt.reply.fate is Fate.BLOCKED:
                blocked.append(stream)
            if stream in blocked or attempt.due_at == math.inf:
                left.remove(stream)
            if attempt.sent or attempt.refused or (attempt.due_at == 0 and not attempt.reply):
                moving, deadline, pause = True, time.time() + patience, _FIRST_PAUSE_SECONDS
            elif patience and attempt.reply and stream in left and time.time() > deadline:
                # A hung receiver would take as long again for each of the other streams.
                moving = False
                break
            elif attempt.due_at == 0:
                moving = True
        if left and not moving:
            quiet = [status.quiet_until for status in registry.statuses(export).values()]
            if (resume_at := max([time.time() + pause, *quiet])) > deadline:
                break
            time.sleep(max(resume_at - time.time(), 0))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
    statuses = registry.statuses(export).values()
    flushed.refused = sum(status.refused for status in statuses)
    flushed.refusal = _joined(status.refusal for status in statuses if status.refused)
    if left or blocked:
        flushed.problem = _joined(status.problem for status in statuses) or "The receiver asked for a pause."
    return flushed


def _joined(messages: Iterable[str | None]) -> str | None:
    return " ".join(dict.fromkeys(filter(None, messages))) or None
