"""Decides whether a call may run: the pause, the guard, and then the human."""

import asyncio
import time
from contextlib import ExitStack
from functools import partial
from typing import Any, Literal

from bridgelog.connectors.catalog import Catalog
from bridgelog.connectors.contract import Target
from bridgelog.core.actions import Effect
from bridgelog.core.calls import GRANT_RULE, Call, CallFailure, Cause, Hold
from bridgelog.gateway.approvals import Approvals, Held, shown_why
from bridgelog.gateway.pause_queue import PauseQueue
from bridgelog.gateway.recorder import Recorder
from bridgelog.gateway.request import Request
from bridgelog.gateway.rights import Authority, Rights
from bridgelog.guards.grants import Grants
from bridgelog.guards.guard import Decision, Verdict, judge
from bridgelog.guards.pauses import Pauses
from bridgelog.masking.marker import MARKER_PREFIX

_WHAT_NEXT = {
    Cause.FORBIDDEN: "No mode or rule allows that. If it is really wanted, the user has to do it by hand.",
    Cause.DENY_RULE: "Do not work around it: tell the user what you need.",
    Cause.MODE: "The connection is read-only. Use a plain read, or give the user the command to run.",
    Cause.PROFILE: "Your profile is read-only. Use a plain read, or give the user the command to run.",
}

_MARKER_ADVICE = (
    f"Nothing ran. This write holds a `{MARKER_PREFIX}…]` marker, which stands for a secret that you were not "
    "shown, and would replace the real value. Edit in place only what must change, such as with "
    "`sed -i 's/^PORT=.*/PORT=8080/' FILE`, and leave the secret alone."
)


class Admission:
    def __init__(
        self,
        catalog: Catalog,
        authority: Authority,
        recorder: Recorder,
        holds: Approvals,
        pauses: Pauses,
        grants: Grants,
    ) -> None:
        self._catalog = catalog
        self._authority = authority
        self._recorder = recorder
        self._holds = holds
        self._queue = PauseQueue(pauses)
        self.grants = grants

    async def admit(self, request: Request) -> None:
        """Returns when the job may run at once. Raises `CallFailure` when it may not. Cancel it to withdraw."""
        # A call that was judged before has come back from its job, so its rights are read again.
        rights = request.rights if request.call.writes is None else None
        if self._queue.must_join(request.call):
            rights = None
            self._recorder.begin(request, held=True)
            await self._wait_for_turn(request)
            self._require_same_target(request)
        verdict = self._judge(request, rights)
        if verdict.decision is Decision.ASK:
            self._recorder.begin(request, held=True)
            await self._ask(request, verdict)
        elif verdict.granted_by:
            request.call.rule, request.call.approved_by = GRANT_RULE, verdict.granted_by
        self._recorder.begin(request)

    def _judge(self, request: Request, rights: Rights | None = None) -> Verdict:
        call, name = request.call, request.target.name
        rights = rights or self._authority.rights(call.session)
        connection = rights.connection(name)
        if connection is None:
            raise _changed(name)
        if not rights.may_call(call.tool):
            raise CallFailure(Cause.PROFILE, f"Nothing ran. Your profile no longer includes {call.tool}.")
        granted = partial(self.grants.giver, call.session, name, request.setting)
        verdict = judge(request.job.actions, connection, rights.config, granted)
        call.writes, call.rule = verdict.effect is not Effect.READ, verdict.deciding.rule
        if cause := verdict.deciding.cause:
            if cause is Cause.MODE and rights.read_only:
                cause = Cause.PROFILE
            raise CallFailure(cause, f"Nothing ran. {shown_why(request, verdict)} {_WHAT_NEXT[cause]}")
        if call.writes and MARKER_PREFIX in request.arguments.model_dump_json():
            call.rule = "mask-marker"
            raise CallFailure(Cause.MASK_MARKER, _MARKER_ADVICE)
        return verdict

    async def _wait_for_turn(self, request: Request) -> None:
        call, task = request.call, asyncio.current_task()
        assert task
        self._queue.join(call, task)
        while reason := self._reason_to_wait(call):
            hold = Hold(*reason)
            if hold.kind == "queue":
                # What the guard rejects need not wait to hear so.
                self._judge(request)
            with self._holds.hold(request, hold) as held:
                while self._reason_to_wait(call) == reason:
                    await _first_of(asyncio.ensure_future(self._queue.moved(call).wait()), held)
        self._queue.release(call)

    def _reason_to_wait(self, call: Call) -> tuple[Literal["pause", "queue"], str] | None:
        if self._queue.is_paused(call):
            return "pause", "The user has paused calls."
        if previous := self._queue.previous(call):
            return "queue", (
                f"It is queued behind call {previous.id}, which was sent before it and has not ended. "
                "After a pause, an agent's calls run one at a time, in order."
            )
        return None

    async def _ask(self, request: Request, verdict: Verdict) -> None:
        seconds = self._catalog.config().approvals.expire_minutes * 60
        hold = Hold("approval", shown_why(request, verdict), time.time() + seconds)
        with ExitStack() as ending:
            with self._holds.hold(request, hold) as held:
                ending.callback(held.rechecked.set)
                ending.callback(asyncio.get_running_loop().call_later(seconds, held.expire).cancel)
                await _first_of(asyncio.ensure_future(self._make_card(held, verdict)), held)
                await held.answer
                request.call.approved_by = _approver(held)
            await self._recheck(held)
            held.admitted = True

    async def _recheck(self, held: Held) -> None:
        request = held.request
        assert held.card
        if await self._destination(request.target) != held.card["target"]:
            raise _changed(request.target.name)
        self._require_same_target(request)
        # A deny rule, read-only mode or a narrower profile that came while it waited still counts.
        self._judge(request)

    async def _make_card(self, held: Held, verdict: Verdict) -> None:
        request = held.request
        held.show(verdict, await self._destination(request.target), await request.job.preview())

    async def _destination(self, target: Target) -> str:
        here = await asyncio.to_thread(self._catalog.connector(target).destination, target.connection)
        return f"{here} via {await self._destination(target.via)}" if target.via else here

    def _require_same_target(self, request: Request) -> None:
        name = request.target.name
        usable = self._authority.rights(request.call.session).connection(name)
        if not usable or self._catalog.target(name).route != request.target.route:
            raise _changed(name)


async def _first_of(step: asyncio.Future[Any], held: Held) -> None:
    """Waits for a step, unless the human refuses first."""
    either: list[asyncio.Future[Any]] = [step, held.answer]
    try:
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    finally:
        step.cancel()
    if held.answer.done():
        _approver(held)
    else:
        step.result()


def _approver(held: Held) -> str:
    answer = held.answer.result()
    if isinstance(answer, CallFailure):
        raise answer
    return answer


def _changed(name: str) -> CallFailure:
    return CallFailure(
        Cause.CHANGED, f"{name} was changed or removed while the call waited, so nothing ran. Send it again."
    )
