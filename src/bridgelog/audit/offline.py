"""Lets a command write to the audit log while no daemon runs."""

import fcntl
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from bridgelog.audit.chain import KEY_PURPOSE, Chain
from bridgelog.audit.log import AuditLog
from bridgelog.audit.schema import AUDIT_MIGRATIONS
from bridgelog.audit.spill import Spill
from bridgelog.errors import BridgelogError
from bridgelog.home.layout import Home
from bridgelog.store.database import open_database
from bridgelog.vault.vault import Vault


@contextmanager
def without_daemon(home: Home) -> Iterator[None]:
    """Holds the daemon's lock, so that one which starts meanwhile waits."""
    with home.daemon_lock.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BridgelogError("The daemon is running. Run `bridgelog stop`, and try again.") from None
        yield


def write_spilled(home: Home, gap: str | None = None) -> None:
    """Writes the rows that the last daemon had no room for, and a gap with that reason. Call it `without_daemon`."""
    try:
        with closing(open_database(home.audit, AUDIT_MIGRATIONS)) as database:
            log = AuditLog(database, Spill(home.audit), time.time)
            log.chain = Chain(database, Vault(home).derive_key(KEY_PURPOSE))
            if gap:
                log.add_gap(gap)
            log.flush()
    except sqlite3.Error as error:
        raise BridgelogError(f"Cannot write {home.audit}: {error}.") from error
    if log.problem:
        raise BridgelogError(f"Cannot write {home.audit}: {log.problem}.")
