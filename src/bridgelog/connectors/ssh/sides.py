"""The server's end of a transfer, over SFTP."""

import stat
from collections.abc import AsyncIterator, Hashable, Sequence
from contextlib import asynccontextmanager, suppress

import asyncssh

from bridgelog.connectors.sides import Read, Replacement, Side, State, Write, blaming
from bridgelog.connectors.ssh.overwriting import (
    UNSUPPORTED,
    RunScript,
    overwrite_by_sftp,
    overwrite_by_shell,
    rename,
)
from bridgelog.policy.disk import Entry


class RemoteSide(Side):
    # SFTP starts in the home folder.
    spare_folders = (".", "/tmp")

    def __init__(self, sftp: asyncssh.SFTPClient, run_script: RunScript, machine: Hashable) -> None:
        self.machine = machine
        self._sftp = sftp
        self._run_script = run_script

    async def locate(self, path: str) -> tuple[str, Entry | None]:
        try:
            entry = _remote_entry(await self._sftp.lstat(path))
            if stat.S_ISLNK(entry.mode):
                path = str(await self._sftp.realpath(path))
                entry = _remote_entry(await self._sftp.stat(path))
        except asyncssh.SFTPNoSuchFile:
            return path, None
        return path, entry

    async def real_path(self, path: str) -> str:
        """Absolute, and with the links of its parent folders followed too."""
        return str(await self._sftp.realpath(path))

    async def list(self, folder: str) -> dict[str, Entry]:
        entries = {str(each.filename): _remote_entry(each.attrs) async for each in self._sftp.scandir(folder)}
        return {name: entry for name, entry in entries.items() if name not in (".", "..")}

    async def make_folder(self, path: str, mode: int) -> None:
        await self._sftp.mkdir(path, asyncssh.SFTPAttrs(permissions=mode))

    @asynccontextmanager
    async def reading(self, path: str) -> AsyncIterator[Read]:
        file = await self._sftp.open(path, "rb", block_size=0)
        # After a failure the session's end closes the file, where waiting for the server might hang.
        yield file.read
        await file.close()

    @asynccontextmanager
    async def creating(self, path: str, like: Entry) -> AsyncIterator[Write]:
        file = await self._sftp.open(path, "xb", asyncssh.SFTPAttrs(permissions=0o600), block_size=0)
        yield file.write
        # Some file systems have no modes.
        with suppress(*UNSUPPORTED):
            await file.chmod(like.mode & 0o777)
        await file.close()

    async def rename(self, source: str, destination: str) -> None:
        await rename(self._sftp, source, destination)

    async def overwrite(self, files: Sequence[Replacement]) -> None:
        with blaming("write", files[0].path, self):
            await overwrite_by_shell(self._sftp, self._run_script, files)
        for file in files:
            if file.state is State.UNTOUCHED:
                with blaming("write", file.path, self):
                    await overwrite_by_sftp(self._sftp, file)

    async def discard(self, path: str) -> None:
        with suppress(asyncssh.SFTPNoSuchFile):
            await self._sftp.remove(path)

    async def discard_folder(self, path: str) -> None:
        with suppress(asyncssh.SFTPError):
            await self._sftp.rmdir(path)

    def explain(self, error: Exception) -> str | None:
        match error:
            case asyncssh.SFTPConnectionLost() | asyncssh.SFTPNoConnection():
                return None
            case asyncssh.SFTPFailure():
                return f"{error.reason} on the server, whose disk may be full"
            case asyncssh.SFTPNoSuchFile():
                return "no such file or folder on the server"
            case asyncssh.SFTPError():
                return f"{error.reason} on the server"
        return None


def _remote_entry(attrs: asyncssh.SFTPAttrs) -> Entry:
    owner = None if attrs.uid is None or attrs.gid is None else (attrs.uid, attrs.gid)
    return Entry(attrs.permissions or 0, attrs.size or 0, owner)
