"""`export flush`: sends all that waits, now."""

import math
import time

import msgspec

from bridgelog.export.posting import Fate
from bridgelog.export.registry import Export, Registry
from bridgelog.export.sender import Sender
from bridgelog.home.layout import Home

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 4


class Flushed(msgspec.Struct):
    name: str
    sent: int = 0
    refused: int = 0
    refusal: str | None = None
    # Why some of it is still here.
    problem: str | None = None
    # Refused before this flush, and still not delivered.
    refused_earlier: int = 0


def flush(home: Home, export: Export, patience: float) -> Flushed:
    """Gives up when nothing has left for `patience` seconds. With none, it still tries each stream once."""
    sender, flushed = Sender(home), Flushed(export.name)
    left, blocked = list(export.streams), []
    deadline, pause = time.time() + patience, _FIRST_PAUSE_SECONDS
    while left:
        moving = False
        for stream in list(left):
            attempt = sender.send(export, stream, hurry=True)
            flushed.sent += attempt.sent
            if attempt.reply and attempt.refused:
                flushed.refused, flushed.refusal = flushed.refused + attempt.refused, attempt.reply.message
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
            quiet = [status.quiet_until for status in Registry(home).statuses(export).values()]
            if (resume_at := max([time.time() + pause, *quiet])) > deadline:
                break
            time.sleep(max(resume_at - time.time(), 0))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
    statuses = Registry(home).statuses(export).values()
    flushed.refused_earlier = max(sum(status.refused for status in statuses) - flushed.refused, 0)
    if left or blocked:
        problems = (status.problem for status in statuses)
        flushed.problem = " ".join(dict.fromkeys(filter(None, problems))) or "The receiver asked for a pause."
    return flushed
