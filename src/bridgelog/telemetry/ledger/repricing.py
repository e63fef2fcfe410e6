"""Applies a change of prices, the user's or the list's, to what is already stored."""

import json
import sqlite3
from functools import cache
from typing import TYPE_CHECKING

from bridgelog.telemetry.ledger.event import SELECT_EVENTS, Event
from bridgelog.telemetry.ledger.event_writer import EventWriter
from bridgelog.telemetry.ledger.keys import setting
from bridgelog.telemetry.ledger.prices import Rates, cost_of, plain_name

if TYPE_CHECKING:
    from bridgelog.config.model import Config

_BATCH = 5000


def overrides_in(config: "Config") -> dict[str, Rates]:
    return {
        model.lower(): (
            price.input,
            price.input * 0.1 if price.cache_read is None else price.cache_read,
            price.input * 1.25 if price.cache_write is None else price.cache_write,
            price.input * 2 if price.cache_write_1h is None else price.cache_write_1h,
            price.output,
        )
        for model, price in config.prices.items()
    }


def stored_overrides(database: sqlite3.Connection) -> dict[str, Rates]:
    return {model: tuple(rates) for model, rates in json.loads(setting(database, "prices") or "{}").items()}


@cache
def _list_version() -> str:
    from importlib.metadata import version

    return version("genai-prices")


def is_stale(database: sqlite3.Connection, overrides: dict[str, Rates]) -> bool:
    return stored_overrides(database) != overrides or setting(database, "price_list") != _list_version()


def reprice(events: EventWriter) -> None:
    database, before, now = events.database, stored_overrides(events.database), events.overrides
    changed = {model for model in {*before, *now} if before.get(model) != now.get(model)}
    is_new_list = setting(database, "price_list") != _list_version()
    models = [
        model
        for (model,) in database.execute("SELECT DISTINCT model FROM cells WHERE model IS NOT NULL")
        if is_new_list or changed & {model.lower(), plain_name(model)}
    ]
    query = (
        f"{SELECT_EVENTS} WHERE seq > ? AND cost_reported = 0 AND model IN (SELECT value FROM json_each(?)) "
        f"ORDER BY seq LIMIT {_BATCH}"
    )
    last = 0
    while models and (priced := [Event(*row) for row in database.execute(query, (last, json.dumps(models)))]):
        last = priced[-1].seq
        costs = [(cost, each.seq) for each in priced if (cost := cost_of(each, now)) != each.cost_usd]
        with events.changing([seq for _, seq in costs]):
            database.executemany("UPDATE events SET cost_usd = ? WHERE seq = ?", costs)
    database.executemany(
        "REPLACE INTO settings VALUES (?, ?)", [("prices", json.dumps(now)), ("price_list", _list_version())]
    )
