"""Gathers the pieces of files into what is stored at once."""

import time
from collections.abc import Iterable, Iterator

from bridgelog.telemetry.hashing import Hasher
from bridgelog.telemetry.ingest.transcripts.files import Job, Piece, pieces
from bridgelog.telemetry.ledger import drafts
from bridgelog.telemetry.observations import Observation

# Live events may have to wait while a batch is read and stored. A larger one also outgrows the processor's cache.
_SIGHTINGS_A_BATCH = 500
_PIECES_A_BATCH = 200
_SECONDS_A_BATCH = 0.5

# The pieces' sightings have moved into the bytes, which `drafts.unpack` reads.
Batch = tuple[list[Piece], bytes]


def batches(jobs: Iterable[Job], hasher: Hasher, person: int) -> Iterator[Batch]:
    batch: list[Piece] = []
    observations: list[Observation] = []
    due = time.monotonic() + _SECONDS_A_BATCH
    for piece in pieces(jobs, hasher):
        batch.append(piece)
        observations += piece.observations
        piece.observations = []
        if len(observations) >= _SIGHTINGS_A_BATCH or len(batch) >= _PIECES_A_BATCH or time.monotonic() > due:
            yield batch, drafts.pack(observations, person)
            batch, observations, due = [], [], time.monotonic() + _SECONDS_A_BATCH
    if batch:
        yield batch, drafts.pack(observations, person)
