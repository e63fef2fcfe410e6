"""The ledger as the rest of the daemon has it: deliver to it, ask it, and hear when it has changed."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from bridgelog.core.errors import BridgelogError
from bridgelog.host.home import Home
from bridgelog.telemetry.ingest.crew import Crew
from bridgelog.telemetry.ingest.messages import Observations, Question, Round, Write
from bridgelog.telemetry.observations import Observation

# The bridge's own calls go along with any other work. Alone they wait, so that they keep no worker alive.
_HELD_SECONDS = 300
_HELD_SECONDS_WHILE_WATCHED = 1
_MOST_HELD = 1000
_MOST_QUESTIONS = 64
# A hook that has ended may have left its event in the socket's buffer. From there to its handler it takes an
# accept, a transport, a read and a task, each a turn of the event loop.
_TURNS_TO_ARRIVE = 10
_CLOSING_SECONDS = 10

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

logger = logging.getLogger(__name__)


class LedgerClient:
    def __init__(self, home: Home) -> None:
        self._crew = Crew(home)
        self._held: list[tuple[int, Observation]] = []
        self._release_timer: asyncio.TimerHandle | None = None
        self._underway: set[asyncio.Task[Any]] = set()
        self._listeners: list[tuple[Callable[[], None], bool]] = []
        self._questions = 0
        self.changed_at = 0.0
        # While this stays the same, so does the ledger.
        self.changes = 0

    async def ask(
        self,
        function: Callable[Concatenate[sqlite3.Connection, Parameters], Result],
        *arguments: Parameters.args,
        **keywords: Parameters.kwargs,
    ) -> Result:
        """Runs a module's function in the worker, on a read-only connection with a deadline.

        It does not wait for ingest: `flush` first, to see all that was accepted. A `BridgelogError` comes through.
        """
        if self._questions >= _MOST_QUESTIONS:
            raise BridgelogError("The ledger has too many queries waiting. Try again in a moment.")
        self._release()
        self._questions += 1
        try:
            return cast(Result, await self._crew.request(Question(function, arguments, keywords)))
        finally:
            self._questions -= 1

    @contextmanager
    def subscribed(self, listener: Callable[[], None], *, watching: bool = False) -> Iterator[None]:
        """Calls the listener after each delivery. While a human is `watching`, the bridge's calls are not held."""
        self._listeners.append(entry := (listener, watching))
        try:
            yield
        finally:
            self._listeners.remove(entry)

    def changed(self) -> None:
        self.changed_at = time.time()
        self.changes += 1
        for listener, _ in list(self._listeners):
            listener()

    async def deliver(self, delivery: Write) -> Any:
        """Returns once it is committed."""
        self._release()
        answer = await self._crew.request(delivery)
        self.changed()
        return answer

    async def send_exports(self) -> float:
        """Returns when there will be more to send, which may be never."""
        return float(await self._crew.request(Round()))

    def expect_calls(self) -> None:
        self._crew.expect_calls()

    def hold(self, person: int, observation: Observation) -> None:
        self._held.append((person, observation))
        if len(self._held) >= _MOST_HELD:
            self._release()
        elif self._release_timer is None:
            watched = any(watching for _, watching in self._listeners)
            delay = _HELD_SECONDS_WHILE_WATCHED if watched else _HELD_SECONDS
            self._release_timer = asyncio.get_running_loop().call_later(delay, self._release)

    def see_through(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[None]:
        """Starts work that nobody waits for but `flush`."""
        task = asyncio.create_task(_logging_failure(work))
        self._underway.add(task)
        task.add_done_callback(self._underway.discard)
        return task

    async def flush(self) -> None:
        """Returns when all that was accepted before is in the ledger. OTLP is there by the time it is accepted."""
        for _ in range(_TURNS_TO_ARRIVE):
            await asyncio.sleep(0)
        self._release()
        if self._underway:
            await asyncio.wait(self._underway)

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                await self.flush()
                await self._crew.close()

    def _release(self) -> None:
        if self._release_timer:
            self._release_timer.cancel()
        held, self._held, self._release_timer = self._held, [], None
        for person in {person for person, _ in held}:
            self.see_through(self.deliver(Observations(person, [each for by, each in held if by == person])))


async def _logging_failure(work: Coroutine[Any, Any, object]) -> None:
    try:
        await work
    except BridgelogError as error:
        logger.error("Telemetry was not recorded: %s", error)
