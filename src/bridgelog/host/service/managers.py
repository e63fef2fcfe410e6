"""The service managers, systemd and launchd, and the unit that they run."""

import os
import plistlib
import pwd
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bridgelog.core.errors import BridgelogError
from bridgelog.host.service.steps import Run, Step, Write


def own_command(*arguments: str) -> list[str]:
    # The interpreter's path is left unresolved: the virtual environment's link outlives an upgrade.
    return [sys.executable, "-E", "-P", "-X", "utf8", "-m", "bridgelog", *arguments]


@dataclass(frozen=True, slots=True)
class Unit:
    name: str
    home: Path
    port: int | None
    # The OS user of a system service. Without one, it is a service of the user who installs it.
    account: str | None = None
    # The file system's root, which tests replace.
    root: Path = Path("/")

    @property
    def argv(self) -> list[str]:
        return own_command(
            "serve", "--supervised", *([] if self.port is None else ["--port", str(self.port)])
        )


class Manager(Protocol):
    """A service manager, for one unit."""

    path: Path

    def install(self) -> list[Step]:
        """The steps that install and start the unit. Repeating them changes nothing."""

    def remove(self) -> list[Step]: ...

    def add_account(self, name: str, home: Path) -> list[Step]: ...


class Systemd:
    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._name = f"{unit.name}.service"
        if unit.account:
            self.path = unit.root / "etc/systemd/system" / self._name
        else:
            config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
            self.path = config / "systemd/user" / self._name

    def install(self) -> list[Step]:
        write = Write(self.path, self._text())
        start = [self._control("daemon-reload"), self._control("enable", "--now", self._name)]
        return [write, *start] if write.is_needed else [*start]

    def remove(self) -> list[Step]:
        # A unit that could never be enabled must still be removable.
        return [
            self._control("disable", "--now", self._name, may_fail=not self._unit.account),
            Run(["rm", str(self.path)]),
            self._control("daemon-reload", may_fail=True),
        ]

    def add_account(self, name: str, home: Path) -> list[Step]:
        options = ["--system", "--user-group", "--no-create-home", "--shell", "/usr/sbin/nologin"]
        return [Run(["useradd", *options, "--home-dir", str(home), name])]

    def _control(self, *arguments: str, may_fail: bool = False) -> Run:
        return Run(["systemctl", *([] if self._unit.account else ["--user"]), *arguments], may_fail)

    def _text(self) -> str:
        unit = self._unit
        if re.search(r"""["'\\]""", unit.argv[0]):
            raise BridgelogError(
                f"systemd runs no program with a quote or a backslash in its path, as {unit.argv[0]} has. "
                "Install Bridgelog in another folder."
            )
        confinement = [f"User={unit.account}", "NoNewPrivileges=yes", "ProtectSystem=full"]
        lines = [
            "# Written by `bridgelog service install`. Put changes in a drop-in, with `systemctl edit`.",
            "[Unit]",
            "Description=Bridgelog",
            "StartLimitIntervalSec=120",
            "StartLimitBurst=10",
            "",
            "[Service]",
            "Type=notify",
            f"ExecStart={' '.join(map(_quoted, unit.argv))}",
            f"Environment={_quoted(f'BRIDGELOG_HOME={unit.home}')}",
            "Restart=on-failure",
            "RestartSec=2",
            # The daemon is told first, so that it can answer for the calls whose programs it runs.
            "KillMode=mixed",
            *(confinement if unit.account else []),
            "",
            "[Install]",
            f"WantedBy={'multi-user' if unit.account else 'default'}.target",
        ]
        return "\n".join(lines) + "\n"


def _quoted(word: str) -> str:
    """Quotes a word for a unit file. `$` stays, since systemd does not expand it in a program's path or a variable."""
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return word if re.fullmatch(r"[\w/.=-]+", word) else f'"{escaped}"'


# Hidden from the login window, and clear of those that macOS gives its own daemons.
_ACCOUNT_IDS = range(450, 500)
_NOBODY_GROUP = "-2"


class Launchd:
    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        folder = unit.root / "Library/LaunchDaemons" if unit.account else Path.home() / "Library/LaunchAgents"
        self.path = folder / f"{unit.name}.plist"
        self._domain = "system" if unit.account else f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{unit.name}"

    def install(self) -> list[Step]:
        write = Write(self.path, self._text())
        # launchd reads the file only as it loads the job, and refuses to load one twice.
        unload: list[Step] = [self._unload()] if self.path.exists() else []
        change: list[Step] = [*unload, write] if write.is_needed else []
        return [
            *change,
            Run(["launchctl", "enable", self._target]),
            Run(["launchctl", "bootstrap", self._domain, str(self.path)], may_fail=not write.is_needed),
            Run(["launchctl", "kickstart", self._target]),
        ]

    def remove(self) -> list[Step]:
        return [self._unload(), Run(["rm", str(self.path)])]

    def add_account(self, name: str, home: Path) -> list[Step]:
        free = set(_ACCOUNT_IDS) - {account.pw_uid for account in pwd.getpwall()}
        if not free:
            raise BridgelogError("No user id from 450 to 499 is free. Name an existing account with --user.")
        record = {
            "UniqueID": str(min(free)),
            "PrimaryGroupID": _NOBODY_GROUP,
            "NFSHomeDirectory": str(home),
            "UserShell": "/usr/bin/false",
            "Password": "*",
        }
        return [Run(["dscl", ".", "-create", f"/Users/{name}", *field]) for field in record.items()]

    def _unload(self) -> Run:
        return Run(["launchctl", "bootout", self._target], may_fail=True)

    def _text(self) -> str:
        unit = self._unit
        job = {
            "Label": unit.name,
            "ProgramArguments": unit.argv,
            "EnvironmentVariables": {"BRIDGELOG_HOME": str(unit.home)},
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            # Otherwise launchd throttles its CPU and disk, while agents wait for it.
            "ProcessType": "Interactive",
            **({"UserName": unit.account} if unit.account else {}),
        }
        return plistlib.dumps(job).decode()
