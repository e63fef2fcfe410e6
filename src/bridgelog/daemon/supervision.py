"""Running under systemd or launchd, which restart a daemon that exits with a failure."""

import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from bridgelog.daemon import listeners
from bridgelog.host import location
from bridgelog.host.home import Home

# Longer than either manager waits before a restart.
_RESTART_SECONDS = 30


def serve(home: Home, port: int | None, ready: Callable[[str], None]) -> None:
    # Read now, as the daemon clears its environment.
    manager = os.environ.get("NOTIFY_SOCKET")

    def announce(url: str) -> None:
        _notify(manager)
        ready(url)

    # If an agent has already started a daemon, exit successfully. After a failure the manager would restart this one
    # as soon as the user stopped that one.
    if link := location.connect_as_agent(str(home.path)):
        link.close()
    elif not _was_just_forced_to_stop(home):
        from bridgelog.daemon import main

        with suppress(listeners.AlreadyRunning):
            main.serve(home, port, announce)
            return
    # To systemd, an exit before this message is a failure.
    _notify(manager)


def _was_just_forced_to_stop(home: Home) -> bool:
    """Whether `stop --force` has just killed the daemon, which the service manager takes for a crash."""
    try:
        age = time.time() - home.forced_stop.stat().st_mtime
    except FileNotFoundError:
        return False
    home.forced_stop.unlink()
    return age < _RESTART_SECONDS


def _notify(address: str | None) -> None:
    if address:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, suppress(OSError):
            link.sendto(b"READY=1", "\0" + address[1:] if address.startswith("@") else address)
