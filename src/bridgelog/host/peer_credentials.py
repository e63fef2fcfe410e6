"""Asks the kernel which OS user is at the other end of a Unix socket."""

import socket
import struct
import sys

# macOS's, which Python does not name.
_SOL_LOCAL = 0


def peer_uid(link: socket.socket) -> int:
    if sys.platform == "darwin":
        # `struct xucred` starts with its version and the uid.
        _, uid = struct.unpack_from("II", link.getsockopt(_SOL_LOCAL, socket.LOCAL_PEERCRED, 76))
    else:
        _, uid, _ = struct.unpack("iII", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return int(uid)
