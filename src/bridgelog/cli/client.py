"""The daemon's HTTP routes, reached through the control socket in the home."""

import http.client
import json
import socket
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from bridgelog.cli.output import say
from bridgelog.core.errors import BridgelogError, NotFoundError, UsageError
from bridgelog.host import location
from bridgelog.host.home import Home

_ERRORS: dict[int, type[BridgelogError]] = {400: UsageError, 404: NotFoundError}
# The records of a daemon that hangs must still be readable.
_RECORDS_SECONDS = 2
_PROBE_SECONDS = 5
_STATUS = "/api/status"
_WAY_OUT = "`bridgelog stop --force` ends it."


class DaemonDown(BridgelogError):
    def __init__(self) -> None:
        super().__init__("Bridgelog is not running. Start it with `bridgelog start`.")


class DaemonHung(BridgelogError):
    pass


class Client:
    def __init__(self, home: Home) -> None:
        self._home = home

    def request(self, method: str, path: str, body: Any = None, *, timeout: float = 60) -> Any:
        if path != _STATUS:
            self._probe()
        return self._exchange(method, path, body, timeout)

    def events(self, path: str = "/api/events") -> Iterator[tuple[str, Any]]:
        """Server-sent events as (name, data), until the daemon goes."""
        self._probe()
        with (
            closing(self._send("GET", path, None, None)) as response,
            suppress(http.client.HTTPException, ConnectionError),
        ):
            name = ""
            for line in response:
                if line.startswith(b"event: "):
                    name = line.removeprefix(b"event: ").decode().strip()
                elif line.startswith(b"data: ") and line.endswith(b"\n"):
                    yield name, json.loads(line.removeprefix(b"data: "))

    def announce_change(self) -> None:
        """Lets open pages show a change of `config.toml` or the vault. Calls see it without being told."""
        try:
            with suppress(DaemonDown):
                self._exchange("POST", "/api/reload", None, _PROBE_SECONDS)
        except DaemonHung:
            say(
                f"The change is saved. The daemon does not answer, and will apply it when it does. {_WAY_OUT}"
            )

    def await_records(self) -> None:
        """A read's row is chained after its reply, and before the daemon answers anything else."""
        with suppress(BridgelogError):
            self.request("GET", _STATUS, timeout=_RECORDS_SECONDS)

    def get_if_running(self, path: str) -> Any:
        """For a list that the files have too, though only the daemon knows unsaved changes. None without an answer."""
        try:
            return self._exchange("GET", path, None, _RECORDS_SECONDS)
        except BridgelogError:
            return None

    def _probe(self) -> None:
        """A request that is left in a frozen daemon's socket would take effect at the thaw, so none is sent."""
        try:
            self._exchange("GET", _STATUS, None, _PROBE_SECONDS)
        except DaemonHung as error:
            raise DaemonHung(
                f"The daemon did not answer in {_PROBE_SECONDS} s, so nothing was done. {_WAY_OUT}"
            ) from error
        except DaemonDown:
            raise
        except BridgelogError:
            # It answers. Whatever ails its status must not keep a pause or a stop from it.
            return

    def _exchange(self, method: str, path: str, body: Any, timeout: float) -> Any:
        with closing(self._send(method, path, body, timeout)) as response:
            return json.load(response)

    def _send(self, method: str, path: str, body: Any, timeout: float | None) -> http.client.HTTPResponse:
        link = location.connect(str(self._home.path), location.CONTROL_SOCKET)
        if link is None:
            raise DaemonDown
        connection = http.client.HTTPConnection("bridgelog")
        connection.sock = socket.socket(fileno=link.detach())
        connection.sock.settimeout(timeout)
        headers = {"Content-Type": "application/json", "Connection": "close"}
        try:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
        except ConnectionError as error:
            raise DaemonDown from error
        except TimeoutError as error:
            later = "" if method == "GET" else ", and may still do what was asked"
            raise DaemonHung(f"The daemon did not answer in {timeout:g} s{later}. {_WAY_OUT}") from error
        if response.status >= 400:
            raise _ERRORS.get(response.status, BridgelogError)(json.load(response)["error"])
        return response
