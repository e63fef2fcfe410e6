"""What an `ssh_transfer` does on any kind of connection: its card, its copy, its stop and its reply."""

import asyncio
from abc import abstractmethod
from contextlib import suppress
from typing import Any

from bridgelog.calls import CallFailure, Cause, Facts
from bridgelog.connectors.contract import Job, Outcome, Output, Preview
from bridgelog.connectors.copier import Copier, Item
from bridgelog.connectors.local_files import LocalFiles
from bridgelog.connectors.sides import printable
from bridgelog.connectors.transfer import TransferArguments
from bridgelog.connectors.transfer_effects import DownloadEffects, upload_action
from bridgelog.connectors.trees import Tree

_CLEAN_UP_SECONDS = 8
_SKIPPED_NAMED = 20


class CopyingJob(Job):
    streams = False

    def __init__(self, arguments: TransferArguments, local: LocalFiles | DownloadEffects) -> None:
        self.facts = Facts(arguments.summary)
        self.actions = (
            [upload_action(arguments, local.is_folder)] if isinstance(local, LocalFiles) else local.actions
        )
        self._local = local
        self._copier: Copier | None = None
        self._copying: asyncio.Task[None] | None = None
        self._stopped = False

    async def preview(self) -> Preview:
        return await self._local.preview() if isinstance(self._local, LocalFiles) else self._local.preview()

    async def run(self, output: Output) -> Outcome:
        if isinstance(self._local, LocalFiles):
            return await self._upload(self._local, output)
        return await self._download(self._local, output)

    async def stop(self) -> bool:
        self._stopped = True
        if not self._copying or not self._copier:
            return True
        self._copying.cancel()
        await asyncio.wait([self._copying])
        return not self._copier.partial

    @abstractmethod
    async def _upload(self, files: LocalFiles, output: Output) -> Outcome: ...

    @abstractmethod
    async def _download(self, effects: DownloadEffects, output: Output) -> Outcome: ...

    async def _copy(self, copier: Copier, items: list[Item], tree: Tree) -> Outcome:
        if self._stopped:
            raise CallFailure(Cause.CANCELLED, "The transfer was stopped before it started.")
        self._copier, self._copying = copier, asyncio.create_task(_copy_and_clean_up(copier, items))
        await self._copying
        fields: dict[str, Any] = {"files": copier.files, "bytes": copier.bytes}
        if tree.skipped:
            fields["skipped"] = [printable(path)[-300:] for path in tree.skipped[:_SKIPPED_NAMED]]
            fields["note"] = (
                f"{len(tree.skipped)} skipped: special files, links to folders, broken links, "
                "and anything outside the allowed folders."
            )
        return Outcome(fields=fields)


async def _copy_and_clean_up(copier: Copier, items: list[Item]) -> None:
    try:
        await copier.copy(items)
    except CallFailure as failure:
        if not copier.files:
            raise
        raise CallFailure(
            failure.cause, f"{failure.reason} Files copied before that: {copier.files}."
        ) from failure
    finally:
        # What cannot be removed stays in `copier.partial`, and must not hide why the copy ended.
        with suppress(Exception):
            await asyncio.wait_for(copier.clean_up(), _CLEAN_UP_SECONDS)
