"""The base job of `ssh_transfer` for every connector: it previews, runs and stops a copy, and builds its reply."""

import asyncio
from abc import abstractmethod
from contextlib import suppress
from typing import Any

from bridgelog.connectors.contract import Job, Outcome, Output, Preview
from bridgelog.connectors.local_files import LocalFiles
from bridgelog.connectors.transfer.actions import DownloadEffects, upload_action
from bridgelog.connectors.transfer.copier import Copier, CopyItem
from bridgelog.connectors.transfer.filesystem import State, printable
from bridgelog.connectors.transfer.tool import TransferArguments
from bridgelog.connectors.transfer.tree import Tree
from bridgelog.core.calls import CallFailure, Cause, Facts

_CLEAN_UP_SECONDS = 8
_MOST_NAMED = 20


class TransferJob(Job):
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
        if not self._copier.is_overwriting:
            self._copying.cancel()
        await asyncio.wait([self._copying])
        return not self._copier.partial and not self._copier.replacements(State.WRITING)

    @abstractmethod
    async def _upload(self, files: LocalFiles, output: Output) -> Outcome: ...

    @abstractmethod
    async def _download(self, effects: DownloadEffects, output: Output) -> Outcome: ...

    async def _copy(self, copier: Copier, items: list[CopyItem], tree: Tree) -> Outcome:
        if self._stopped:
            raise CallFailure(Cause.CANCELLED, "The transfer was stopped before it started.")
        self._copier, self._copying = copier, asyncio.create_task(_copy_and_clean_up(copier, items))
        try:
            await asyncio.shield(self._copying)
        except asyncio.CancelledError:
            # Giving up now would leave a file half written.
            if not copier.is_overwriting:
                self._copying.cancel()
            await self._copying
        fields: dict[str, Any] = {"files": copier.files, "bytes": copier.bytes}
        if tree.skipped:
            fields["skipped"] = [printable(path)[-300:] for path in tree.skipped[:_MOST_NAMED]]
            fields["note"] = (
                f"{len(tree.skipped)} skipped: special files, links to folders, broken links, "
                "and anything outside the allowed folders."
            )
        if renamed := copier.replacements(State.RENAMED):
            names = printable(", ".join(each.path for each in renamed[:_MOST_NAMED]))
            note = (
                f"Replaced by a rename, as a running program must be: {names}. "
                "Any other hard link or bind mount has the old one."
            )
            fields["note"] = f"{fields.get('note', '')} {note}".strip()
        return Outcome(fields=fields)


def describe_unfinished(copier: Copier) -> str:
    """Names the files that may be half written and their staged copies, or is empty if there are none."""
    if not (files := copier.replacements(State.WRITING)):
        return ""
    pairs = ", ".join(f"{each.path} (from {each.staged})" for each in files[:_MOST_NAMED])
    more = f" and {len(files) - _MOST_NAMED} more" if len(files) > _MOST_NAMED else ""
    return printable(
        f"Not known to be whole: {pairs}{more}. The staged copy has all the new content, and stays until it is copied."
    )


async def _copy_and_clean_up(copier: Copier, items: list[CopyItem]) -> None:
    try:
        await copier.copy(items)
    except CallFailure as failure:
        copied = f"Files copied before that: {copier.files}." if copier.files else ""
        reason = " ".join(filter(None, (failure.reason, copied, describe_unfinished(copier))))
        raise CallFailure(failure.cause, reason) from failure
    finally:
        # What cannot be removed stays in `copier.partial`, and must not hide why the copy ended.
        with suppress(Exception):
            await asyncio.wait_for(copier.clean_up(), _CLEAN_UP_SECONDS)
