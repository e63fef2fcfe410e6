"""The steps that install or remove the service, for the user or for the whole machine."""

import hashlib
import os
import pwd
import re
import shutil
import stat
import sys
from pathlib import Path

import bridgelog
from bridgelog.core.errors import BridgelogError, UsageError
from bridgelog.host import location
from bridgelog.host.home import Home
from bridgelog.host.service.managers import Launchd, Manager, Systemd, Unit, own_command
from bridgelog.host.service.steps import Run, Step, Write

DEFAULT_ACCOUNT = "_bridgelog" if sys.platform == "darwin" else "bridgelog"
_NAME = "bridgelog"


class UserService:
    def __init__(self, home: Home, port: int | None) -> None:
        is_default = str(home.path) == location.default_home()
        name = _NAME if is_default else f"{_NAME}-{hashlib.sha256(bytes(home.path)).hexdigest()[:8]}"
        self.manager = _manager(Unit(name, home.path, port))

    def install(self) -> list[Step]:
        return self.manager.install()

    def remove(self) -> list[Step]:
        return self.manager.remove() if self.manager.path.exists() else []


class SystemService:
    def __init__(self, account: str, port: int | None, root: Path) -> None:
        if account == "root" or not re.fullmatch("[a-z_][a-z0-9_-]{0,31}", account):
            raise UsageError("--user takes the name of an account other than root, in lower case.")
        self._account = account
        self._socket = root / location.SYSTEM_FOLDER.lstrip("/") / location.AGENT_SOCKET
        # Apart from the socket's folder, which goes with the service so that agents start their own daemon again.
        self._account_home = Path(f"{self._socket.parent}-home")
        self.home = self._account_home / ".bridgelog"
        self._owner_command = root / "usr/local/bin" / location.OWNER_COMMAND
        self.manager = _manager(Unit(_NAME, self.home, port, account, root))

    def install(self, owner: str | None) -> list[Step]:
        """`owner` is the OS user who owns the new home, and whose agents are let in."""
        steps: list[Step] = []
        try:
            pwd.getpwnam(self._account)
        except KeyError:
            steps += self.manager.add_account(self._account, self._account_home)
        for mode, folder in (("755", self._socket.parent), ("700", self._account_home)):
            steps.append(Run(["install", "-d", "-m", mode, "-o", self._account, str(folder)]))
        # Root writes nothing inside the account's folders, where a link could lead it anywhere.
        steps += [
            self._as_account("mkdir", "-p", "-m", "700", str(self.home)),
            self._as_account("ln", "-sfn", str(self._socket), str(self.home / location.AGENT_SOCKET)),
        ]
        if owner:
            # A new home names its owner after LOGNAME.
            steps.append(self._as_account(*self._bridgelog(f"LOGNAME={owner}"), "service", "allow", owner))
        script = Write(self._owner_command, self._owner_script(), 0o755)
        return [*steps, *([script] if script.is_needed else []), *self.manager.install()]

    def remove(self) -> list[Step]:
        steps = self.manager.remove() if self.manager.path.exists() else []
        if self._owner_command.exists():
            steps.append(Run(["rm", str(self._owner_command)]))
        if self._socket.parent.exists():
            steps.append(Run(["rm", "-r", str(self._socket.parent)]))
        return steps

    def _bridgelog(self, *variables: str) -> list[str]:
        return [
            "env",
            f"HOME={self._account_home}",
            f"BRIDGELOG_HOME={self.home}",
            *variables,
            *own_command(),
        ]

    def _as_account(self, *argv: str) -> Run:
        return Run(["sudo", "-u", self._account, *argv])

    def _owner_script(self) -> str:
        return (
            "#!/bin/sh\n# Written by `bridgelog service install --system`. Runs a command as the daemon's user.\n"
            f'exec {self._as_account(*self._bridgelog())} "$@"\n'
        )


def _manager(unit: Unit) -> Manager:
    if not all(text.isprintable() for text in (*unit.argv, str(unit.home))):
        raise BridgelogError(
            f"A service's paths must be printable text: {unit.argv[0]!r}, {str(unit.home)!r}."
        )
    if shutil.which("launchctl"):
        return Launchd(unit)
    if shutil.which("systemctl"):
        return Systemd(unit)
    raise BridgelogError(
        "This machine has neither systemd nor launchd. Have its own service manager run `bridgelog serve`."
    )


def obstacle() -> str | None:
    """Says why this installation cannot safely run as a system service, if it cannot.

    It checks the folders that hold the interpreter and the packages, and not each file in them.
    """
    places = (sys.executable, sys.prefix, sys.base_prefix, os.__file__, bridgelog.__file__)
    paths = {path for place in places for path in (Path(place), Path(place).resolve())}
    for path in sorted(paths.union(*(each.parents for each in paths))):
        found = path.stat()
        shared = found.st_mode & stat.S_IWOTH or (found.st_mode & stat.S_IWGRP and found.st_gid != 0)
        if found.st_uid != 0 or (shared and not found.st_mode & stat.S_ISVTX):
            return _advice(
                f"users other than root can change {path}, and so could make it hand over the vault"
            )
        if not found.st_mode & (stat.S_IXOTH if path.is_dir() else stat.S_IROTH):
            return _advice(f"other users cannot read {path}")
    return None


def _advice(why: str) -> str:
    return (
        f"This copy of Bridgelog cannot run as a system service: {why}. As root, install it in a virtual "
        "environment of the system's Python, such as /opt/bridgelog, and run this command from there."
    )
