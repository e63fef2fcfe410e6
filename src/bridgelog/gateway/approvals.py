"""Calls that wait for the human, and the human's answers."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from bridgelog.connectors.contract import Preview
from bridgelog.core.actions import Effect
from bridgelog.core.calls import CallFailure, Cause, Hold, Person, Status, timestamp
from bridgelog.core.errors import BridgelogError, NotFoundError, UsageError
from bridgelog.gateway.request import Request
from bridgelog.guards.grants import Grant, Grants, offers
from bridgelog.guards.guard import Verdict
from bridgelog.guards.patterns import covers, like
from bridgelog.masking.marker import MARKER_PREFIX, quoting_only
from bridgelog.records.journal import Journal

Card = dict[str, Any]

_WHY_CHARACTERS = 500


@dataclass(slots=True, eq=False)
class Held:
    request: Request
    hold: Hold
    # Who approved, or the failure that ends the call. It is set once, which is what settles a race.
    answer: asyncio.Future[str | CallFailure] = field(default_factory=asyncio.Future)
    # Set when the card is ready, or when there will be none.
    settled: asyncio.Event = field(default_factory=asyncio.Event)
    card: Card | None = None
    # Set when the checks that follow an approval are over, and `admitted` says how they ended.
    rechecked: asyncio.Event = field(default_factory=asyncio.Event)
    admitted: bool = False

    @property
    def is_open(self) -> bool:
        # A timer's clock stands still while a laptop sleeps, so the wall clock is checked too.
        if self.hold.expires_at and self.hold.expires_at <= time.time():
            self.expire()
        return not self.answer.done()

    def expire(self) -> None:
        if not self.answer.done():
            reason = (
                "Nobody approved it in time, so nothing ran. Tell the user what you need, then send it again."
            )
            self.answer.set_result(CallFailure(Cause.EXPIRED, reason))

    def show(self, verdict: Verdict, destination: str, preview: Preview) -> None:
        call = self.request.call
        patterns = [like(ruling.action) for ruling in verdict.asked]
        self.card = {
            "id": call.id,
            "digest": self.hold.digest,
            "agent": call.session.name,
            "project": str(call.session.project.root),
            "connection": call.connection,
            "target": destination,
            "tool": call.tool,
            "arguments": self.request.arguments.model_dump(mode="json", exclude_unset=True),
            "rule": verdict.deciding.rule,
            "why": verdict.deciding.why,
            "reasons": list(dict.fromkeys(ruling.why for ruling in verdict.asked)),
            "warnings": list(preview.warnings),
            "details": dict(preview.details),
            "files": [asdict(file) for file in preview.files],
            "like": list(dict.fromkeys(patterns)) if all(patterns) else [],
            "expires_at": self.hold.expires_at and timestamp(self.hold.expires_at),
        }
        self.settled.set()


class Approvals:
    def __init__(self, journal: Journal, grants: Grants, announce: Callable[[Request], None]) -> None:
        self._journal = journal
        self._grants = grants
        self._announce = announce
        self._held: dict[str, Held] = {}

    def __iter__(self) -> Iterator[Held]:
        return iter([held for held in self._held.values() if held.is_open])

    @contextmanager
    def hold(self, request: Request, hold: Hold) -> Iterator[Held]:
        call = request.call
        held = self._held[call.id] = Held(request, hold)
        call.status, call.hold = Status.AWAITING_APPROVAL, hold
        self._journal.changed(request.entry)
        if hold.kind == "approval":
            self._announce(request)
        began = time.monotonic()
        try:
            yield held
        finally:
            call.held_seconds += time.monotonic() - began
            del self._held[call.id]
            held.answer.cancel()
            held.settled.set()
            call.status, call.hold = Status.RUNNING, None
            self._journal.changed(request.entry)

    async def with_card(self, person: Person, call_id: str) -> Held:
        held = self._open(person, call_id)
        if held.hold.kind == "pause":
            raise BridgelogError(f"Call {call_id} is paused. `bridgelog resume` sends it through the guard.")
        if held.hold.kind == "queue":
            raise BridgelogError(f"Call {call_id} has no card yet. {held.hold.why}")
        await held.settled.wait()
        if not held.is_open:
            raise _not_held(call_id)
        return held

    async def approve(
        self, person: Person, call_id: str, digest: str | None, allow: Sequence[str], minutes: float
    ) -> tuple[Held, Grant | None]:
        """With `allow`, also makes a grant, unless the call is rejected after all."""
        held = await self.with_card(person, call_id)
        request, actions = held.request, held.request.job.actions
        if digest not in (None, held.hold.digest):
            raise BridgelogError("That card no longer stands. Look at the call again.")
        for pattern in allow:
            if not any(covers(pattern, action) for action in actions):
                raise UsageError(
                    f"`{pattern}` does not cover any command of this call, so nothing was approved."
                )
        held.answer.set_result(person.name)
        self._grants.include(request.target.name, actions)
        if allow:
            await held.rechecked.wait()
        if not (allow and held.admitted):
            return held, None
        grant = Grant(
            session=request.call.session,
            connection=request.target.name,
            given_by=person,
            setting=request.setting,
            circumstances=[action.circumstances for action in actions],
            patterns=allow,
            offered=offers(actions),
            expires_at=time.time() + minutes * 60,
        )
        self._grants.add(grant)
        return held, grant

    def deny(self, person: Person, call_id: str, reason: str) -> Held:
        held = self._open(person, call_id)
        told = (
            f"Their reason: {reason}"
            if reason
            else "Do not send it again in another form: ask what they want."
        )
        held.answer.set_result(
            CallFailure(Cause.DENIED, f"The user denied this call, so nothing ran. {told}")
        )
        self.exclude_from_grants(held.request)
        return held

    def exclude_from_grants(self, request: Request) -> None:
        """If the agent sends this call again, the human is asked, whatever has been granted."""
        actions = request.job.actions
        # A call of reads alone was held by an `ask` rule, which a grant also lifts.
        writes = [action for action in actions if action.effect is not Effect.READ]
        self._grants.exclude(request.target.name, writes or actions)

    def _open(self, person: Person, call_id: str) -> Held:
        held = self._held.get(call_id)
        if held is None or not (held.is_open and person.sees(held.request.call.session)):
            raise _not_held(call_id)
        return held


def shown_why(request: Request, verdict: Verdict) -> str:
    """It quotes nothing that masking hides in the call itself."""
    mask, ruling = request.masker.mask_command, verdict.deciding
    why, head, whole = mask(ruling.why), request.entry.facts, request.job.facts
    # Masking a long input takes time, and the journal's part of it nearly always settles the matter.
    if quoting_only(f"{head.command} {head.input}", why) != why:
        shown = " ".join(map(mask, (whole.command, whole.input or "", ruling.rule)))
        if MARKER_PREFIX in shown:
            why = quoting_only(shown, why)
    return why[:_WHY_CHARACTERS]


def _not_held(call_id: str) -> NotFoundError:
    return NotFoundError(f"No call {call_id} is held. It may have been answered, withdrawn or have expired.")
