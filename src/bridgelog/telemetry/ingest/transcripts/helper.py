"""Other processes that read the files of a big import while the first one stores their facts."""

import gc
import os
import signal
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing import get_context
from multiprocessing.connection import Connection, Pipe, wait

from bridgelog.core.errors import BridgelogError
from bridgelog.host.cpus import usable_cores
from bridgelog.telemetry.hashing import Hasher
from bridgelog.telemetry.ingest.transcripts.batches import Batch, batches
from bridgelog.telemetry.ingest.transcripts.files import Job
from bridgelog.telemetry.ledger import prices

# The pipe holds less than a batch, so without these each process would wait for the other's slow batches.
_BATCHES_AHEAD = 16
# Reading can be more work than storing, but not twice as much.
_MOST_HELPERS = 2
# Storing cannot be shared, so it goes first where cores are few.
_NICENESS = 10
# Together they fit the smallest pipe.
_MOST_TICKETS, _TICKET_BYTES = 1024, 4


def collect_seldom() -> None:
    """For a process that only imports. A batch is many small objects without cycles, which Python keeps scanning."""
    gc.freeze()
    gc.set_threshold(1_000_000)


def batches_with_helpers(jobs: list[Job], hasher: Hasher, person: int) -> Generator[Batch, None, None]:
    """A file's pieces come in order. This forks, so it is for a process that has no other thread.

    This process reads too while it has nothing to store, which costs less than one more helper on the same cores.
    """
    pipes: list[Connection] = []
    with ExitStack() as stack:
        # Each fork gets a copy of this, and reads the files that it is the first to take.
        read = batches(stack.enter_context(_shared(jobs)), hasher, person)
        for _ in range(min(_MOST_HELPERS, usable_cores() - 1)):
            pipes.append(stack.enter_context(_helper(read, pipes)))
        prices.load_list()
        while pipes:
            if not wait(pipes, 0) and (batch := next(read, None)):
                yield batch
            else:
                yield from _received(pipes)
        yield from read


@contextmanager
def _shared(jobs: list[Job]) -> Iterator[Iterator[Job]]:
    """Each ticket in a pipe goes to one of the processes that read it, with no lock that a killed one could keep."""
    step = len(jobs) // _MOST_TICKETS + 1
    source, sink = os.pipe()
    with open(source, "rb", buffering=0) as tickets:
        with open(sink, "wb") as dispenser:
            dispenser.writelines(first.to_bytes(_TICKET_BYTES) for first in range(0, len(jobs), step))
        firsts = map(int.from_bytes, iter(partial(tickets.read, _TICKET_BYTES), b""))
        yield (job for first in firsts for job in jobs[first : first + step])


def _received(pipes: list[Connection]) -> Iterator[Batch]:
    """Waits for a helper. One that has finished leaves `pipes`."""
    try:
        ready = wait(pipes)
        for pipe in [each for each in pipes if each in ready]:
            if batch := pipe.recv():
                yield batch
            else:
                pipes.remove(pipe)
    except (EOFError, OSError) as error:
        raise BridgelogError("A process that reads the transcripts died. Import again to go on.") from error


@contextmanager
def _helper(read: Iterator[Batch], others: list[Connection]) -> Iterator[Connection]:
    """It ends when the pipe closes. A fork, since a new interpreter would take a third of a second to start."""
    ours, theirs = Pipe(duplex=False)

    def serve() -> None:
        # The importer answers Ctrl-C and Ctrl-Z, and may need this process to end its transaction first.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTSTP, signal.SIG_IGN)
        os.nice(_NICENESS)
        for pipe in (ours, *others):
            pipe.close()
        with suppress(ConnectionError):
            _send(read, theirs)

    process = get_context("fork").Process(target=serve, daemon=True)
    with theirs:
        process.start()
    try:
        with ours:
            yield ours
    finally:
        process.join()


def _send(read: Iterator[Batch], importer: Connection) -> None:
    sending: deque[Future[None]] = deque()
    with ThreadPoolExecutor(1) as sender:
        for batch in read:
            sending.append(sender.submit(importer.send, batch))
            if len(sending) > _BATCHES_AHEAD:
                sending.popleft().result()
    for sent in sending:
        sent.result()
    importer.send(None)
