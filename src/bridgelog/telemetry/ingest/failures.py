"""In the worker: what may be said of an error."""

import sqlite3
import sys

from bridgelog.core.errors import BridgelogError
from bridgelog.host import crashes
from bridgelog.telemetry.ingest.otlp.wire import Refusal


def explained(error: Exception) -> BridgelogError | Refusal:
    """A bug is logged without its message, which could quote a prompt or a command."""
    if isinstance(error, BridgelogError | Refusal):
        return error
    if isinstance(error, sqlite3.OperationalError):
        return BridgelogError(f"The ledger cannot be used: {error}.")
    print(
        f"The ledger's worker met {type(error).__name__}\n{crashes.describe(error)}",
        file=sys.stderr,
        flush=True,
    )
    return BridgelogError(
        "The ledger's worker had an internal error. daemon.log in the home has the details."
    )
