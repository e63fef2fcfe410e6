"""A connection to the ledger that cannot write, and gives up at a deadline."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from bridgelog.core.errors import BridgelogError
from bridgelog.host.home import Home
from bridgelog.store.database import explained, open_for_reading
from bridgelog.telemetry.ledger.schema import MIGRATIONS


@contextmanager
def reading(home: Home, seconds: float = 10) -> Iterator[sqlite3.Connection]:
    """One snapshot, however many statements read it. A ledger that does not exist yet reads as an empty one."""
    deadline = time.monotonic() + seconds
    try:
        with closing(open_for_reading(home.ledger, MIGRATIONS)) as database:
            database.set_progress_handler(lambda: time.monotonic() > deadline, 20_000)
            database.execute("BEGIN")
            yield database
    except sqlite3.Error as error:
        if time.monotonic() > deadline:
            raise BridgelogError(f"The query took over {seconds:g} s. Ask for a shorter range.") from error
        raise explained(error, "read", home.ledger) from error
