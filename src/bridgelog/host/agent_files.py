"""The agent's files, on the daemon's own disk or through the relay that carries them."""

import asyncio
import errno
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from bridgelog.core.calls import FileProxy
from bridgelog.host.file_operations import OPERATIONS

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Entry:
    mode: int
    size: int
    owner: tuple[int, int] | None = None

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)


@dataclass(frozen=True, slots=True)
class Disk:
    """Checks no path: `Workspace` does. A method may wait for the relay, so never call one on the event loop."""

    carrier: FileProxy | None

    async def run(self, work: Callable[[], _T]) -> _T:
        """For brief work that calls the other methods. It takes effect in the order asked, even if cancelled."""
        return await asyncio.wrap_future(self.carrier.submit(work)) if self.carrier else work()

    def perform(self, operation: str, *arguments: object) -> Any:
        if self.carrier:
            return self.carrier.perform(operation, arguments)
        return OPERATIONS[operation](*arguments)

    def absolute(self, folder: Path, path: str) -> str:
        """Links are not followed."""
        return os.path.abspath(folder / str(self.perform("expand", path)))

    def real(self, folder: Path, path: str | Path) -> Path:
        return Path(self.perform("real", str(folder), str(path)))

    def status(self, path: str | Path) -> Entry:
        return _entry(*self.perform("status", str(path)))

    def find(self, path: str | Path) -> Entry | None:
        try:
            return self.status(path)
        except (OSError, ValueError):
            return None

    def is_folder(self, path: str | Path) -> bool:
        return bool((found := self.find(path)) and found.is_folder)

    def is_file(self, path: str | Path) -> bool:
        return bool((found := self.find(path)) and found.is_file)

    def list(self, folder: Path) -> dict[str, Entry]:
        """Links are not followed."""
        entries = {name: _entry(*fields) for name, fields in self.perform("list", str(folder)).items()}
        # kubectl's copy of the files is built from these names, on the daemon's disk.
        if any(name in ("", ".", "..") or "/" in name for name in entries):
            raise OSError(errno.EINVAL, "Not a folder's listing")
        return entries

    def open(self, path: Path) -> BinaryIO:
        return open(_regular(self.perform("open", str(path))), "rb")

    def create(self, path: str) -> BinaryIO:
        return open(_regular(self.perform("create", path)), "wb")


def _entry(mode: int, size: int, user: int, group: int) -> Entry:
    return Entry(mode, size, (user, group))


def _regular(descriptor: int) -> int:
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
