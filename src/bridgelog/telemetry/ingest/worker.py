"""The worker process. Its standard input is a socket to the daemon, and it ends when that does."""

import gc
import os
import pickle
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING

from bridgelog.core.errors import BridgelogError
from bridgelog.host.home import Home
from bridgelog.telemetry.ingest.failures import explained
from bridgelog.telemetry.ingest.messages import LENGTH, Answer, Question, Round, framed

if TYPE_CHECKING:
    from bridgelog.telemetry.export.registry import Export
    from bridgelog.telemetry.export.scheduler import Scheduler
    from bridgelog.telemetry.ingest.writer import Inbox

_NICENESS = 8
_QUERY_THREADS = 2
# A batch makes many objects and no cycles, so the default of 700 would only walk them again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
# A query needs the interpreter for each row, and by default would wait 5 ms for it while ingest runs.
_SWITCH_SECONDS = 0.0005
# For the answers to exports that are under way at the end. A batch that gets none is sent again.
_PARTING_SECONDS = 3


class Worker:
    def __init__(self, home: Home, link: socket.socket) -> None:
        self._home = home
        self._link = link
        self._sending = threading.Lock()
        self._ending = threading.Event()
        self._inbox: Inbox = SimpleQueue()
        self._queries = ThreadPoolExecutor(_QUERY_THREADS)
        # Its own thread, since a receiver may keep it waiting.
        self._rounds = ThreadPoolExecutor(1)

    def run(self) -> None:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        # Imported only now, so that the time this takes is spent at low priority too.
        from bridgelog.telemetry.ingest.writer import Writer

        writer = Writer(self._home, self._answer)
        gc.freeze()
        threading.Thread(target=self._receive, daemon=True).start()
        writer.run(self._inbox)

    def _receive(self) -> None:
        try:
            with self._link.makefile("rb") as incoming, suppress(ConnectionError):
                while len(header := incoming.read(LENGTH.size)) == LENGTH.size:
                    (size,) = LENGTH.unpack(header)
                    if len(data := incoming.read(size)) < size:
                        break
                    number, request = pickle.loads(data)
                    if isinstance(request, Question):
                        self._queries.submit(self._look_up, number, request)
                    elif isinstance(request, Round):
                        self._rounds.submit(self._make_round, number)
                    else:
                        self._inbox.put((number, request))
        finally:
            self._queries.shutdown(wait=False, cancel_futures=True)
            self._ending.set()
            self._inbox.put(None)

    def _look_up(self, number: int, question: Question) -> None:
        from bridgelog.telemetry.queries.reading import reading

        try:
            with reading(self._home) as database:
                value = question.function(database, *question.arguments, **question.keywords)
            self._answer(Answer(number, value))
        except Exception as error:
            self._answer(Answer(number, error=explained(error)))

    @cached_property
    def _exports(self) -> "Scheduler":
        from bridgelog.telemetry.export.scheduler import Scheduler

        return Scheduler(self._home, self._ending, _log_failure)

    def _make_round(self, number: int) -> None:
        try:
            self._answer(Answer(number, self._exports.run_due()))
        except Exception as error:
            # Python starts no thread once it is ending, and nobody waits for this answer then.
            if not self._ending.is_set():
                self._answer(Answer(number, error=explained(error)))

    def _answer(self, answer: Answer) -> None:
        message = framed(answer)
        with self._sending, suppress(ConnectionError):
            self._link.sendall(message)


def _log_failure(export: "Export", error: Exception) -> None:
    print(f"The export {export.name} was not sent: {explained(error)}", file=sys.stderr, flush=True)


def _give_way_to_calls() -> None:
    os.nice(_NICENESS)
    # Linux may share the processors out by session first, and this process has a session to itself.
    with suppress(OSError):
        Path("/proc/self/autogroup").write_text(str(_NICENESS))


if __name__ == "__main__":
    _give_way_to_calls()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        Worker(Home(Path(sys.argv[1])), socket.socket(fileno=0)).run()
    except BridgelogError as error:
        sys.exit(str(error))
    # Python now waits for every thread, and a hung receiver would keep one.
    parting = threading.Timer(_PARTING_SECONDS, os._exit, (0,))
    parting.daemon = True
    parting.start()
