"""Sends batches to receivers. The daemon's worker and `export flush` both do, and a lock keeps them apart.

A batch that keeps failing moves to the outbox, where it is halved until a part gets through. A record that fails
alone is a suspect. It is refused only if it keeps failing while the receiver takes other records, so an outage of any
length refuses nothing. A receiver that fails at random can still get a good record refused, so such records are
rechecked until they arrive or are discarded.
"""

import dataclasses
import math
import random
import time
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from bridgelog.core.errors import BridgelogError
from bridgelog.host.home import Home
from bridgelog.telemetry.export import credentials
from bridgelog.telemetry.export.encoding import encode
from bridgelog.telemetry.export.feeds.catalog import FEEDS
from bridgelog.telemetry.export.feeds.feed import FeedRequest, Record, late_namespace
from bridgelog.telemetry.export.otlp_client import Disposition, ReceiverReply, post
from bridgelog.telemetry.export.outbox import Item, Outbox
from bridgelog.telemetry.export.registry import BATCH_RECORDS, DeliveryStatus, Export, ExportRegistry
from bridgelog.telemetry.ingest.otlp.records import LogRecord, MetricPoint
from bridgelog.vault.vault import Vault

_LONGEST_BACKOFF_SECONDS = 120
_LONGEST_WAIT_SECONDS = 2 * 3600
_BLOCKED_SECONDS = 600
# Failures in a row before a batch is halved, and before a suspect gives way to another record.
_TRIES = 3
# Records that are really at fault take about two requests each.
_MOST_RECHECKED = 100
# Enough to halve a batch down to one record twice. Beyond that the receiver is refusing everything.
_MOST_REFUSALS_HALVED = 25
_MOST_WAITING = 10_000
_MOST_REFUSED_KEPT = 100_000


@dataclass(frozen=True, slots=True)
class Attempt:
    """The result of one request on one stream."""

    # When to send again, if anything is left.
    due_at: float = math.inf
    reply: ReceiverReply | None = None
    sent: int = 0
    refused: int = 0


@dataclass(frozen=True, slots=True)
class _ExportRequest:
    items: list[Item]
    # The feed's place once the items are delivered or in the outbox, and when it has more.
    place: bytes | None
    due_at: float = 0
    # It goes ahead of a suspect, to show whether the receiver works.
    is_probe: bool = False

    @property
    def is_new(self) -> bool:
        return self.items[0].id is None


