"""The file that holds one change's undo data.

It is a series of frames: a length, a nonce and a piece encrypted with AES-GCM. Each is bound to its change and its
offset. The last is the manifest, which has the job's state and the offsets of each part's pieces.
"""

import asyncio
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from bridgelog.core.errors import BridgelogError

_LENGTH_BYTES = 4
_NONCE_BYTES = 12


def seal(key: bytes, plain: bytes, place: str) -> bytes:
    """Encrypts data so that it opens only for the same `place`."""
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, plain, place.encode())


def unseal(key: bytes, sealed: bytes, place: str) -> bytes | None:
    """Returns None for data that is damaged, or that another key or place sealed."""
    try:
        return AESGCM(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], place.encode())
    except (InvalidTag, ValueError):
        return None


def sync(*paths: Path) -> None:
    """Waits until these files and folders are on the disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class UndoWriter:
    """Writing raises `OSError`."""

    def __init__(self, path: Path, key: bytes) -> None:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        self.path = path
        self.size = 0
        self._key = key
        self._file = os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb")
        self._parts: dict[str, list[int]] = {}

    def append(self, part: str, piece: bytes) -> None:
        self._parts.setdefault(part, []).append(self._append_frame(piece))

    def append_manifest(self, state: Mapping[str, Any]) -> int:
        """Returns the manifest's offset. An earlier manifest stays valid."""
        offset = self._append_frame(json.dumps({"state": dict(state), "parts": self._parts}).encode())
        self._file.flush()
        return offset

    async def sync(self) -> None:
        await asyncio.to_thread(sync, self.path, self.path.parent)

    def erase(self) -> None:
        self.close()
        # One that stays is removed when the next daemon starts.
        with suppress(OSError):
            self.path.unlink()

    def close(self) -> None:
        # Only pieces that no manifest names can still be in the buffer.
        with suppress(OSError):
            self._file.close()

    def _append_frame(self, plain: bytes) -> int:
        offset = self.size
        sealed = seal(self._key, plain, f"{self.path.name}:{offset}")
        self._file.writelines((len(sealed).to_bytes(_LENGTH_BYTES), sealed))
        self.size += _LENGTH_BYTES + len(sealed)
        return offset


class UndoReader:
    """An `UndoData`. It holds the file open, so that an expiry cannot take the data from a running undo."""

    def __init__(self, path: Path, key: bytes, manifest_offset: int) -> None:
        """Reads and checks the whole file. Raises `BridgelogError` if any of it is missing or damaged."""
        self._path = path
        self._key = key
        try:
            self._file = path.open("rb", buffering=0)
        except OSError as error:
            raise BridgelogError(f"Its undo data, {path}, cannot be read: {error.strerror}.") from error
        try:
            self._size = os.fstat(self._file.fileno()).st_size
            manifest = json.loads(self._frame(manifest_offset))
            self.state: Mapping[str, Any] = manifest["state"]
            self._parts: dict[str, list[int]] = manifest["parts"]
            for offsets in self._parts.values():
                for offset in offsets:
                    self._frame(offset)
        except BaseException:
            self.close()
            raise

    def read(self, part: str) -> Iterator[bytes]:
        return map(self._frame, self._parts.get(part, ()))

    def close(self) -> None:
        self._file.close()

    def _frame(self, offset: int) -> bytes:
        length = int.from_bytes(os.pread(self._file.fileno(), _LENGTH_BYTES, offset))
        sealed = os.pread(self._file.fileno(), min(length, self._size), offset + _LENGTH_BYTES)
        plain = unseal(self._key, sealed, f"{self._path.name}:{offset}")
        if plain is None:
            raise BridgelogError(f"Its undo data, {self._path}, is damaged or was saved with another vault.")
        return plain
