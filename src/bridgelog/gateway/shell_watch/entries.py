"""Keeps the journal's entries of shell commands, from hooks that may come in any order, twice or never."""

import asyncio
from dataclasses import dataclass, field

from bridgelog.core.calls import Call, Facts, Status
from bridgelog.records.journal import Journal
from bridgelog.telemetry.observations import Observation

# Above the ten minutes that Claude Code gives a command at most.
_DEADLINE_SECONDS = 15 * 60
_MOST_REMEMBERED = 500

_ENDINGS = {
    "ok": (Status.OK, None),
    "failed": (Status.ERROR, "The agent's CLI reported that it failed."),
    "denied": (Status.REJECTED, "The agent's CLI did not let it run."),
}
_UNTOLD = "The agent's CLI has moved on, and does not say how it ended."
_SILENCE = "No hook said whether it ran, or how it ended."

# The person, the CLI and its session.
Run = tuple[int, str, str]


@dataclass(slots=True, eq=False)
class _Command:
    run: Run
    first: Observation
    # One for each place that it reaches.
    calls: list[Call] = field(default_factory=list)
    is_begun: bool = False
    is_told: bool = False
    deadline: asyncio.TimerHandle | None = None


class ShellEntries:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._commands: list[_Command] = []
        # When the last turn ended, for a session and each of its subagents.
        self._turn_ends: dict[tuple[Run, str | None], float] = {}

    def follow(self, run: Run, seen: Observation) -> bool:
        """Adds a hook's news to the command that it is about. False if that is not known yet."""
        same = [each for each in self._commands if each.run == run and _is_same(each, seen)]
        # Of equal commands with no id, the one that is still open is meant.
        command = min(same, key=lambda each: each.deadline is None, default=None)
        if command:
            self._advance(command, seen)
        return command is not None

    def add(
        self, run: Run, seen: Observation, calls: list[Call], facts: Facts, *, has_password: bool
    ) -> None:
        command = _Command(run, seen)
        for call in calls:
            call.facts, call.route, call.password_typed = facts, "shell", has_password
            self._journal.add(call)
            command.calls.append(call)
        self._commands.append(command)
        if len(self._commands) > _MOST_REMEMBERED:
            self._give_up(self._commands.pop(0))
        command.deadline = asyncio.get_running_loop().call_later(_DEADLINE_SECONDS, self._give_up, command)
        self._advance(command, seen)
        if seen.at < self._turn_ends.get((run, seen.subagent), 0):
            self._give_up(command)

    def steered(self, run: Run, seen: Observation, reason: str) -> None:
        for command in self._commands:
            if command.run == run and command.first is seen:
                command.is_told = True
                self._close(command, Status.REJECTED, reason)

    def end_turn(self, run: Run, seen: Observation) -> None:
        """A subagent can outlast the turn that started it, though not the session."""
        self._turn_ends[run, seen.subagent] = max(seen.at, self._turn_ends.pop((run, seen.subagent), 0))
        if len(self._turn_ends) > _MOST_REMEMBERED:
            del self._turn_ends[next(iter(self._turn_ends))]
        for command in self._commands:
            is_its_own = seen.kind == "session_end" or command.first.subagent == seen.subagent
            if command.run == run and is_its_own and command.first.at <= seen.at:
                self._give_up(command)

    def _advance(self, command: _Command, seen: Observation) -> None:
        if seen.part == "before":
            command.is_begun = True
        elif not command.is_told:
            # Claude Code's batch has only the words that the model got. They are enough to tell a denial.
            is_firm = not seen.guessed or seen.outcome == "denied"
            status, reason = _ENDINGS[seen.outcome] if seen.outcome and is_firm else (Status.UNKNOWN, _UNTOLD)
            command.is_told = is_firm or seen.part == "after"
            for call in command.calls:
                call.duration_ms = None if seen.duration_ms is None else round(seen.duration_ms)
            self._close(command, status, reason)

    def _give_up(self, command: _Command) -> None:
        if command.deadline:
            self._close(command, Status.UNKNOWN, _SILENCE)

    def _close(self, command: _Command, status: Status, reason: str | None) -> None:
        if command.deadline:
            command.deadline.cancel()
            command.deadline = None
        for call in command.calls:
            call.status, call.reason = status, reason
            self._journal.changed(call)


def _is_same(command: _Command, seen: Observation) -> bool:
    first = command.first
    if (first.key, first.input_hash) != (seen.key, seen.input_hash):
        return False
    if not seen.occurrence or (seen.occurrence, seen.part) == (first.occurrence, first.part):
        return True
    # With no id, a start belongs to an end that overtook it, and an end to a start that has had none.
    return not command.is_begun and seen.at <= first.at if seen.part == "before" else not command.is_told
