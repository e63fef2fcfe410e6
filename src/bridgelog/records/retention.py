"""Removes what has expired, in batches small enough not to hold up a call."""

import sqlite3
from collections.abc import Iterator

from bridgelog.config.model import Config
from bridgelog.records.audit.chain import HashChain
from bridgelog.records.history import RESULT_SECONDS
from bridgelog.store.database import transaction

DAY = 86400
_BATCH = 500


def expire_audit(
    database: sqlite3.Connection, chain: HashChain, config: Config, now: float
) -> Iterator[None]:
    """Removes expired calls, tallies and activity lines. It yields between batches."""
    for name, days in (("ok", config.retention.ok_days), ("other", config.retention.error_days)):
        while True:
            with transaction(database):
                if not chain.expire(name, now - days * DAY, now, _BATCH):
                    break
            yield
    database.execute("DELETE FROM tallies WHERE minute < ?", ((now - 2 * DAY) // 60,))
    oldest = "SELECT seq FROM activity ORDER BY seq LIMIT ?"
    before = now - config.retention.ok_days * DAY
    while database.execute(
        f"DELETE FROM activity WHERE seq IN ({oldest}) AND at < ?", (_BATCH, before)
    ).rowcount:
        yield


def expire_history(database: sqlite3.Connection, config: Config, now: float) -> Iterator[None]:
    for table, seconds in (("commands", config.retention.history_days * DAY), ("results", RESULT_SECONDS)):
        expired = f"SELECT rowid FROM {table} WHERE at < ? LIMIT ?"
        while database.execute(
            f"DELETE FROM {table} WHERE rowid IN ({expired})", (now - seconds, _BATCH)
        ).rowcount:
            yield
    # `secure_delete` has zeroed the text in the file, but the write-ahead log still has copies.
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def history_start(config: Config, now: float) -> float:
    """The time before which history is hidden, even if no sweep has removed it yet."""
    return now - config.retention.history_days * DAY


def shortest_life(config: Config) -> float:
    retention = config.retention
    days = retention.ok_days, retention.error_days, retention.history_days, retention.undo_days
    return min(RESULT_SECONDS, min(days) * DAY)


def next_expiry(
    audit: sqlite3.Connection, history: sqlite3.Connection | None, config: Config, now: float
) -> float | None:
    """When the next row expires, or None if there are no rows."""
    retention = config.retention
    oldest = [
        (audit, "SELECT at FROM calls WHERE result = 'ok' ORDER BY seq LIMIT 1", retention.ok_days * DAY),
        (audit, "SELECT at FROM calls WHERE result != 'ok' ORDER BY seq LIMIT 1", retention.error_days * DAY),
        (audit, "SELECT at FROM activity ORDER BY seq LIMIT 1", retention.ok_days * DAY),
        (history, "SELECT at FROM commands ORDER BY at LIMIT 1", retention.history_days * DAY),
        (history, "SELECT at FROM results ORDER BY at LIMIT 1", RESULT_SECONDS),
    ]
    return min(
        (
            min(at, now) + seconds
            for database, query, seconds in oldest
            if database
            for (at,) in database.execute(query)
        ),
        default=None,
    )
