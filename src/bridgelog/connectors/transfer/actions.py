"""What a transfer would do, as the guard needs to know it."""

import asyncio
import posixpath
from collections.abc import Callable, Collection, Iterable

from bridgelog.connectors.contract import Preview
from bridgelog.connectors.transfer.filesystem import printable
from bridgelog.connectors.transfer.tool import TransferArguments
from bridgelog.connectors.transfer.tree import Tree
from bridgelog.core.actions import Action, Effect, Word
from bridgelog.guards.shell.credentials import is_credential_path
from bridgelog.guards.shell.forbidden import is_disk
from bridgelog.guards.workspace import Workspace

_NAMED_IN_A_SENTENCE = 3
_NAMED_ON_THE_CARD = 1000


def normalised(remote_path: str) -> str:
    """Removes `.`, `..` and extra slashes, so that a path cannot escape a rule for one folder."""
    if remote_path == "~" or remote_path.startswith("~/"):
        return f"~/{posixpath.normpath('.' + remote_path[1:])}".removesuffix("/.")
    return posixpath.normpath(remote_path).replace("//", "/")


def upload_action(arguments: TransferArguments, is_folder: bool = False) -> Action:
    path = normalised(arguments.remote_path)
    if is_disk(path, "~"):
        why = f"It would overwrite the disk {path}."
        return Action(Effect.FORBIDDEN, "transfer.disk-device", why, ("upload", path))
    # Only the server knows whether the destination is a folder that receives the source.
    inside = normalised(posixpath.join(path, posixpath.basename(arguments.local_path.rstrip("/"))))
    aliases: tuple[tuple[Word, ...], ...] = (("upload", inside),)
    # A folder replaces files at any depth, so a grant for one is for that folder and that destination.
    variant = (arguments.local_path, path) if is_folder else ()
    return Action(
        Effect.WRITE, "transfer.upload", f"It uploads to {path}.", ("upload", path), aliases, variant=variant
    )


class DownloadEffects:
    """The guard's actions for a download: first from its arguments, then from the server's listing."""

    def __init__(
        self,
        arguments: TransferArguments,
        workspace: Workspace,
        is_credential: Callable[[str], bool] = is_credential_path,
    ) -> None:
        self._workspace = workspace
        self._is_credential = is_credential
        self._path = normalised(arguments.remote_path)
        self._names_credential = is_credential(self._path)
        self._credentials = {self._path} if self._names_credential else set()
        place = workspace.resolve(arguments.local_path)
        if workspace.files.is_folder(place):
            place /= posixpath.basename(arguments.remote_path)
        # The real paths of the local files that it is known to replace.
        self.replaced = self._existing([str(place)])

    @property
    def actions(self) -> list[Action]:
        words = ("download", self._path)
        found = []
        if self._credentials:
            why = f"It downloads credentials, which are not masked: {_some(self._credentials)}."
            found.append(Action(Effect.WRITE, "transfer.credential-file", why, words))
        if self.replaced:
            why = f"It replaces {_some(self.replaced)} on this machine."
            found.append(Action(Effect.WRITE, "transfer.replaces-local-file", why, words))
        return found or [Action(Effect.READ, "transfer.download", f"It downloads {self._path}.", words)]

    def preview(self) -> Preview:
        lists = {"Credential files": self._credentials, "Local files replaced": self.replaced}
        return Preview(
            details={
                label: _some(paths, _NAMED_ON_THE_CARD)
                for label, paths in lists.items()
                if len(paths) > _NAMED_IN_A_SENTENCE
            }
        )

    async def grow(self, tree: Tree, real_top: str, destinations: Iterable[str]) -> bool:
        """Adds what the listing shows, and returns whether any of it is new to the guard."""
        credentials = await asyncio.to_thread(self._find_credentials, tree, real_top)
        replaced = await asyncio.to_thread(self._existing, destinations)
        grew = not (credentials <= self._credentials and replaced <= self.replaced)
        self._credentials |= credentials
        self.replaced |= replaced
        return grew

    def _find_credentials(self, tree: Tree, real_top: str) -> set[str]:
        """Finds credential files, by the requested name and by the name that its links lead to."""
        if self._names_credential:
            return set()
        found = set()
        for file in tree.files:
            name = file.under(self._path)
            if self._is_credential(name):
                found.add(name)
            elif real := next(filter(self._is_credential, (file.under(real_top), file.path)), None):
                found.add(f"{name} -> {real}")
        return found

    def _existing(self, paths: Iterable[str]) -> set[str]:
        return {str(self._workspace.resolve(path)) for path in paths if self._workspace.files.is_file(path)}


def _some(paths: Collection[str], most: int = _NAMED_IN_A_SENTENCE) -> str:
    named = printable(", ".join(sorted(paths)[:most]))
    return named if len(paths) <= most else f"{named} and {len(paths) - most:,} more"
