"""Refuses a home of which any part was written by a newer Bridgelog, before anything in it is changed."""

from collections.abc import Sequence
from pathlib import Path

from bridgelog.config.version import refuse_newer_config
from bridgelog.host.home import Home
from bridgelog.records.databases import AUDIT_MIGRATIONS, CHANGES_MIGRATIONS, HISTORY_MIGRATIONS
from bridgelog.store.database import refuse_if_newer
from bridgelog.store.schema import MIGRATIONS
from bridgelog.telemetry.export.registry import MIGRATIONS as EXPORT_MIGRATIONS
from bridgelog.telemetry.ledger.schema import MIGRATIONS as LEDGER_MIGRATIONS
from bridgelog.vault.version import refuse_newer_vault


def databases_of(home: Home) -> dict[Path, Sequence[str]]:
    """Each SQLite file, with its migrations."""
    return {
        home.database: MIGRATIONS,
        home.audit: AUDIT_MIGRATIONS,
        home.history: HISTORY_MIGRATIONS,
        home.changes: CHANGES_MIGRATIONS,
        home.ledger: LEDGER_MIGRATIONS,
        home.exports: EXPORT_MIGRATIONS,
    }


def refuse_newer_home(home: Home) -> None:
    """Raises if any file has a newer format. A damaged file is left for its reader to report."""
    refuse_newer_config(home.config)
    refuse_newer_vault(home.vault)
    for path, migrations in databases_of(home).items():
        refuse_if_newer(path, migrations)
