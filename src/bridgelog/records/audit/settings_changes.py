"""Logs changes of settings by comparing them with those last seen, so that an edit by hand is logged too."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from typing import Any

from bridgelog.config.model import Config
from bridgelog.core.calls import Person
from bridgelog.records.audit import activity
from bridgelog.store.database import transaction
from bridgelog.vault.vault import Vault

_Settings = dict[str, Any]

_OF_A_CONNECTION = {
    "rules": "Rules changed",
    "projects": "Projects changed",
    "description": "Description changed",
    "route": "Target or options changed",
}
_GENERAL = {
    "rules": "Rules for all connections changed",
    "profiles": "Profiles changed",
    "default_profile": "Default profile changed",
}


def note_changes(
    database: sqlite3.Connection, config: Config, vault: Vault, owner: Person, at: float
) -> None:
    now = _settings(config, vault)
    with transaction(database):
        row = database.execute("SELECT settings FROM settings_seen").fetchone()
        before = json.loads(row[0]) if row else _settings(Config(), vault)
        if before != now:
            for connection, text in _changes(before, now):
                activity.add(database, activity.by_human(owner, text, connection), at)
            database.execute("INSERT OR REPLACE INTO settings_seen VALUES (1, ?)", (json.dumps(now),))


def _settings(config: Config, vault: Vault) -> _Settings:
    connections = {}
    for name, connection in config.connections.items():
        keys = connection.model_dump(mode="json", exclude_defaults=True, exclude={"mode", "secrets"})
        digests = {key: _digest(keys.pop(key, None)) for key in ("rules", "projects", "description")}
        secrets = {secret: _digest(sealed) for secret, sealed in vault.sealed(name).items()}
        connections[name] = digests | {
            "route": _digest(keys),
            "mode": connection.mode.value,
            "allowed_secrets": sorted(connection.secrets),
            "secrets": secrets,
        }
    general = config.model_dump(mode="json", exclude_defaults=True, exclude={"connections", "version"})
    return {"connections": connections, "general": {key: _digest(value) for key, value in general.items()}}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _changes(before: _Settings, now: _Settings) -> Iterator[tuple[str | None, str]]:
    for key in sorted({*before["general"], *now["general"]}):
        if before["general"].get(key) != now["general"].get(key):
            yield None, _GENERAL.get(key, f"Setting `{key}` changed")
    for name in sorted(before["connections"].keys() - now["connections"].keys()):
        yield name, f"Connection {name} removed"
    for name, new in now["connections"].items():
        if (old := before["connections"].get(name)) is None:
            yield name, f"Connection added, in {new['mode']} mode"
            continue
        if old["mode"] != new["mode"]:
            yield name, f"Mode changed from {old['mode']} to {new['mode']}"
        yield from ((name, text) for key, text in _OF_A_CONNECTION.items() if old[key] != new[key])
        if old.get("allowed_secrets", []) != new["allowed_secrets"]:
            yield name, f"Allowed secrets changed to: {', '.join(new['allowed_secrets']) or 'none'}"
        for secret in sorted({*old["secrets"], *new["secrets"]}):
            if old["secrets"].get(secret) != new["secrets"].get(secret):
                verb = "changed" if secret in new["secrets"] else "removed"
                yield name, f"Credential {verb}: {secret.replace('_', ' ')}"