class Sender:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._registry = ExportRegistry(home)
        self._vault = Vault(home)

    def send(self, export: Export, stream: str, *, immediate: bool = False) -> Attempt:
        """Makes at most one request. `immediate` skips the merge delay and our own backoff."""
        with self._registry.lock(export.name):
            if self._registry.find(export.name) != export:
                return Attempt()
            statuses = self._registry.statuses(export)
            status, place = statuses[stream], self._registry.place(export, stream)
            due_at = max(
                0 if immediate else status.retry_at, *(each.quiet_until for each in statuses.values())
            )
            # No wait is that long, so the clock has been set back since.
            if 0 < due_at - time.time() < _LONGEST_WAIT_SECONDS:
                return Attempt(due_at)
            if status.recheck_at and (
                status.recheck_at <= time.time() or (immediate and status.rechecks < _TRIES)
            ):
                with self._registry.updating(export, stream, status, place) as outbox:
                    _queue_recheck(outbox, status)
            attempt = self._send_next(
                FeedRequest(self._home, export, place, BATCH_RECORDS, immediate), stream, status
            )
            if status.recheck_at and not (immediate or status.problem):
                return dataclasses.replace(attempt, due_at=min(attempt.due_at, status.recheck_at))
            return attempt

    def _send_next(self, feed_request: FeedRequest, stream: str, status: DeliveryStatus) -> Attempt:
        export, place = feed_request.export, feed_request.place
        try:
            request = self._choose(feed_request, stream, status)
            secrets = credentials.saved(self._vault, export.name) if request.items else {}
        except BridgelogError as error:
            attempt = _back_off(status, ReceiverReply(Disposition.BLOCKED, str(error)))
            self._registry.record(export, stream, status, place)
            return attempt
        if not request.items:
            if request.place != place or status.problem or status.limit < BATCH_RECORDS:
                status.problem, status.failures, status.limit = None, 0, BATCH_RECORDS
                self._registry.record(export, stream, status, request.place)
            return Attempt(request.due_at)
        reply, signal = None, FEEDS[stream].signal
        # A batch of metrics has every series, and goes whole unless that has failed.
        if status.limit == BATCH_RECORDS or len(request.items) <= status.limit:
            records = [_with_current_time(item.record) if item.id else item.record for item in request.items]
            reply = post(export.url, signal, encode(signal, records), secrets)
        if reply and _should_wait(status, request, reply):
            attempt = _back_off(status, reply)
            self._registry.record(export, stream, status, place)
            return attempt
        with self._registry.updating(export, stream, status, request.place) as outbox:
            if request.is_new and signal == "metrics":
                # These totals include all earlier ones.
                outbox.clear()
                status.refused = 0
            return _settle(outbox, status, request, reply)

    def _choose(self, feed_request: FeedRequest, stream: str, status: DeliveryStatus) -> _ExportRequest:
        """Chooses what to send: a suspect first, then the rest of the outbox, then the feed's next batch."""
        with self._registry.outbox(feed_request.export, stream) as outbox:
            suspects = outbox.oldest("suspect", BATCH_RECORDS if status.lone_failures >= _TRIES else 1)
            suspect = suspects[:1]
            if suspect and status.lone_failures < _TRIES:
                return _ExportRequest(suspect, feed_request.place)
            limit = 1 if suspect else status.limit
            if items := outbox.oldest("waiting", limit) or outbox.oldest("resending", limit):
                return _ExportRequest(items, feed_request.place, is_probe=bool(suspect))
            has_room = not suspect or outbox.backlog()[0] < _MOST_WAITING
        if has_room:
            batch = FEEDS[stream].next(feed_request)
            if batch.records or not suspect:
                items = [Item(record) for record in batch.records]
                has_more = suspect or status.limit < BATCH_RECORDS
                return _ExportRequest(
                    items, batch.place, 0 if items and has_more else batch.due_at, bool(suspect)
                )
        # Only suspects are left, and they take turns.
        others = suspects[1:] or suspects
        return _ExportRequest([others[status.failures % len(others)]], feed_request.place, is_probe=True)


def _queue_recheck(outbox: Outbox, status: DeliveryStatus) -> None:
    """Queues the records that were refused for their 5xx or 408, once the rest of the outbox has gone."""
    if not outbox.backlog()[0]:
        status.refused -= outbox.requeue_struck_out(_MOST_RECHECKED)
        status.recheck_at, status.rechecks = None, status.rechecks + 1


def _should_wait(status: DeliveryStatus, request: _ExportRequest, reply: ReceiverReply) -> bool:
    """Whether the request is simply to be repeated later."""
    if reply.disposition is Disposition.FAILED and request.items[0].is_struck_out:
        return False
    if reply.disposition in (Disposition.FAILED, Disposition.UNANSWERED):
        return status.limit == BATCH_RECORDS and status.failures + 1 < _TRIES
    return reply.disposition in (Disposition.RETRY_LATER, Disposition.BLOCKED)


