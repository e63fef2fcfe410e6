"""The live journal: a bounded set of calls in memory, and the viewers that follow it."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from bridgelog.core.calls import Call, Facts, Hold, Person, timestamp

OUTPUT_CHARACTERS = 32_000
COMMAND_CHARACTERS = 2_000
# How much of the start of input and output the history keeps.
HEAD_CHARACTERS = 500


@dataclass(slots=True, eq=False)
class Entry:
    call: Call
    facts: Facts
    output: str = ""
    output_dropped: int = 0
    output_head: str = ""
    # The results that `output` has as text.
    tables: list[dict[str, Any]] | None = None
    # "shell" is a remote command that a hook saw in the agent's own shell.
    route: Literal["bridge", "shell"] = "bridge"
    password_typed: bool = False

    def append(self, text: str) -> None:
        if not self.output_dropped:
            self.output_head += text[: HEAD_CHARACTERS - len(self.output_head)]
        whole = self.output + text
        self.output = whole[-OUTPUT_CHARACTERS:]
        self.output_dropped += len(whole) - len(self.output)

    def skip(self, characters: int) -> None:
        """Records a gap. What came before it goes too, so that what is shown is always one piece."""
        self.output_dropped += len(self.output) + characters
        self.output = ""

    def as_json(self) -> dict[str, Any]:
        call, facts = self.call, self.facts
        return {
            "id": call.id,
            "agent": call.session.name,
            "identity": call.session.identity,
            "agent_id": call.session.agent_id,
            "human": call.session.person.name,
            "session": call.session.id,
            "project": str(call.session.project.root),
            "connection": call.connection,
            "tool": call.tool,
            "prompt": facts.prompt,
            "command": facts.command,
            "command_dropped": facts.command_dropped,
            "cwd": facts.cwd,
            "sudo": facts.sudo,
            "input_label": facts.input_label,
            "input": facts.input,
            "input_dropped": facts.input_dropped,
            "output": self.output,
            "output_dropped": self.output_dropped,
            "tables": self.tables,
            "status": call.status,
            "reason": call.reason,
            "writes": call.writes,
            "rule": call.rule,
            "hold": call.hold and _hold_json(call.hold),
            "approved_by": call.approved_by,
            "exit_code": call.exit_code,
            "signal": call.signal,
            "progress": call.progress,
            "started_at": timestamp(call.started_at),
            "duration_ms": call.duration_ms,
            "route": self.route,
            "password_typed": self.password_typed,
        }


def _hold_json(hold: Hold) -> dict[str, Any]:
    expires_at = hold.expires_at and timestamp(hold.expires_at)
    return {"kind": hold.kind, "why": hold.why, "expires_at": expires_at, "digest": hold.digest}


UPDATE_SECONDS = 0.12

Event = tuple[str, dict[str, Any]]


class Viewer:
    """Notes which entries changed, not how. So it stays small however slowly it is read, and misses nothing."""

    def __init__(self, entries: Iterable[Entry], person: Person) -> None:
        self._person = person
        self._changed = {entry.call.id: entry for entry in entries if person.sees(entry.call.session)}
        self._dropped: list[str] = []
        self._state_is_stale = True
        self._ledger_has_news = False
        self._output_sent: dict[str, int] = {}
        self._news = asyncio.Event()
        self._closed = False

    def entry_changed(self, entry: Entry) -> None:
        if self._person.sees(entry.call.session):
            self._changed[entry.call.id] = entry
            self._news.set()

    def entry_dropped(self, entry: Entry) -> None:
        self._changed.pop(entry.call.id, None)
        if self._output_sent.pop(entry.call.id, None) is not None:
            self._dropped.append(entry.call.id)
        self.state_changed()

    def state_changed(self) -> None:
        self._state_is_stale = True
        self._news.set()

    def ledger_changed(self) -> None:
        self._ledger_has_news = True
        self._news.set()

    def close(self) -> None:
        self._closed = True
        self._news.set()

    async def events(self, state: Callable[[], dict[str, Any]]) -> AsyncIterator[Event]:
        yield "reset", {}
        in_snapshot = True
        while True:
            self._news.clear()
            is_last_round = self._closed
            # Before the state, so that what its count has beyond these is calls that the viewer never saw.
            while self._dropped:
                yield "drop", {"id": self._dropped.pop()}
            if self._state_is_stale:
                self._state_is_stale = False
                yield "state", state()
            for call_id in list(self._changed):
                if entry := self._changed.pop(call_id, None):
                    yield "call", self._update(entry)
            if in_snapshot:
                in_snapshot = False
                yield "ready", {}
            if self._ledger_has_news:
                self._ledger_has_news = False
                yield "ledger", {}
            if is_last_round:
                return
            await asyncio.sleep(UPDATE_SECONDS)
            await self._news.wait()

    def _update(self, entry: Entry) -> dict[str, Any]:
        sent = self._output_sent.get(entry.call.id)
        self._output_sent[entry.call.id] = entry.output_dropped + len(entry.output)
        if sent is None or sent < entry.output_dropped:
            return entry.as_json() | {"append": False}
        return entry.as_json() | {"append": True, "output": entry.output[sent - entry.output_dropped :]}


CALLS_A_PROJECT = 120
PROJECTS = 100
_FORGOTTEN = Path("older projects")


class Journal:
    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}
        # The project that called longest ago comes first.
        self._projects: dict[Path, list[Entry]] = {}
        self._dropped: dict[Path, Counter[tuple[int, str | None]]] = defaultdict(Counter)
        self._viewers: set[Viewer] = set()

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries.values())

    def add(self, call: Call, facts: Facts) -> Entry:
        entry = self._entries[call.id] = Entry(call, facts)
        root = call.session.project.root
        self._projects[root] = [*self._projects.pop(root, []), entry]
        self.changed(entry)
        self._trim(root)
        if len(self._projects) > PROJECTS:
            self._forget_idlest_project()
        return entry

    def changed(self, entry: Entry) -> None:
        if entry.call.id not in self._entries:
            return
        for viewer in self._viewers:
            viewer.entry_changed(entry)
        if entry.call.status.final:
            self._trim(entry.call.session.project.root)

    def state_changed(self) -> None:
        """Tells viewers that something beside the calls is different."""
        for viewer in self._viewers:
            viewer.state_changed()

    def seen_by(self, person: Person) -> list[Entry]:
        """The oldest first. A command in an agent's own shell is added only once its host has been looked up."""
        seen = (entry for entry in self if person.sees(entry.call.session))
        return sorted(seen, key=lambda entry: entry.call.started_at)

    def dropped(self, person: Person) -> list[dict[str, Any]]:
        seen: Counter[tuple[Path, str | None]] = Counter()
        for root, counts in self._dropped.items():
            for (person_id, connection), calls in counts.items():
                if person.is_owner or person.id == person_id:
                    seen[root, connection] += calls
        return [
            {"project": str(root), "connection": connection, "calls": calls}
            for (root, connection), calls in seen.items()
        ]

    @contextmanager
    def watch(self, person: Person) -> Iterator[Viewer]:
        viewer = Viewer(self, person)
        self._viewers.add(viewer)
        try:
            yield viewer
        finally:
            self._viewers.discard(viewer)

    def close(self) -> None:
        for viewer in self._viewers:
            viewer.close()

    def _trim(self, root: Path) -> None:
        entries = self._projects[root]
        while len(entries) > CALLS_A_PROJECT:
            oldest = next((entry for entry in entries if entry.call.status.final), None)
            if oldest is None:
                return
            entries.remove(oldest)
            self._dropped[root][_counted_as(oldest)] += 1
            self._drop(oldest)

    def _forget_idlest_project(self) -> None:
        for root, entries in self._projects.items():
            if all(entry.call.status.final for entry in entries):
                counts = self._dropped[_FORGOTTEN]
                counts.update(self._dropped.pop(root, {}))
                for entry in self._projects.pop(root):
                    counts[_counted_as(entry)] += 1
                    self._drop(entry)
                return

    def _drop(self, entry: Entry) -> None:
        del self._entries[entry.call.id]
        for viewer in self._viewers:
            viewer.entry_dropped(entry)


def _counted_as(entry: Entry) -> tuple[int, str | None]:
    return entry.call.session.person.id, entry.call.connection
