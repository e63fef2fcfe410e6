"""The format version of `vault.json`, which can be checked without loading the ciphers."""

from contextlib import suppress
from pathlib import Path

import msgspec

from bridgelog.core.errors import NewerHomeError

FORMAT_VERSION = 1


class _Header(msgspec.Struct):
    version: int


def refuse_newer_vault(path: Path) -> None:
    with suppress(OSError):
        if is_newer(path.read_bytes()):
            raise NewerHomeError(path)


def is_newer(content: bytes) -> bool:
    try:
        return msgspec.json.decode(content, type=_Header, strict=False).version > FORMAT_VERSION
    except (msgspec.DecodeError, RecursionError):
        return False
