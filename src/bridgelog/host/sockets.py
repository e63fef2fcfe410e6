"""The daemon's chosen port, binding TCP ports, and the OS user at the other end of a Unix socket."""

import os
import socket
import struct
import sys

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


# macOS's, which Python does not name.
_SOL_LOCAL = 0


def peer_uid(link: socket.socket) -> int:
    if sys.platform == "darwin":
        # `struct xucred` starts with its version and the uid.
        _, uid = struct.unpack_from("II", link.getsockopt(_SOL_LOCAL, socket.LOCAL_PEERCRED, 76))
    else:
        _, uid, _ = struct.unpack("iII", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return int(uid)
