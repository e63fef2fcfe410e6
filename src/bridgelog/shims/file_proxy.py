"""The relay's end of the file proxy. It is imported only when the daemon runs as another OS user."""

from __future__ import annotations

import _socket
import _thread
import atexit
import errno
import os
import sys

from bridgelog.core.errors import BridgelogError
from bridgelog.host import location
from bridgelog.host.file_operations import OPENING, OPERATIONS
from bridgelog.host.repositories import find_project
from bridgelog.shims.calls import STALLED
from bridgelog.shims.wire import Lines, decode, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def start(link: _socket.socket, home: str, hello: dict[str, Any]) -> None:
    """Sends the first line, with the project that the daemon cannot find, and starts the proxy's thread."""
    answer = b""
    try:
        link.sendall(encode(hello | {"project": find_project(hello["cwd"])}) + b"\n")
        # A byte at a time, since what follows the line is the relay's to read.
        while not answer.endswith(b"\n") and (data := link.recv(1)):
            answer += data
    except TimeoutError:
        link.close()
        raise BridgelogError(f"{STALLED}, so nothing ran.") from None
    except OSError:
        pass
    welcome = decode(answer) or {"refused": "Bridgelog's daemon ended as it was reached. Try again."}
    if welcome["refused"]:
        link.close()
        raise BridgelogError(welcome["refused"])
    _thread.start_new_thread(_FileServer(home, hello["session"]).run, ())


class _FileServer:
    """Performs the file operations that the daemon requests, with the agent's own permissions."""

    def __init__(self, home: str, session: str) -> None:
        self._home = home
        self._hello = encode({"kind": "files", "session": session})
        # Downloads that have no name yet. The daemon cannot remove them once the link is gone.
        self._unfinished: set[str] = set()

    def run(self) -> None:
        atexit.register(self._clean_up)
        # The daemon drops a link that answers too late, as after Ctrl-Z. It closes an unwanted link unused.
        while (link := location.connect_as_agent(self._home)) and self._serve(link):
            pass
        atexit.unregister(self._clean_up)

    def _serve(self, link: _socket.socket) -> bool:
        lines, used = Lines(), False
        try:
            link.sendall(self._hello + b"\n")
            while data := link.recv(65536):
                used = True
                for line in lines.feed(data):
                    self._answer(link, *decode(line))
        except OSError:
            pass
        finally:
            link.close()
            self._clean_up()
        return used

    def _answer(self, link: _socket.socket, operation: str, *arguments: Any) -> None:
        try:
            value = OPERATIONS[operation](*arguments)
        except (OSError, ValueError) as error:
            link.sendall(encode({"errno": getattr(error, "errno", None) or errno.EINVAL}) + b"\n")
            return
        if operation == "create":
            self._unfinished.add(arguments[0])
        elif operation in ("replace", "rename_if_free", "remove"):
            self._unfinished.discard(arguments[0])
        if operation not in OPENING:
            link.sendall(encode({"value": value}) + b"\n")
            return
        try:
            link.sendmsg(
                [b"{}\n"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, value.to_bytes(4, sys.byteorder))]
            )
        finally:
            os.close(value)

    def _clean_up(self) -> None:
        while self._unfinished:
            try:
                os.unlink(self._unfinished.pop())
            except OSError:
                continue
