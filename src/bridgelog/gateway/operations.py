"""The operations in progress, and the replies of those that have ended."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from bridgelog.core.calls import Call, CallFailure, Cause, Person, Session
from bridgelog.core.errors import NotFoundError
from bridgelog.gateway.operation import Operation
from bridgelog.gateway.recovery import Recoveries, Recovery
from bridgelog.gateway.replies import Reply
from bridgelog.gateway.rights import Rights
from bridgelog.records.writer import Records

# Kept apart, so that a run of quick calls cannot push out a result that nobody has seen yet.
_UNCOLLECTED_REPLIES = 500
_DELIVERED_REPLIES = 100


@dataclass(frozen=True, slots=True)
class _Ended:
    call: Call
    reply: Reply


class Operations:
    def __init__(self, records: Records, recoveries: Recoveries) -> None:
        self.recoveries = recoveries
        recoveries.on_end = lambda call, reply: self._keep(call, reply, delivered=False)
        self._records = records
        self._live: dict[str, Operation] = {}
        self._uncollected: dict[str, _Ended] = {}
        self._delivered: dict[str, _Ended] = {}

    def __iter__(self) -> Iterator[Operation]:
        return iter(list(self._live.values()))

    def in_progress(self) -> list[Operation | Recovery]:
        """With the writes that run on without their link."""
        return [*self, *self.recoveries]

    async def follow(self, operation: Operation, wait: float) -> Reply:
        """Takes charge of a new operation, and waits for it on behalf of the request that made it."""
        call = operation.call
        self._live[call.id] = operation

        def note() -> None:
            operation.on_end = partial(self.recoveries.take_over, operation)
            self.recoveries.note(operation)

        def keep_reply(task: asyncio.Task[Reply]) -> None:
            del self._live[call.id]
            if not task.cancelled():
                self._keep(call, task.result(), delivered=not operation.outlived_wait)

        operation.request.job.save_detached = note
        operation.task.add_done_callback(keep_reply)
        try:
            return await operation.wait(wait)
        except asyncio.CancelledError:
            operation.lose_agent(Cause.CANCELLED)
            raise
        finally:
            operation.outlived_wait = not operation.task.done()

    def find(self, rights: Rights, call_id: str) -> Operation | Recovery | Reply:
        """One of the agent's own operations, or its reply if it has ended."""
        known = self._get(call_id) or self._uncollected.get(call_id) or self._delivered.get(call_id)
        if known and _owns(rights, known.call):
            return known.reply if isinstance(known, _Ended) else known
        stored = self._records.result(rights.session.agent_id, call_id)
        if stored and rights.connection(stored[0]):
            return stored[1]
        raise CallFailure(
            Cause.UNKNOWN_OPERATION,
            "You have no operation with that id. Use the `id` of one of your own replies.",
        )

    def live(self, person: Person, call_id: str) -> Operation | Recovery:
        operation = self._get(call_id)
        if operation is None or not person.sees(operation.call.session):
            raise NotFoundError(f"No call {call_id} is running or held. It may have ended.")
        return operation

    def of_session(self, session: Session) -> list[Operation]:
        return [operation for operation in self._live.values() if operation.call.session is session]

    def lose_session(self, session: Session) -> None:
        for operation in self.of_session(session):
            operation.lose_agent(Cause.AGENT_LEFT)

    async def close(self) -> None:
        """Withdraws held calls and stops reads. Writes are let go of, not killed."""
        self.recoveries.stop_following()
        for operation in self:
            operation.stop(Cause.DAEMON_LOST if operation.is_writing else Cause.DAEMON_STOPPED)
        await asyncio.gather(*(operation.task for operation in self))

    def _get(self, call_id: str) -> Operation | Recovery | None:
        return self._live.get(call_id) or self.recoveries.get(call_id)

    def _keep(self, call: Call, reply: Reply, *, delivered: bool) -> None:
        shelf = self._delivered if delivered else self._uncollected
        shelf[call.id] = _Ended(call, reply)
        if len(shelf) > (_DELIVERED_REPLIES if delivered else _UNCOLLECTED_REPLIES):
            del shelf[next(iter(shelf))]


def _owns(rights: Rights, call: Call) -> bool:
    """Another session of the same agent may collect a result, if it could have made the call itself."""
    session = rights.session
    return call.session.agent_id == session.agent_id and (
        call.session.id == session.id or rights.connection(call.connection or "") is not None
    )
