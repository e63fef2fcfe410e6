"""Turns the steps of a call into the lasting records."""

import time
from dataclasses import replace

from bridgelog.connectors.catalog import Catalog
from bridgelog.connectors.contract import Target, TargetArguments, Tool
from bridgelog.core.calls import Call, CallFailure, Cause, Facts, Person, Status
from bridgelog.gateway.call_events import CallEvents
from bridgelog.gateway.replies import Reply
from bridgelog.gateway.request import Request
from bridgelog.gateway.shown_facts import shown_facts
from bridgelog.masking.masker import Masker
from bridgelog.records.journal import HEAD_CHARACTERS, Entry
from bridgelog.records.writer import Records


class Recorder:
    def __init__(self, catalog: Catalog, records: Records, owner: Person, observations: CallEvents) -> None:
        self._catalog = catalog
        self._records = records
        self._owner = owner
        self.observations = observations
        self.in_progress: dict[str, Call] = {}

    async def catch_up(self) -> None:
        await self._records.unlock()
        self._records.note_settings(self._owner)

    def knows(self, call_id: str) -> bool:
        return call_id in self.in_progress or self._records.log.knows(call_id)

    def claim(self, call: Call) -> None:
        self.in_progress[call.id] = call

    def begin_own(self, call: Call, awaited: str | None) -> None:
        """`awaited` is the id, as the agent gave it, of the call that this one waits for."""
        if (
            awaited
            and (other := self.in_progress.get(awaited))
            and other.session.agent_id == call.session.agent_id
        ):
            call.references["operation_id"] = awaited
        self._records.begin(call)

    def begin(self, request: Request, *, held: bool = False) -> None:
        """Notes a call that is about to run, or to be held. Raises `CallFailure` if it must not run unrecorded."""
        call, log = request.call, self._records.log
        # A read that a crash cuts short is not worth the extra write to the history.
        if call.writes or held or call.held_seconds:
            self._add_to_history(
                request.entry, request.tool, request.arguments, request.target, request.masker, held=held
            )
        if not self._records.begin(call, request.tool.subject, held=held) and (call.writes or log.is_full):
            raise CallFailure(
                Cause.UNRECORDED,
                f"Nothing ran, because the audit log cannot be written ({log.problem}). Tell the user.",
            )

    def end(self, call: Call, status: Status) -> None:
        self.in_progress.pop(call.id, None)
        call.duration_ms = max(0, round((time.time() - call.started_at) * 1000))
        self._records.end(call, status=status)

    def note_read(self, request: Request) -> None:
        """Saves all that a crash could lose, so that `end_on_target` may follow the reply."""
        self._records.note_outcome(request.call, request.tool.subject)
        self._add_to_history(request.entry, request.tool, request.arguments, request.target, request.masker)

    def end_on_target(
        self, entry: Entry, tool: Tool, arguments: TargetArguments, target: Target, masker: Masker
    ) -> None:
        self.in_progress.pop(entry.call.id, None)
        # First, so that nothing which goes wrong with the other records can cost the call its row.
        self._records.end(entry.call, tool.subject)
        if entry.call.writes is not False:
            self._add_to_history(entry, tool, arguments, target, masker)
        self.observations.ended(entry.call)

    def keep_result(self, call: Call, reply: Reply) -> None:
        self._records.keep_result(call, reply)

    def _add_to_history(
        self,
        entry: Entry,
        tool: Tool,
        arguments: TargetArguments,
        target: Target,
        masker: Masker,
        *,
        held: bool = False,
    ) -> None:
        def texts() -> tuple[Facts, str]:
            connector = self._catalog.connector(target)
            # A connector cannot tell which of another tool's arguments are values.
            text = connector.history_text(arguments) if tool in connector.tools else tool.name
            if text is not None:
                return shown_facts(tool, Facts(text), masker), ""
            facts = entry.facts
            return replace(facts, input=facts.input and facts.input[:HEAD_CHARACTERS]), entry.output_head

        self._records.add_to_history(entry.call, texts, held=held)
