"""Logs internal errors. It needs only the standard library, since a broken install is one of their causes."""

import os
import time
import traceback
from pathlib import Path

from bridgelog import __version__
from bridgelog.host import location

HEADING = "Traceback of "
LOG_BYTES = 5 * 1024 * 1024


def describe(error: BaseException) -> str:
    """The types and frames of an error and its causes. Messages may quote a secret, so they are left out."""
    parts, pending, seen = [], [error], set()
    while pending:
        if id(each := pending.pop()) in seen:
            continue
        seen.add(id(each))
        parts.append(f"{HEADING}{_name(each)}:\n{''.join(traceback.format_tb(each.__traceback__))}")
        if cause := each.__cause__ or each.__context__:
            pending.append(cause)
        if isinstance(each, BaseExceptionGroup):
            pending += each.exceptions
    return "".join(parts).rstrip()


def report(error: BaseException) -> str:
    """Logs the error, and returns the one line that the user is shown."""
    details = describe(error)
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    advice = " The install may be broken: reinstall Bridgelog." if isinstance(error, ImportError) else ""
    return f"Internal error ({_name(error)}).{advice} {save(details)}"


def save(details: str) -> str:
    """Appends to the log of the present home, and says where that is."""
    log = Path(location.find_home(), location.DAEMON_LOG)
    entry = f"{time.strftime('%Y-%m-%d %H:%M:%S')} ERROR Bridgelog {__version__} crashed\n{details}\n"
    try:
        location.create_home(str(log.parent))
        # Only a running daemon rotates the log, and a service manager restarts one that crashes for ever.
        if log.exists() and log.stat().st_size > 2 * LOG_BYTES:
            log.replace(f"{log}.1")
        with open(log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(entry.encode(errors="replace"))
    except OSError as error:
        return f"The details could not be written to {log}: {error.strerror}."
    return f"The details are in {log}"


def _name(error: BaseException) -> str:
    name = type(error).__name__
    # The `name` of these errors is an identifier, and never a secret.
    if isinstance(error, ImportError | AttributeError | NameError) and error.name:
        return f"{name}: {error.name}"
    return name
