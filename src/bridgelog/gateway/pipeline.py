"""The steps that every tool call takes, from every client. The audit wraps all of them."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from bridgelog.connectors.catalog import Catalog
from bridgelog.connectors.contract import Job, Target, TargetArguments, Tool
from bridgelog.core.calls import Call, CallFailure, Cause, Facts, Session, Status, new_call_id
from bridgelog.core.errors import BridgelogError
from bridgelog.core.wording import suggest
from bridgelog.gateway.admission import Admission
from bridgelog.gateway.operation import Operation
from bridgelog.gateway.operations import Operations
from bridgelog.gateway.recorder import Recorder
from bridgelog.gateway.relay_link import Progress
from bridgelog.gateway.replies import Reply, basic_reply, fail
from bridgelog.gateway.request import Request
from bridgelog.gateway.rights import Authority, Rights
from bridgelog.gateway.shown_facts import bare_facts, shown_facts
from bridgelog.gateway.tools.builtin import OwnTool
from bridgelog.gateway.validation import validate
from bridgelog.guards.limits import CallRate, admit_in_flight
from bridgelog.guards.workspace import Workspace
from bridgelog.host.agent_files import AgentFiles
from bridgelog.masking.masker import Masker
from bridgelog.records.audit.rows import note_arguments, tame
from bridgelog.records.journal import Journal

# An agent over its limit must still be able to stop what it started.
_UNLIMITED_TOOLS = ("ping", "operation_cancel")
# Longer arguments can take seconds to classify, so that is done in a thread while other calls go on.
_PREPARED_AT_ONCE = 8000


@dataclass(frozen=True, slots=True)
class Arrival:
    """A call as a client sent it. Nothing in it is checked yet."""

    tool: str
    arguments: object
    # The relay's name for the call, so that it can answer for it if the daemon dies.
    id: str | None = None
    # Set when it failed on its way here, and is only to be recorded.
    failure: CallFailure | None = None
    meta: Mapping[str, Any] = field(default_factory=dict)
    # None for a call that came through no relay.
    progress: Progress | None = None


class Pipeline:
    def __init__(
        self,
        catalog: Catalog,
        authority: Authority,
        admission: Admission,
        operations: Operations,
        journal: Journal,
        recorder: Recorder,
        own_tools: Iterable[OwnTool],
    ) -> None:
        self._catalog = catalog
        self._authority = authority
        self._admission = admission
        self.operations = operations
        self._journal = journal
        self._recorder = recorder
        self._rate = CallRate()
        self._own_tools = {own.tool.name: own for own in own_tools}
        self.tools = catalog.registry.tools | {name: own.tool for name, own in self._own_tools.items()}
        self._vault_values: frozenset[str] = frozenset()
        self._masker = Masker()
        self._closing = False

    async def call(self, session: Session, arrival: Arrival) -> Reply:
        await self._recorder.catch_up()
        call = self._open(session, arrival)
        reply: Reply = {}
        try:
            reply = await self._dispatch(call, arrival)
        except asyncio.CancelledError:
            if call.connection is None:
                fail(call, CallFailure(Cause.CANCELLED, "The request was given up."), self._masker)
            raise
        except Exception as error:
            fail(call, error, self._masker)
            reply = basic_reply(call)
        finally:
            status = Status(reply.get("status", call.status))
            # With no reply the client has given up, whatever becomes of the work.
            self._recorder.observations.answered(call, status if reply else Status.CANCELLED)
            # One that reached a target records its own end, whenever that comes.
            if call.connection is None and arrival.tool != "ping":
                self._recorder.end(call, status)
        return reply

    async def adopt(self, session: Session, arrival: Arrival) -> None:
        """Records a call that the relay had to answer by itself, unless a daemon had got to note it."""
        if arrival.id and not self._recorder.knows(arrival.id):
            await self.call(session, arrival)

    def tools_for(self, session: Session) -> list[Tool]:
        try:
            rights = self._authority.rights(session)
        except CallFailure:
            # The agent learns why from its first call.
            return list(self.tools.values())
        return [tool for tool in self.tools.values() if rights.may_call(tool.name)]

    def lose_session(self, session: Session) -> None:
        self.operations.lose_session(session)
        self._admission.grants.end_for(session)
        self._rate.forget(session.id)

    async def close(self) -> None:
        self._closing = True
        await self.operations.close()

    def _open(self, session: Session, arrival: Arrival) -> Call:
        # If the vault cannot be read, a call to a target fails on that later. The record is made either way.
        with suppress(BridgelogError):
            self.current_masker()
        tool = self.tools.get(arrival.tool)
        call_id = arrival.id if arrival.id and not self._recorder.knows(arrival.id) else new_call_id()
        call = Call(session, tool.name if tool else tame(arrival.tool, self._masker), call_id)
        call.cli_call = self._recorder.observations.identify(session, arrival.meta)
        if arrival.tool != "ping":
            self._recorder.claim(call)
        note_arguments(call, arrival.arguments, tool.arguments.model_fields if tool else (), self._masker)
        named = arrival.arguments.get("connection") if isinstance(arrival.arguments, dict) else None
        if isinstance(named, str) and named in self._catalog.config().connections:
            call.references["connection"] = named
        if arrival.tool in self._own_tools:
            call.writes = False
        return call

    async def _dispatch(self, call: Call, arrival: Arrival) -> Reply:
        progress = arrival.progress
        try:
            if arrival.failure:
                raise arrival.failure
            if progress:
                progress.require_in_time()
            rights = self._authority.rights(call.session)
        except CallFailure:
            call.profile = self._authority.profile_name(call.session)
            raise
        call.profile = rights.profile_name
        tool = self._admit_tool(call, rights)
        arguments = validate(tool, arrival.arguments)
        if not isinstance(arguments, TargetArguments):
            if tool.name != "ping":
                self._recorder.begin_own(call, getattr(arguments, "operation_id", None))
                if progress:
                    await progress.starting()
            fields = await self._own_tools[tool.name].answer(call, rights, arguments)
            call.status = Status.OK
            return basic_reply(call) | fields
        in_flight = self.operations.of_session(call.session)
        for operation in in_flight:
            if _is_retry(operation, call, arguments):
                call.references["operation_id"], call.rule = operation.call.id, "retry"
                self._recorder.begin_own(call, operation.call.id)
                if progress:
                    await progress.joining(operation.call.id)
                reply = await operation.wait(arguments.wait)
                call.status = Status.OK
                return reply
        admit_in_flight(len(in_flight), rights.config.limits.calls_in_flight)
        request = await self._enter(call, rights, tool, arguments)
        return await self._operate(request, progress)

    async def _operate(self, request: Request, progress: Progress | None) -> Reply:
        is_admitted = False

        async def admit(request: Request) -> None:
            nonlocal is_admitted
            if is_admitted and progress:
                # The job turned out to be a write, and has done nothing yet.
                await progress.waiting()
            await self._admission.admit(request)
            is_admitted = True
            if progress:
                await progress.starting()

        operation = Operation(request, admit, self._journal, self._recorder)
        reply = await self.operations.follow(operation, request.arguments.wait)
        if progress and not is_admitted and not operation.task.done():
            try:
                await progress.waiting()
            except CallFailure as failure:
                return await operation.stop_and_wait(failure.cause)
        return reply

    def _admit_tool(self, call: Call, rights: Rights) -> Tool:
        if call.tool not in _UNLIMITED_TOOLS:
            self._rate.admit(call.session.id, rights.config.limits.calls_per_minute)
            if rights.calls_per_minute:
                self._rate.admit(call.session.agent_id, rights.calls_per_minute)
        tool = self.tools.get(call.tool)
        if tool is None:
            raise CallFailure(Cause.UNKNOWN_TOOL, f"There is no such tool. {suggest(call.tool, self.tools)}")
        if not rights.may_call(tool.name):
            raise CallFailure(Cause.PROFILE, f"Your profile, {call.profile}, does not include {tool.name}.")
        return tool

    async def _enter(self, call: Call, rights: Rights, tool: Tool, arguments: TargetArguments) -> Request:
        """Prepares the job and puts the call in the journal, also when it cannot be prepared."""
        masker = self.current_masker()
        rights.require(arguments.connection)
        target = self._catalog.target(arguments.connection)

        def prepare() -> tuple[Job, Facts]:
            job = self._prepare(rights, tool, arguments, target)
            return job, shown_facts(tool, job.facts, masker)

        try:
            is_long = len(arguments.model_dump_json()) > _PREPARED_AT_ONCE
            job, facts = await (asyncio.to_thread if is_long else AgentFiles.of(call.session).run)(prepare)
            if self._closing:
                raise CallFailure(
                    Cause.SHUTTING_DOWN, "Bridgelog is stopping, so nothing ran. Tell the user."
                )
        except Exception as error:
            call.connection, call.duration_ms = target.name, 0
            fail(call, error, masker)
            entry = self._journal.add(call, shown_facts(tool, bare_facts(tool, arguments), masker))
            self._recorder.end_on_target(entry, tool, arguments, target, masker)
            raise CallFailure(call.cause or Cause.CRASH, call.reason or "") from None
        call.connection = target.name
        current = None if is_long or call.session.file_proxy else rights
        return Request(self._journal.add(call, facts), arguments, target, job, masker, tool, current)

    def _prepare(self, rights: Rights, tool: Tool, arguments: TargetArguments, target: Target) -> Job:
        connector = self._catalog.connector(target)
        if tool not in connector.tools:
            fitting = " or ".join(tool.name for tool in connector.tools)
            raise CallFailure(
                Cause.BAD_ARGUMENTS, f"{target.name} is a {connector.title} connection. Use {fitting} for it."
            )
        workspace = Workspace(rights.session, rights.config, self._catalog.home)
        return connector.prepare(tool, arguments, target, workspace)

    def current_masker(self) -> Masker:
        values = self._catalog.vault.values()
        if values != self._vault_values:
            self._vault_values, self._masker = values, Masker(values)
        return self._masker


def _is_retry(operation: Operation, call: Call, arguments: TargetArguments) -> bool:
    """An agent that tires of waiting sends its call again. That must not make a second card, or a second run."""
    first = operation.call
    if not (first.hold or first.approved_by) or first.tool != call.tool:
        return False
    return operation.request.arguments.model_dump(exclude={"wait"}) == arguments.model_dump(exclude={"wait"})
