"""Finds the home and connects to its sockets."""

from __future__ import annotations

# `socket` would bring `enum` and `selectors`: a megabyte and several milliseconds for each agent.
import _socket
import os

from bridgelog.core.errors import BridgelogError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    _T = TypeVar("_T")

AGENT_SOCKET = "agent.sock"
CONTROL_SOCKET = "control.sock"
DAEMON_STATE = "daemon.json"
DAEMON_LOG = "daemon.log"
# Made by `service install --system`. It outlasts the daemon, so a stopped one is not taken for none.
SYSTEM_FOLDER = "/var/lib/bridgelog"
OWNER_COMMAND = "bridgelog-owner"

# sockaddr_un holds 104 bytes on macOS and 108 on Linux.
_LONGEST_SOCKET_PATH = 100


def default_home() -> str:
    return os.path.expanduser("~/.bridgelog")


def find_home() -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get("BRIDGELOG_HOME") or default_home()))


def create_home(home: str) -> None:
    os.makedirs(home, mode=0o700, exist_ok=True)
    if os.stat(home).st_mode & 0o077:
        os.chmod(home, 0o700)


def shared_socket(home: str) -> str | None:
    """The agent socket of a daemon that runs as its own OS user. None if the home has a daemon to itself.

    A home names one with a link in its socket's place. The default home needs none, and other homes stay apart.
    """
    own = os.path.join(home, AGENT_SOCKET)
    if os.path.islink(own):
        return os.path.join(home, os.readlink(own))
    if home == default_home() and os.path.isdir(SYSTEM_FOLDER):
        return os.path.join(SYSTEM_FOLDER, AGENT_SOCKET)
    return None


def runs_as_other_user(home: str) -> bool:
    """Whether the home's daemon runs as another OS user, so that this process can neither start nor control it."""
    shared = shared_socket(home)
    if shared is None:
        return False
    folder = os.path.dirname(shared)
    return not os.path.isdir(folder) or os.stat(folder).st_uid != os.geteuid()


def listens(home: str, name: str) -> bool:
    if link := connect(home, name):
        link.close()
    return link is not None


def connect_as_agent(home: str) -> _socket.socket | None:
    """Connects to the agent socket, wherever it is. None when no daemon listens."""
    return connect(*os.path.split(shared_socket(home) or os.path.join(home, AGENT_SOCKET)))


def connect(home: str, name: str) -> _socket.socket | None:
    """Returns a connected socket, or None when no daemon listens."""
    link = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        with_socket_address(home, name, link.connect)
    except (FileNotFoundError, ConnectionRefusedError):
        link.close()
        return None
    except OSError as error:
        link.close()
        path = os.path.join(home, name)
        raise BridgelogError(f"Cannot reach Bridgelog's socket, {path}: {error.strerror}.") from error
    return link


def with_socket_address(home: str, name: str, use: Callable[[str], _T]) -> _T:
    """Calls `use` with the socket's address. For a path that is too long, it does so from inside the home."""
    path = os.path.join(home, name)
    if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH:
        return use(path)
    previous = os.open(".", os.O_RDONLY)
    try:
        os.chdir(home)
        return use(name)
    finally:
        os.fchdir(previous)
        os.close(previous)
