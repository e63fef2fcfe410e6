"""Gives the owner's commands access to the home, with or without a daemon, and records them in the activity log."""

import sqlite3
import time
from contextlib import closing, suppress

from bridgelog.agents.registry import manifests
from bridgelog.cli.client import Client
from bridgelog.cli.output import say
from bridgelog.config.mistakes import ConfigError
from bridgelog.connectors.catalog import Catalog
from bridgelog.core.errors import BridgelogError
from bridgelog.identity.admin import IdentityAdmin
from bridgelog.identity.directory import Directory
from bridgelog.records.audit import activity
from bridgelog.records.audit.settings_changes import note_changes
from bridgelog.records.databases import AUDIT_MIGRATIONS
from bridgelog.store.database import open_database
from bridgelog.vault.keys import VaultError


class Owner:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.directory = Directory(catalog.home, manifests())
        self.person = self.directory.people.owner
        self.roster = IdentityAdmin(self.directory, catalog.config, self.person, self.note)

    def note(self, text: str | None = None, connection: str | None = None) -> None:
        """Records the text, and any change of settings. A running daemon then acts on what has changed."""
        catalog = self.catalog
        try:
            with closing(open_database(catalog.home.audit, AUDIT_MIGRATIONS)) as database:
                # A broken file is no reason to fail a revoke. Its changes are noted once it is mended.
                with suppress(ConfigError, VaultError):
                    note_changes(database, catalog.config(), catalog.vault, self.person, time.time())
                if text:
                    activity.add(database, activity.by_human(self.person, text, connection), time.time())
        except (sqlite3.Error, BridgelogError) as error:
            say(f"The change is made, but the activity log could not record it: {error}")
        finally:
            Client(catalog.home).announce_change()
