"""Lets a command write to the audit log while no daemon runs."""

import fcntl
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from bridgelog.core.errors import BridgelogError
from bridgelog.host.home import Home
from bridgelog.records.audit.chain import KEY_PURPOSE, HashChain
from bridgelog.records.audit.log import AuditLog
from bridgelog.records.audit.spill import Spill
from bridgelog.records.databases import AUDIT_MIGRATIONS
from bridgelog.store.database import explained, open_database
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


def write_spilled(home: Home) -> None:
    """Writes the rows that the last daemon had no room for. Call it `without_daemon`."""
    with _open_log(home) as (log, _):
        log.flush()


def note_damage(home: Home, kept: Path) -> None:
    """Records a gap in a log that was just rebuilt, unless the chain proves that no row is gone."""
    with _open_log(home) as (log, chain):
        if (finding := chain.verify()).problem or not finding.rows:
            log.add_gap(
                f"Rows were lost, because audit.db was damaged. What was left of it is in {kept.name}"
            )
        log.flush()


@contextmanager
def _open_log(home: Home) -> Iterator[tuple[AuditLog, HashChain]]:
    try:
        with closing(open_database(home.audit, AUDIT_MIGRATIONS)) as database:
            log = AuditLog(database, Spill(home.audit), time.time)
            log.chain = HashChain(database, Vault(home).derive_key(KEY_PURPOSE))
            yield log, log.chain
    except sqlite3.Error as error:
        raise explained(error, "write", home.audit) from error
    if log.problem:
        raise BridgelogError(f"Cannot write {home.audit}: {log.problem}.")
