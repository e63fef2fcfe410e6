"""In the worker: the one thread that writes. Deliveries that are waiting share a commit."""

import sqlite3
import sys
import time
from collections.abc import Callable
from queue import SimpleQueue

from bridgelog.host.home import Home
from bridgelog.store.clock import may_expire
from bridgelog.telemetry import native
from bridgelog.telemetry.hashing import Hasher
from bridgelog.telemetry.ingest.failures import explained
from bridgelog.telemetry.ingest.messages import Answer, Carried, Transcripts, Write
from bridgelog.telemetry.ingest.parsing import Unpacked, Unpacker
from bridgelog.telemetry.ingest.transcripts.carried import import_load
from bridgelog.telemetry.ingest.transcripts.run import import_paths
from bridgelog.telemetry.ledger.batch import hearings
from bridgelog.telemetry.ledger.store import Ledger

# The daemon bounds what it sends. None is the end.
Inbox = SimpleQueue[tuple[int, Write] | None]

# The first of a group waits no longer than this for the others to be unpacked.
_GROUP_SECONDS = 0.1
_EXPIRY_SECONDS = 3600


class Writer:
    def __init__(self, home: Home, answer: Callable[[Answer], None]) -> None:
        self._home = home
        self._answer = answer
        self._hasher = Hasher.of(home)
        self._ledger = Ledger(home)
        self._unpacker = Unpacker(home, self._hasher)
        self._expired_at = 0.0

    def run(self, inbox: Inbox) -> None:
        group: dict[int, Unpacked] = {}
        while job := inbox.get():
            number, request = job
            if not group:
                due = time.monotonic() + _GROUP_SECONDS
            try:
                if isinstance(request, Transcripts):
                    import_paths(self._ledger, self._hasher, request.paths, request.person, live=True)
                    self._answer(Answer(number))
                elif isinstance(request, Carried):
                    receipt = import_load(
                        self._ledger, self._hasher, request.load, request.data, request.person
                    )
                    self._answer(Answer(number, receipt))
                else:
                    group[number] = self._unpacker.unpack(request)
            except Exception as error:
                self._answer(Answer(number, error=explained(error)))
            if inbox.empty() or time.monotonic() > due:
                self._commit(group)
                group = {}
                self._expire_if_due()
        self._commit(group)
        self._ledger.close()

    def _commit(self, group: dict[int, Unpacked]) -> None:
        if not group:
            return
        try:
            heard = [hearing for each in group.values() for hearing in hearings(each.facts, each.person)]
            with self._ledger.writing():
                self._ledger.add_heard(heard)
                for each in group.values():
                    native.add(self._ledger.database, each.kept, each.person)
                    native.count(self._ledger.database, each.senders.values())
        except Exception as error:
            # A full disk or a lock is nobody's fault. Anything else must not fail a delivery that is sound.
            if len(group) == 1 or isinstance(error, sqlite3.OperationalError):
                for number in group:
                    self._answer(Answer(number, error=explained(error)))
            else:
                for number, each in group.items():
                    self._commit({number: each})
        else:
            for number, each in group.items():
                self._answer(Answer(number, each.answer))

    def _expire_if_due(self) -> None:
        if abs((now := time.time()) - self._expired_at) > _EXPIRY_SECONDS:
            self._expired_at = now
            if not may_expire(self._home, now):
                return
            try:
                self._ledger.expire(now)
                with self._ledger.writing():
                    native.expire(self._ledger.database, now)
            except sqlite3.OperationalError as error:
                print(f"Old events could not be removed: {error}.", file=sys.stderr, flush=True)
