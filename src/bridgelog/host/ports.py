"""Reads the port that the user chose for the daemon, and binds TCP ports."""

import os
import socket

from bridgelog.core.errors import UsageError
from bridgelog.host import environment
from bridgelog.host.home import Home

DEFAULT_PORT = 7428


def chosen_port(home: Home) -> int | None:
    """BRIDGELOG_PORT, from this process or else as it was recorded."""
    text = os.environ.get("BRIDGELOG_PORT") or environment.recorded(home).get("BRIDGELOG_PORT")
    if not text:
        return None
    if not (text.strip().isdecimal() and int(text) < 65536):
        raise UsageError(f"BRIDGELOG_PORT must be a number from 0 to 65535, not {text!r}.")
    return int(text)


def listen_on_tcp(host: str, port: int) -> socket.socket:
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    # asyncio does not set this for a socket made so, and each body would wait 40 ms for the ACK of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
