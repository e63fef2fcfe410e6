"""Gathers the pieces of files into what is stored at once."""

import time
from collections.abc import Iterable, Iterator

from bridgelog.agent_clis.importing.files import Job, Piece, pieces
from bridgelog.telemetry.facts import Sighting
from bridgelog.telemetry.hashing import Hasher
from bridgelog.telemetry.ledger import drafts

# Live events may have to wait while a batch is read and stored. A larger one also outgrows the processor's cache.
_SIGHTINGS_A_BATCH = 500
_PIECES_A_BATCH = 200
_SECONDS_A_BATCH = 0.5

# The pieces' sightings have moved into the bytes, which `drafts.unpack` reads.
Batch = tuple[list[Piece], bytes]


def batches(jobs: Iterable[Job], hasher: Hasher, person: int) -> Iterator[Batch]:
    batch: list[Piece] = []
    sightings: list[Sighting] = []
    due = time.monotonic() + _SECONDS_A_BATCH
    for piece in pieces(jobs, hasher):
        batch.append(piece)
        sightings += piece.sightings
        piece.sightings = []
        if len(sightings) >= _SIGHTINGS_A_BATCH or len(batch) >= _PIECES_A_BATCH or time.monotonic() > due:
            yield batch, drafts.pack(sightings, person)
            batch, sightings, due = [], [], time.monotonic() + _SECONDS_A_BATCH
    if batch:
        yield batch, drafts.pack(sightings, person)
