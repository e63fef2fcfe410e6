"""The transcript folders that the daemon may read by itself: those of the CLIs that `setup` registered here."""

import json
import time
from typing import NamedTuple

from bridgelog.agents.readers import READERS
from bridgelog.host.files import locked, write_atomically
from bridgelog.host.home import Home
from bridgelog.telemetry.hashing import Hasher


class Followed(NamedTuple):
    # Older history is read only by `import`.
    since: float
    folders: list[str]


def followed(home: Home) -> dict[str, Followed]:
    """By the CLI's name."""
    try:
        return {cli: Followed(*entry) for cli, entry in json.loads(home.followed.read_bytes()).items()}
    except FileNotFoundError:
        return {}


def follow_transcripts(home: Home, cli: str, *, undo: bool) -> None:
    """The folders are recorded, because the daemon lacks the variables that move them."""
    if undo and cli not in followed(home):
        return
    reader = next(reader for reader in READERS if reader.name == cli)
    folders = reader(Hasher(b"")).followed_folders()
    with locked(home.create().followed):
        entries = followed(home)
        since = entries.pop(cli).since if cli in entries else time.time()
        if not undo:
            entries[cli] = Followed(since, [str(folder.resolve()) for folder in folders])
        write_atomically(home.followed, json.dumps(entries, indent=2).encode())
