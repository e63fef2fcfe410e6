"""What a user may run when the daemon belongs to another OS user."""

import shlex
import sys

from bridgelog.core.errors import BridgelogError
from bridgelog.host import location
from bridgelog.host.home import Home

# These need nothing of the daemon's home.
_OPEN_TO_GUESTS = frozenset({"demo", "env", "hook", "import", "mask", "mcp", "setup"})


def redirect_guests(command: str | None) -> None:
    """Keeps a command from working on a home of the user's own, which no agent would reach."""
    home = Home.current()
    if command in _OPEN_TO_GUESTS or sys.argv[1:3] == ["service", "install"]:
        return
    # A daemon from before the installation can still be stopped.
    if location.is_guest(str(home.path)) and not (command == "stop" and home.daemon_state.exists()):
        # Other arguments are not repeated, as a target may hold a password.
        instead = shlex.join([location.OWNER_COMMAND, command or ""]) + (" ..." if sys.argv[2:] else "")
        raise BridgelogError(f"Bridgelog runs as its own OS user here. Use `{instead}`, which asks sudo.")
