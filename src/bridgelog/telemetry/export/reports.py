"""What the human is shown of the exports: how they stand, and what they would send."""

import time
from typing import Any

import msgspec

from bridgelog.core.calls import timestamp
from bridgelog.host.home import Home
from bridgelog.telemetry.export import credentials
from bridgelog.telemetry.export.feeds.catalog import FEEDS
from bridgelog.telemetry.export.feeds.feed import Order, Record
from bridgelog.telemetry.export.registry import Export, Registry, Status
from bridgelog.vault.vault import Vault


def report(home: Home, export: Export) -> dict[str, Any]:
    registry, now = Registry(home), time.time()
    statuses = registry.statuses(export)
    streams: list[dict[str, Any]] = []
    for stream in export.streams:
        status = statuses.get(stream, Status())
        backlog = FEEDS[stream].backlog(Order(home, export, registry.place(export, stream)))
        with registry.outbox(export, stream) as outbox:
            (held, held_since), resendable = outbox.backlog(), outbox.count_refused()
        since = min(filter(None, (backlog.since, held_since)), default=None)
        streams.append(
            {
                "stream": stream,
                "pending": backlog.records + held,
                "lag_seconds": round(max(now - since, 0), 1) if since else 0,
                "waiting_since": since and timestamp(since),
                "sent": status.sent,
                "sent_at": status.sent_at and timestamp(status.sent_at),
                "refused": status.refused,
                "resendable": resendable,
                "refused_at": status.refused_at and timestamp(status.refused_at),
                "refusal": status.refusal,
                "problem": status.problem,
                "retry_at": timestamp(status.retry_at or now) if status.problem else None,
            }
        )
    return {
        **msgspec.to_builtins(export),
        "headers": credentials.header_names(Vault(home), export.name),
        **{
            total: sum(each[total] for each in streams)
            for total in ("pending", "sent", "refused", "resendable")
        },
        "lag_seconds": max(each["lag_seconds"] for each in streams),
        "streams": streams,
    }


def reports(home: Home) -> list[dict[str, Any]]:
    return [report(home, export) for export in Registry(home).all()]


def advice_on_refused(export: dict[str, Any]) -> str:
    """Takes a report."""
    name = export["name"]
    flag = " --all" if export["resendable"] < export["refused"] else ""
    return (
        f"`bridgelog export resend {name}{flag}` sends {'everything' if flag else 'what was refused'} again, "
        f"and `bridgelog export discard {name}` gives it up."
    )


def preview(home: Home, export: Export, stream: str, limit: int) -> dict[str, Any]:
    """The records that `flush` would encode next. The stream's place stays as it is."""
    feed, place = FEEDS[stream], Registry(home).place(export, stream)
    with Registry(home).outbox(export, stream) as outbox:
        held = outbox.oldest("suspect", limit + 1) + outbox.oldest("waiting", limit + 1)
        held += outbox.oldest("resending", limit + 1)
    records: list[Record] = [item.record for item in held]
    while True:
        batch = feed.next(Order(home, export, place, limit, hurry=True))
        # Each batch of metrics restates the one before.
        records = [*batch.records] or records if feed.signal == "metrics" else [*records, *batch.records]
        place, has_more = batch.place, batch.due_at == 0
        if not has_more or len(records) > limit:
            break
    return {
        "name": export.name,
        "stream": stream,
        "url": f"{export.url}/v1/{feed.signal}" if export.url else None,
        "records": msgspec.to_builtins(records[:limit]),
        "truncated": len(records) > limit,
    }