def _settle(
    outbox: Outbox, status: DeliveryStatus, request: _ExportRequest, reply: ReceiverReply | None
) -> Attempt:
    """Acts on the reply. With none, the batch was over the limit and has not been sent."""
    items = request.items
    if reply is None:
        outbox.save(items)
        return Attempt(0)
    if reply.disposition is Disposition.ACCEPTED:
        status.limit, status.refusals = min(2 * status.limit, BATCH_RECORDS), 0
        return _finish(outbox, status, request, reply, min(reply.rejected, len(items)))
    if reply.disposition is Disposition.REFUSED:
        status.refusals += 1
        if status.refusals > _MOST_REFUSALS_HALVED:
            status.limit = BATCH_RECORDS
        # OTLP forbids repeating a refused request, so it is halved only when the human has asked for it again.
        if items[0].state != "resending" or status.refusals > _MOST_REFUSALS_HALVED:
            return _finish(outbox, status, request, reply, len(items))
    if len(items) > 1 or reply.disposition is Disposition.UNANSWERED:
        status.limit = max(min(len(items), BATCH_RECORDS) // 2, 1)
        outbox.save(items)
        # With no answer, each further request could take the whole deadline.
        return _back_off(status, reply) if reply.disposition is Disposition.UNANSWERED else Attempt(0, reply)
    if reply.disposition is Disposition.FAILED:
        return _fail_alone(outbox, status, request, reply)
    return _finish(outbox, status, request, reply, 1)


def _fail_alone(
    outbox: Outbox, status: DeliveryStatus, request: _ExportRequest, reply: ReceiverReply
) -> Attempt:
    [item] = request.items
    item.state, status.limit, status.problem = "suspect", 1, reply.message
    status.lone_failures += 1
    if status.lone_failures == _TRIES and status.is_accepting:
        item.strikes, status.is_accepting = item.strikes + 1, False
    if item.is_struck_out:
        return _finish(outbox, status, request, reply, 1)
    outbox.save([item])
    return _back_off(status, reply) if request.is_probe else Attempt(0, reply)


def _finish(
    outbox: Outbox, status: DeliveryStatus, request: _ExportRequest, reply: ReceiverReply, refused: int
) -> Attempt:
    """Counts a request whose records are all either delivered or refused."""
    sent = max(sum(item.counted for item in request.items) - refused, 0)
    status.problem, status.failures, status.lone_failures, status.retry_at = None, 0, 0, 0
    status.is_accepting = reply.disposition is Disposition.ACCEPTED
    if any(item.is_struck_out for item in request.items):
        status.rechecks = 0 if sent else status.rechecks
        status.recheck_at = time.time() + _backoff_seconds(status.rechecks, _BLOCKED_SECONDS)
    if sent:
        status.sent, status.sent_at = status.sent + sent, time.time()
    if refused:
        status.refused, status.refused_at = status.refused + refused, time.time()
        status.refusal = reply.message
        for number, item in enumerate(request.items):
            item.state, item.counted = "refused", number < refused
            item.strikes = item.strikes if reply.disposition is Disposition.FAILED else 0
        outbox.save(request.items)
        outbox.trim_refused(_MOST_REFUSED_KEPT)
    else:
        outbox.remove(request.items)
    return Attempt(request.due_at, reply, sent, refused)


def _backoff_seconds(failures: int, longest: float) -> float:
    return min(2.0 ** min(failures, 10), longest) * random.uniform(1, 1.5)


def _back_off(status: DeliveryStatus, reply: ReceiverReply) -> Attempt:
    backoff = _backoff_seconds(status.failures, _LONGEST_BACKOFF_SECONDS)
    wait = _BLOCKED_SECONDS if reply.disposition is Disposition.BLOCKED else reply.quiet_seconds or backoff
    status.problem, status.failures, status.is_accepting = reply.message, status.failures + 1, False
    status.retry_at, status.lone_failures = time.time() + wait, 0
    status.quiet_until = status.retry_at if reply.quiet_seconds else 0
    return Attempt(status.retry_at, reply)


def _with_current_time(record: Record) -> Record:
    """Updates a record from the outbox to what its feed would make now, since receivers refuse old ones."""
    if isinstance(record, MetricPoint):
        return replace(record, at_ns=time.time_ns())
    if isinstance(record, LogRecord) and (namespace := late_namespace(record.at_ns / 1e9)):
        return replace(record, resource={"service.namespace": namespace, **record.resource})
    return record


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
    registry, sender, flushed = ExportRegistry(home), Sender(home), FlushResult(export.name)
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
