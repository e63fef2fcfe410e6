"""Starts the daemon in the background, once, however many ask at the same time."""

import fcntl
import os
import select
import sys

from bridgelog.core.errors import BridgelogError
from bridgelog.host import location

READY = "ready"
SERVICE_DOWN = (
    "Bridgelog runs as a system service here, and it is not running. The user can start it with `sudo "
    + ("launchctl kickstart system/bridgelog" if sys.platform == "darwin" else "systemctl start bridgelog")
    + "`."
)
_READY_DESCRIPTOR = 3
_START_SECONDS = 60


def ensure_daemon(home: str, port: int | None = None) -> bool:
    """Starts the daemon unless one listens, and waits until it does. Returns whether this call started it."""
    if location.runs_as_other_user(home):
        raise BridgelogError(SERVICE_DOWN)
    try:
        location.create_home(home)
        lock = os.open(os.path.join(home, ".start.lock"), os.O_CREAT | os.O_RDWR, 0o600)
    except OSError as error:
        raise BridgelogError(f"Cannot use {home} as Bridgelog's home: {error.strerror}.") from error
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if location.listens(home, location.AGENT_SOCKET):
            return False
        _spawn(home, port)
        return True
    finally:
        os.close(lock)


def _spawn(home: str, port: int | None) -> None:
    report, report_writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            # The second fork takes the daemon out of the process tree that an agent CLI kills at exit.
            os.setsid()
            if os.fork() == 0:
                _become_daemon(home, port, report_writer)
        finally:
            os._exit(0)
    os.close(report_writer)
    os.waitpid(child, 0)
    with open(report, "rb") as reader:
        answered = select.select([reader], [], [], _START_SECONDS)[0]
        message = reader.read().decode(errors="replace") if answered else ""
    if message != READY:
        log = os.path.join(home, location.DAEMON_LOG)
        raise BridgelogError(message or f"The daemon did not start. Its log is {log}.")


def _become_daemon(home: str, port: int | None, report_writer: int) -> None:
    os.chdir(home)
    log = os.open(location.DAEMON_LOG, os.O_CREAT | os.O_WRONLY | os.O_APPEND, 0o600)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.dup2(report_writer, _READY_DESCRIPTOR)
    os.closerange(_READY_DESCRIPTOR + 1, 65536)
    arguments = [
        "serve",
        "--ready-fd",
        str(_READY_DESCRIPTOR),
        *([] if port is None else ["--port", str(port)]),
    ]
    # Nothing else of the starter's environment goes along: an agent's holds its API keys.
    environment = {name: os.environ[name] for name in ("HOME", "BRIDGELOG_PORT") if name in os.environ}
    environment["BRIDGELOG_HOME"] = home
    os.execve(
        sys.executable, [sys.executable, "-P", "-X", "utf8", "-m", "bridgelog", *arguments], environment
    )
