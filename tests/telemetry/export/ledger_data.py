"""Fills a home's ledger in this process, for the cases that are too many to start a daemon for."""

import time
from contextlib import closing

from bridgelog.telemetry.export.registry import STREAMS, Export, ExportRegistry
from bridgelog.telemetry.ingest.hashing import Hasher
from bridgelog.telemetry.ledger import native
from bridgelog.telemetry.ledger.observations import Observation
from bridgelog.telemetry.ledger.store import Ledger


def call(key, source="hook", session="s", age=5, **fields):
    fields = {"tool": "Bash", "tool_type": "bash", "bash_cli": "git", "outcome": "ok"} | fields
    return Observation("claude-code", "tool", str(key), source, session, time.time() - age, **fields)


def add_events(home, *observations, imported=False):
    with closing(Ledger(home)) as ledger:
        ledger.add(observations, 1, imported=imported)


def add_points(home, *points):
    kept = [native.keep([(point, point.name)], Hasher.of(home), "codex-cli")[0] for point in points]
    with closing(Ledger(home)) as ledger, ledger.writing():
        native.add(ledger.database, kept, 1)


def age_arrivals(home, seconds):
    with closing(Ledger(home)) as ledger:
        # Each only once: a cursor knows a row by its time of arrival.
        update = "UPDATE events SET arrived_at = arrived_at - ? WHERE arrived_at > ?"
        ledger.database.execute(update, (seconds, time.time() - seconds))


def add(home, receiver, kind="events", **settings):
    ExportRegistry(home).save(export := Export(kind, kind, receiver.url, STREAMS[kind], **settings))
    return export
