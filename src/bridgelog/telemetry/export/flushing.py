"""`export flush`: sends all that waits, now."""

import math
import time
from collections.abc import Iterable

import msgspec

from bridgelog.host.home import Home
from bridgelog.telemetry.export.otlp_client import Disposition
from bridgelog.telemetry.export.registry import Export, Registry
from bridgelog.telemetry.export.sender import Sender

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 4


class FlushResult(msgspec.Struct):
    name: str
    sent: int = 0
    # Records that were refused, now or earlier, and are still not delivered.
    refused: int = 0
    refusal: str | None = None
    # Why some records were not sent.
    problem: str | None = None


def flush(home: Home, export: Export, timeout: float) -> FlushResult:
    """Sends all pending records, giving up after `timeout` seconds without progress.

    With 0, it still tries each stream once.
    """
    registry, sender, flushed = Registry(home), Sender(home), FlushResult(export.name)
    with registry.lock(export.name):
        registry.retry(export)
    remaining, blocked = list(export.streams), []
    deadline, pause = time.time() + timeout, _FIRST_PAUSE_SECONDS
    while remaining:
        progressing = False
        for stream in list(remaining):
            attempt = sender.send(export, stream, immediate=True)
            flushed.sent += attempt.sent
            if attempt.reply and attempt.reply.disposition is Disposition.BLOCKED:
                blocked.append(stream)
            if stream in blocked or attempt.due_at == math.inf:
                remaining.remove(stream)
            if attempt.sent or attempt.refused or (attempt.due_at == 0 and not attempt.reply):
                progressing, deadline, pause = True, time.time() + timeout, _FIRST_PAUSE_SECONDS
            elif timeout and attempt.reply and stream in remaining and time.time() > deadline:
                # A hung receiver would take as long again for each of the other streams.
                progressing = False
                break
            elif attempt.due_at == 0:
                progressing = True
        if remaining and not progressing:
            quiet = [status.quiet_until for status in registry.statuses(export).values()]
            if (resume_at := max([time.time() + pause, *quiet])) > deadline:
                break
            time.sleep(max(resume_at - time.time(), 0))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
    statuses = registry.statuses(export).values()
    flushed.refused = sum(status.refused for status in statuses)
    flushed.refusal = _joined(status.refusal for status in statuses if status.refused)
    if remaining or blocked:
        flushed.problem = _joined(status.problem for status in statuses) or "The receiver asked for a pause."
    return flushed


def _joined(messages: Iterable[str | None]) -> str | None:
    return " ".join(dict.fromkeys(filter(None, messages))) or None
