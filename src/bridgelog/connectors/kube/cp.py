"""The local end of `kubectl cp`."""

import asyncio
import os
from dataclasses import replace
from pathlib import Path

from bridgelog.connectors.contract import Preview
from bridgelog.connectors.kube.invocation import KubectlInvocation
from bridgelog.connectors.local_files import LocalFiles
from bridgelog.core.calls import CallFailure, Cause
from bridgelog.guards.workspace import Workspace

_CHUNK = 1024 * 1024


class Copy:
    def __init__(self, call: KubectlInvocation, workspace: Workspace) -> None:
        if sorted(":" in each for each in call.operands) != [False, True]:
            raise CallFailure(Cause.BAD_ARGUMENTS, "`cp` takes one local path and one `POD:PATH`.")
        self._call = call
        self._workspace = workspace
        self._source, self._destination = call.operands
        self._upload = None if ":" in self._source else LocalFiles(workspace, self._source)

    async def preview(self) -> Preview:
        if self._upload:
            return await self._upload.preview()
        place = self._place()
        return Preview([f"It replaces {place} on this machine."] if place.is_file() else [])

    async def stage(self, root: Path) -> KubectlInvocation:
        """The call to run, with an upload copied under `root`."""
        if not self._upload:
            return replace(self._call, before_dashes=(self._source, str(self._place())), after_dashes=())
        tree, filesystem = await self._upload.source()
        top = str(root / os.path.basename(os.path.abspath(self._workspace.session.cwd / self._source)))
        for member in tree.members:
            copy, size = Path(member.under(top)), member.entry.size
            if member.entry.is_folder:
                copy.mkdir(exist_ok=True)
                continue
            async with filesystem.reading(member.path) as read:
                with copy.open("wb") as file:
                    for offset in range(0, size, _CHUNK):
                        await asyncio.to_thread(file.write, await read(_CHUNK, offset))
            copy.chmod(member.entry.mode & 0o777)
        return replace(self._call, before_dashes=(top, self._destination), after_dashes=())

    def _place(self) -> Path:
        self._workspace.files.require_direct_access(
            "Bridgelog runs as its own OS user, so `cp` from a pod would write to the daemon's disk and not "
            "yours. Read the file with `exec POD -- cat FILE` instead."
        )
        place = self._workspace.resolve(self._destination)
        # kubectl would write through any link that is already in the folder.
        if place.is_dir() and any(place.iterdir()):
            raise CallFailure(
                Cause.LOCAL_PATH, f"{place} is a folder that is not empty. Name a file, or a new folder."
            )
        return place
