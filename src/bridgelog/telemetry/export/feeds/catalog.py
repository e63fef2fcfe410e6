"""The feed of each stream."""

from bridgelog.telemetry.export.feeds.audit import AuditFeed
from bridgelog.telemetry.export.feeds.events import EventsFeed
from bridgelog.telemetry.export.feeds.feed import Feed
from bridgelog.telemetry.export.feeds.native import NativeFeed

FEEDS: dict[str, Feed] = {
    "events": EventsFeed(),
    "logs": NativeFeed("logs"),
    "traces": NativeFeed("traces"),
    "metrics": NativeFeed("metrics"),
    "audit": AuditFeed(),
}
