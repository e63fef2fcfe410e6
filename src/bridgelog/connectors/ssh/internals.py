"""Every use of names that asyncssh does not document. They are why it is capped at a minor version."""

from typing import Any

import asyncssh
from asyncssh import auth
from asyncssh.packet import SSHPacket


def public_blob(key: asyncssh.SSHKey | asyncssh.SSHKeyPair) -> bytes:
    """The key, or its certificate, as it is sent to a server. A pair has no documented way to be compared."""
    return key.public_data


def bare_public_blob(pair: asyncssh.SSHKeyPair) -> bytes:
    """As `public_blob`, but never a certificate."""
    return pair.key_public_data


def accept_prompts_in_any_encoding() -> None:
    """asyncssh's `utf8_decode_errors` covers banners and disconnect messages, but not prompts.

    From now on a prompt arrives as Latin-1, which keeps every byte.
    """
    _decode_leniently(auth._ClientKbdIntAuth, auth.MSG_USERAUTH_INFO_REQUEST)
    _decode_leniently(auth._ClientPasswordAuth, auth.MSG_USERAUTH_PASSWD_CHANGEREQ)


class _TextPacket(SSHPacket):
    def get_string(self) -> bytes:
        return super().get_string().decode("latin-1").encode()


def _decode_leniently(method: Any, message: int) -> None:
    handle = method._packet_handlers[message]
    method._packet_handlers[message] = lambda self, kind, number, packet: handle(
        self, kind, number, _TextPacket(packet.get_remaining_payload())
    )
