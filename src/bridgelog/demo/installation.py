"""A temporary Bridgelog home and daemon for the demo. It shares nothing with the user's."""

import os
import shlex
import shutil
import site
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any, Protocol

import anyio
import tomlkit
from anyio.abc import Process
from anyio.streams.text import TextReceiveStream

from bridgelog.core.errors import BridgelogError
from bridgelog.host import crashes
from bridgelog.host.home import Home

COMMAND = (sys.executable, "-P", "-m", "bridgelog")

_STOP_SECONDS = 10


class ControlClient(Protocol):
    """Reaches a daemon through the control socket in its home."""

    def request(self, method: str, path: str, body: Any = None) -> Any: ...


class Installation:
    def __init__(self, folder: Path, client_for: Callable[[Home], ControlClient]) -> None:
        self.home = folder / "home"
        self._client = client_for(Home(self.home))
        self._user_home = folder / "user"
        self._user_home.mkdir()
        self.environment = {
            "BRIDGELOG_HOME": str(self.home),
            # With another HOME there is no ~/.ssh to read, and with no keychain the key goes in a file.
            "HOME": str(self._user_home),
            "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
            "PATH": os.environ.get("PATH", os.defpath),
            "PYTHONUTF8": "1",
            # Python must still find Bridgelog, however that was installed.
            "PYTHONUSERBASE": site.getuserbase(),
            **{name: os.environ[name] for name in ("PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ},
        }

    async def add(self, **form: object) -> None:
        await anyio.to_thread.run_sync(self._client.request, "POST", "/api/connections", form)

    async def edit(self, **form: object) -> None:
        await anyio.to_thread.run_sync(self._client.request, "PUT", f"/api/connections/{form['name']}", form)

    def declare_reads(self, connection: str, patterns: Sequence[str]) -> None:
        with (self.home / "config.toml").open("a", encoding="utf-8") as config:
            config.write("\n" + tomlkit.dumps({"connections": {connection: {"rules": {"read": patterns}}}}))

    async def sign_in_link(self) -> str:
        link = await anyio.to_thread.run_sync(self._client.request, "POST", "/api/sign-in-links")
        return str(link["url"])

    def command_line(self, *arguments: str) -> str:
        """Returns the command line that runs a command against this installation."""
        program = ["bridgelog"] if shutil.which("bridgelog") else COMMAND
        return f"BRIDGELOG_HOME={shlex.quote(str(self.home))} {shlex.join([*program, *arguments])}"

    @asynccontextmanager
    async def serve(self, port: int) -> AsyncIterator[Process]:
        """Starts the daemon, without waiting for it. It has its own process session, so Ctrl-C does not reach it."""
        daemon = await anyio.open_process(
            [*COMMAND, "serve", "--port", str(port)],
            stdin=DEVNULL,
            stdout=DEVNULL,
            stderr=PIPE,
            env=self.environment,
            cwd=self._user_home,
            start_new_session=True,
        )
        failed = False
        try:
            yield daemon
        except Exception:
            failed = True
            raise
        finally:
            with suppress(ProcessLookupError):
                daemon.terminate()
            # When the time is up, closing kills it.
            with anyio.move_on_after(_STOP_SECONDS, shield=True):
                await daemon.aclose()
            if failed:
                self._report_crash()

    def _report_crash(self) -> None:
        """Saves any internal error from the daemon's log, which is deleted with the demo's folder."""
        log = Home(self.home).daemon_log
        if log.exists() and crashes.HEADING in (text := log.read_text(errors="replace")):
            raise BridgelogError(f"The demo's daemon had an internal error. {crashes.save(text)}")


async def wait_until_ready(daemon: Process) -> None:
    assert daemon.stderr
    output = ""
    async for text in TextReceiveStream(daemon.stderr, errors="replace"):
        output += text
        if "Bridgelog is at http" in output:
            return
    raise BridgelogError(output.strip().removeprefix("bridgelog: ") or "The demo's daemon was killed.")
