"""The made-up shop's SQLite database: a quiet day of orders, and the outage's failed ones at its end."""

import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

NAME = "orders"
DESCRIPTION = "Demo: the shop's orders"

_SCHEMA = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, email TEXT NOT NULL UNIQUE, password_hash TEXT);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers,
    placed_at TEXT NOT NULL,
    status TEXT NOT NULL,
    total_cents INTEGER NOT NULL,
    receipt TEXT
);
CREATE INDEX orders_by_status ON orders (status, placed_at);
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO settings VALUES ('currency', 'EUR'), ('outage_banner', 'on');
"""
_CUSTOMERS = 200
_ORDERS = 1440
# The outage is in the last of them.
_LAST_STATUSES = ("failed", "paid", "charged", "failed", "failed", "charged") * 3


def create(file: Path) -> None:
    rng, now = random.Random(0), datetime.now(UTC)
    customers = [
        (number, f"customer{number}@example.com", rng.randbytes(16).hex()) for number in range(_CUSTOMERS)
    ]
    statuses = ("paid",) * (_ORDERS - len(_LAST_STATUSES)) + _LAST_STATUSES
    orders = [
        (
            70_000 + number,
            rng.randrange(_CUSTOMERS),
            (now - timedelta(minutes=_ORDERS - number)).strftime("%Y-%m-%d %H:%M:%S"),
            status,
            rng.randrange(900, 24_000),
            f"receipts/{70_000 + number}.pdf" if status == "paid" else None,
        )
        for number, status in enumerate(statuses)
    ]
    with closing(sqlite3.connect(file)) as database, database:
        database.executescript(_SCHEMA)
        database.executemany("INSERT INTO customers VALUES (?, ?, ?)", customers)
        database.executemany("INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?)", orders)
