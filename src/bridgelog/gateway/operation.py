"""One call to a target, from its arrival to its end."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from bridgelog.connectors.contract import Escalation, Outcome
from bridgelog.core.calls import STOP_UNCONFIRMED, CallFailure, Cause, Status
from bridgelog.gateway.bell import Bell
from bridgelog.gateway.capture import Capture
from bridgelog.gateway.excerpt import json_length
from bridgelog.gateway.recorder import Recorder
from bridgelog.gateway.replies import REPLY_CHARACTERS, Reply, basic_reply, fail
from bridgelog.gateway.request import Request
from bridgelog.records.journal import Journal

WRITE_TIMEOUT_SECONDS = 6 * 3600

_STOP_SECONDS = 12
# After a stop, how long the last output and the exit status may take to arrive.
_SETTLE_SECONDS = 1
# Past the timeout, how long the result of work that has just finished may take to arrive. After the daemon was
# frozen, it is already waiting to be read.
_GRACE_SECONDS = 0.25

HALF_DONE = "It may be half done: check the target before you repeat it."

Admit = Callable[[Request], Coroutine[Any, Any, None]]


class Operation:
    def __init__(self, request: Request, admit: Admit, journal: Journal, recorder: Recorder) -> None:
        self.request = request
        self.call = request.call
        self._admit = admit
        self._journal = journal
        self._recorder = recorder
        self._capture = Capture(request.masker, journal, request.entry)
        self._outcome = Outcome()
        self._started: float | None = None
        # The request that made it has been answered or given up, without its result.
        self.outlived_wait = False
        # It has ended without knowing that its work has.
        self.may_still_run = False
        # Gets the last reply before anyone who waits for it.
        self.on_end: Callable[[Reply], None] = lambda _: None
        self.stop_cause: Cause | None = None
        self._job_ended_or_stopped = Bell()
        self._ended = Bell()
        self.task = asyncio.create_task(self._live())

    @property
    def is_writing(self) -> bool:
        return self._started is not None and self.call.writes is not False

    def stop(self, cause: Cause) -> None:
        if self.stop_cause:
            return
        self.stop_cause = cause
        self._job_ended_or_stopped.ring()
        if self.call.hold:
            # At once, so that no approval can slip in behind the stop.
            self.task.cancel()

    async def stop_and_wait(self, cause: Cause) -> Reply:
        self.stop(cause)
        return await self.wait(2 * _STOP_SECONDS)

    def lose_agent(self, cause: Cause) -> None:
        """Nobody waits for the result. A write runs on, since half a migration is worse than a whole one."""
        if not self.is_writing:
            self.stop(cause)

    async def wait(self, seconds: float) -> Reply:
        if not self.task.done():
            await self._ended.wait(seconds)
        return self.task.result() if self.task.done() else self._reply()

    async def _live(self) -> Reply:
        try:
            await self._see_through()
            reply = self._reply()
            if self.outlived_wait:
                self._recorder.keep_result(self.call, reply)
            self.on_end(reply)
            return reply
        finally:
            self._ended.ring()

    async def _see_through(self) -> None:
        call = self.call
        try:
            while call.status is not Status.OK:
                await self._pass_guard()
                with suppress(Escalation):
                    await self._run()
                    call.status = Status.OK
        except Exception as error:
            fail(call, error, self.request.masker)
        self._capture.finish()
        call.exit_code, call.signal = self._outcome.exit_code, self._outcome.signal
        call.duration_ms = self._elapsed_ms()
        if call.writes is False:
            self._recorder.note_read(self.request)
            # This runs just after those who wait for the reply, and so before any later request is read.
            self.task.add_done_callback(lambda _: self._record())
        else:
            self._record()
        self._journal.changed(self.request.entry)

    def _record(self) -> None:
        request = self.request
        self._recorder.end_on_target(
            request.entry, request.tool, request.arguments, request.target, request.masker
        )

    async def _pass_guard(self) -> None:
        self._started = None
        try:
            if not self.stop_cause:
                await self._admit(self.request)
        except asyncio.CancelledError:
            if not self.stop_cause:
                raise
            self.task.uncancel()
        if cause := self.stop_cause:
            raise CallFailure(cause, f"{cause.wording} before it ran.")
        self._started = time.monotonic()

    async def _run(self) -> None:
        self.request.job.timeout = self._timeout
        running = asyncio.create_task(self._run_job())
        await self._job_ended_or_stopped.wait(self._timeout)
        if not (running.done() or self.stop_cause or self.request.job.waits_for_login):
            await self._job_ended_or_stopped.wait(_GRACE_SECONDS)
        failure = None if running.done() else await self._interrupt(running, self.stop_cause or Cause.TIMEOUT)
        await self._capture.settle()
        if failure:
            raise failure
        try:
            self._outcome = outcome = running.result()
        except CallFailure as error:
            if error.cause is not Cause.LINK_LOST or not self.request.job.detached:
                raise
            self.may_still_run = True
            raise CallFailure(error.cause, error.reason + self._next) from None
        if failure := self._stopped(outcome.stopped, True) if outcome.stopped else failure_of(outcome):
            raise failure

    async def _run_job(self) -> Outcome:
        try:
            return await self.request.job.run(self._capture)
        finally:
            self._job_ended_or_stopped.ring()

    @property
    def _timeout(self) -> float:
        return self.request.arguments.timeout or (
            WRITE_TIMEOUT_SECONDS if self.call.writes else self.request.job.read_timeout
        )

    async def _interrupt(self, running: asyncio.Task[Outcome], cause: Cause) -> CallFailure | None:
        """Stops the job, or lets go of it. Gives None if it turns out to have finished."""
        self.stop(cause)
        job = self.request.job
        unsent = job.waits_for_login
        # A transaction that is open ends with the daemon's link anyway, so it is rolled back in good order.
        if cause is Cause.DAEMON_LOST and (unsent or self._committed not in (None, "unknown")):
            cause = Cause.DAEMON_STOPPED
        confirmed = False
        try:
            if cause is not Cause.DAEMON_LOST:
                with suppress(TimeoutError, CallFailure):
                    confirmed = await asyncio.wait_for(job.stop(), _STOP_SECONDS)
                await asyncio.wait([running], timeout=0 if unsent else _SETTLE_SECONDS)
        finally:
            running.cancel()
            await asyncio.wait([running], timeout=_SETTLE_SECONDS)
        if running.done() and not running.cancelled() and running.exception() is None:
            self._outcome = running.result()
            if not (self._outcome.stopped or self._outcome.signal):
                return None
        self.may_still_run = not confirmed
        if cause is Cause.DAEMON_LOST:
            return CallFailure(
                cause, f"{cause.wording}. The work may have finished or may still run.{self._next}"
            )
        if unsent and confirmed:
            return CallFailure(
                cause,
                f"{self._why(cause)} while it waited for a login to {self.call.connection}, and was stopped. "
                "Nothing was sent.",
            )
        return self._stopped(cause, confirmed)

    def _stopped(self, cause: Cause, confirmed: bool) -> CallFailure:
        why, aftermath = self._why(cause), self.request.job.aftermath
        if not confirmed:
            return CallFailure(
                cause, f"{why}. {STOP_UNCONFIRMED}, so the work may still be running.{self._next}"
            )
        if not aftermath and self.call.writes and self._committed is not False:
            aftermath = HALF_DONE
        advice = {
            Cause.TIMEOUT: "" if aftermath else "Narrow the work, or give a larger `timeout`.",
            Cause.STOPPED: "Do not send it again before you have asked why.",
        }
        sentences = [f"{why}, and the work was stopped.", aftermath, advice.get(cause)]
        return CallFailure(cause, " ".join(filter(None, sentences)))

    def _why(self, cause: Cause) -> str:
        return (
            f"The call ran past its timeout of {self._timeout:g} s"
            if cause is Cause.TIMEOUT
            else cause.wording
        )

    @property
    def _next(self) -> str:
        """What to do about work whose end is unknown."""
        if self.request.job.detached:
            return f' Do not send it again: operation_get with operation_id "{self.call.id}" asks the target.'
        return " Check the target before you repeat it."

    @property
    def _committed(self) -> object:
        return self._capture.reported.get("committed")

    def _elapsed_ms(self) -> int:
        return 0 if self._started is None else round((time.monotonic() - self._started) * 1000)

    def _reply(self) -> Reply:
        call = self.call
        reply = basic_reply(call)
        if not call.status.final:
            state = f"Held for the user, and not run yet. {call.hold.why}" if call.hold else "Still running."
            if call.hold and call.hold.kind == "queue":
                state = f"Not run yet. {call.hold.why}"
            if self._started is not None and self.request.job.waits_for_login:
                state = f"Waiting for a login to {call.connection}, so nothing has been sent yet."
            reply["reason"] = (
                f'{state} Do not send it again: call operation_get with operation_id "{call.id}" to wait for the '
                "result, or operation_cancel to give it up."
            )
            if call.progress:
                reply["progress"] = call.progress
        if self._started is None:
            return reply
        reply |= self._capture.reported | self._capture.masked(self._outcome.fields)
        reply["duration_ms"] = self._elapsed_ms() if call.duration_ms is None else call.duration_ms
        if self.request.job.streams:
            reply |= {"exit_code": call.exit_code, "signal": call.signal}
            reply |= self._capture.fields(REPLY_CHARACTERS - json_length(reply))
        return reply | self._capture.table_fields(REPLY_CHARACTERS - json_length(reply))


def failure_of(outcome: Outcome) -> CallFailure | None:
    if outcome.signal:
        return CallFailure(Cause.KILLED, f"The command was ended by signal {outcome.signal}.")
    if outcome.exit_code:
        return CallFailure(Cause.NONZERO_EXIT, f"The command exited with code {outcome.exit_code}.")
    return None
