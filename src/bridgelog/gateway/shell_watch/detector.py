"""Looks at each hook's event for remote commands, and steers them to the bridge if the hook asks."""

import asyncio
import json
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from bridgelog.agents.registry import manifest
from bridgelog.connectors.catalog import Catalog
from bridgelog.connectors.contract import Arguments, Tool
from bridgelog.core.calls import Call, CallFailure, Facts, Person, Project, Session, Status
from bridgelog.core.errors import BridgelogError
from bridgelog.gateway.capture import masked_facts
from bridgelog.gateway.rights import Authority
from bridgelog.gateway.shell_watch.commands import Remote, Script
from bridgelog.gateway.shell_watch.entries import Run, ShellEntries
from bridgelog.gateway.shell_watch.steering import Match, advice_for, matches_of
from bridgelog.host import location
from bridgelog.identity.agents import Agents
from bridgelog.identity.sessions import Sessions, project_of, serves, tidy
from bridgelog.masking.masker import Masker
from bridgelog.telemetry.hashing import Hasher
from bridgelog.telemetry.ingest.reader import Row
from bridgelog.telemetry.observations import Observation

_LONGEST_PATH = 4096


def _folder(value: object) -> str | None:
    if isinstance(value, str) and os.path.isabs(value) and len(value) <= _LONGEST_PATH and "\0" not in value:
        return value
    return None


# How long aliases may take to resolve when the names match as they are written, and when they do not.
_CHECKING_SECONDS = 0.5
_RESOLVING_SECONDS = 5
# The hook waits for a second. After that the command runs, and the journal must not say otherwise.
_ANSWERING_SECONDS = 0.9
_OWN_SHELL = Tool("shell", "The agent's own shell", Arguments)


@dataclass(frozen=True, slots=True)
class ShellWatch:
    catalog: Catalog
    authority: Authority
    agents: Agents
    sessions: Sessions
    masker: Callable[[], Masker]
    hasher: Hasher
    entries: ShellEntries

    async def check(
        self,
        person: Person,
        cli: str,
        at: float,
        payload: Row,
        observations: Sequence[Observation],
        *,
        steer: bool,
    ) -> str | None:
        """Journals a hook's remote commands. Returns the CLI's own form of a denial, if one is to be steered."""
        for original in observations:
            # A copy, since the ledger gets the original.
            seen = replace(original, folder=_folder(original.folder))
            run = person.id, cli, seen.session
            if seen.kind in ("stop", "session_end") or (seen.kind == "subagent" and seen.ended_at):
                self.entries.end_turn(run, seen)
            elif seen.kind == "tool" and seen.remote and not seen.weak:
                advice = await self._take(run, person, seen, _input_of(payload, seen), steer=steer)
                if advice and time.time() < at + _ANSWERING_SECONDS:
                    self.entries.steered(run, seen, "Steered: the agent was told to use Bridgelog's tools.")
                    return json.dumps(manifest(cli).denial(advice))
        return None

    async def _take(
        self, run: Run, person: Person, seen: Observation, given: Row, *, steer: bool
    ) -> str | None:
        # The CLI reports a success as soon as such a command has started.
        seen.guessed |= bool(given.get("run_in_background") or given.get("is_background"))
        steer &= seen.part == "before"
        if not isinstance(text := given.get("command"), str):
            return None
        masker = Masker()
        with suppress(BridgelogError):
            masker = self.masker()
        is_shared = bool(location.shared_socket(str(self.catalog.home.path)))
        script = await asyncio.to_thread(
            Script, text, seen.folder, masker, self.catalog.registry, reads_files=not is_shared
        )
        own, connected = self._sessions(run, person, seen, is_shared=is_shared)
        session = connected[0] if len(connected) == 1 else own
        matches = await self._match(script, session)
        if not self.entries.follow(run, seen):
            names = dict.fromkeys(
                found[0].name if found else self._label(script, remote)
                for remote, found in zip(script.remotes, matches, strict=True)
            )
            tool = tidy(seen.tool or "")
            calls = [
                Call(session, tool, started_at=seen.at, connection=name, status=Status.REQUESTED)
                for name in names
            ]
            facts = masked_facts(_OWN_SHELL, Facts(script.shown), masker)
            self.entries.add(run, seen, calls, facts, has_password=script.has_password)
        if steer:
            with suppress(CallFailure):
                return advice_for(
                    script, matches, [self.authority.rights(each) for each in connected or [own]]
                )
        return None

    def _sessions(
        self, run: Run, person: Person, seen: Observation, *, is_shared: bool
    ) -> tuple[Session, list[Session]]:
        """A hook does not name its MCP session. So: one of its own, and the connected ones that it may be."""
        folder = Path(seen.folder or "/")
        project = Project(folder, folder) if is_shared else project_of(folder)
        agent = self.agents.local(person, seen.agent_tool)
        title = manifest(run[1]).title
        own = Session(
            self.hasher(list(run)), agent.name, title, project, folder, agent.id, person, agent.name
        )
        return own, [
            session
            for session in self.sessions
            if (session.person.id, session.client) == (person.id, seen.agent_tool)
            and (
                session.project == project or (is_shared and folder.is_relative_to(session.project.worktree))
            )
        ]

    async def _match(self, script: Script, session: Session) -> list[list[Match]]:
        # Of two that lead to one place, the project's own is meant.
        saved = sorted(
            self.catalog.config().connections.items(), key=lambda item: not serves(item[1], session.project)
        )

        def match(*, resolve: bool) -> list[list[Match]]:
            return [
                matches_of(each, dict(saved), self.catalog.registry, resolve=resolve)
                for each in script.remotes
            ]

        as_written = await asyncio.to_thread(match, resolve=False)
        seconds = _CHECKING_SECONDS if all(as_written) else _RESOLVING_SECONDS
        try:
            return await asyncio.wait_for(asyncio.to_thread(match, resolve=True), seconds)
        except TimeoutError:
            return as_written

    def _label(self, script: Script, remote: Remote) -> str:
        label = tidy(script.mask(remote.reach.place.host) or remote.program)
        return f"{label} (not saved)" if label in self.catalog.config().connections else label


def _input_of(payload: Row, seen: Observation) -> Row:
    calls = payload.get("tool_calls") if seen.part == "batch" else None
    call = next((each for each in calls or () if each.get("tool_use_id") == seen.key), payload)
    given = call.get("tool_input")
    return given if isinstance(given, dict) else {}
