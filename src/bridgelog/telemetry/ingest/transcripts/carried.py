"""The daemon's side of `carrying`."""

import os
from pathlib import Path

from bridgelog.telemetry.hashing import Hasher
from bridgelog.telemetry.ingest.transcripts.carrying import Load, Receipt
from bridgelog.telemetry.ingest.transcripts.files import carried_piece
from bridgelog.telemetry.ledger import bookmarks
from bridgelog.telemetry.ledger.bookmarks import Bookmark
from bridgelog.telemetry.ledger.store import Ledger


def import_load(ledger: Ledger, hasher: Hasher, load: Load, data: bytes, person: int) -> Receipt:
    name = hasher([person, load.path, str(load.inode)])
    mark = bookmarks.load(ledger.database, name) if load.offset != 0 else Bookmark()
    if load.offset is None:
        return Receipt(mark.offset, mark.reader is not None)
    mark.offset = load.offset
    # Readers learn from a file's name, and look for a note beside it. Nothing can be opened below a device.
    piece = carried_piece(Path(f"{os.devnull}/{load.path}"), mark, data, hasher)
    with ledger.writing():
        ledger.add(piece.observations, person, imported=load.imported)
        bookmarks.save(ledger.database, name, piece.bookmark)
    return Receipt(piece.bookmark.offset, piece.bookmark.reader is not None, piece.lines, piece.bad_lines)
