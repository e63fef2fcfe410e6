"""The daemon's port, as the user names it."""

import os

from bridgelog.core.errors import UsageError
from bridgelog.host import environment
from bridgelog.host.home import Home

DEFAULT_PORT = 7428


def chosen_port(home: Home) -> int | None:
    """BRIDGELOG_PORT, from this process or else as it was recorded."""
    text = os.environ.get("BRIDGELOG_PORT") or environment.recorded(home).get("BRIDGELOG_PORT")
    if not text:
        return None
    if not (text.strip().isdecimal() and int(text) < 65536):
        raise UsageError(f"BRIDGELOG_PORT must be a number from 0 to 65535, not {text!r}.")
    return int(text)
