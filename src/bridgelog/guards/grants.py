"""Grants: patterns that the user allows for one session on one connection, until they expire or the daemon stops."""

import asyncio
import posixpath
import re
import secrets
import time
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bridgelog.core.actions import Action
from bridgelog.core.calls import Person, Session
from bridgelog.core.errors import NotFoundError
from bridgelog.guards.patterns import covers, suggest_pattern

_MOST_DENIALS = 10_000
_SQL_TERM = re.compile(r"\w+")


@dataclass(frozen=True, slots=True)
class Grant:
    session: Session
    connection: str
    given_by: Person
    # Context that must equal the approved call's: the call's route and input, and that of its actions.
    setting: object = field(repr=False)
    circumstances: Sequence[object] = field(repr=False)
    patterns: Sequence[str]
    # The actions that each suggested pattern came from. A pattern that the user wrote is not restricted to them.
    offered: Mapping[str, list[Action]] = field(repr=False)
    expires_at: float
    id: str = field(default_factory=lambda: secrets.token_hex(6))

    def covers(self, action: Action) -> bool:
        return action.circumstances in self.circumstances and any(
            covers(pattern, action)
            and (
                pattern not in self.offered
                or any(_is_similar(action, each) for each in self.offered[pattern])
            )
            for pattern in self.patterns
        )


def offers(actions: Iterable[Action]) -> dict[str, list[Action]]:
    """Returns the patterns to suggest for these actions, each with the actions that it came from."""
    offered: dict[str, list[Action]] = {}
    for action in actions:
        if pattern := suggest_pattern(action):
            offered.setdefault(pattern, []).append(action)
    return offered


def _is_similar(action: Action, approved: Action) -> bool:
    return action.conditions >= approved.conditions and _shape(action) == _shape(approved)


def _shape(action: Action) -> Hashable:
    # A rule's `*` also matches in subfolders, which a person who reads `rm /srv/app/*` does not expect.
    return action.rule, action.variant, posixpath.normpath(action.words[-1] or "").count("/")


class _Fingerprint(NamedTuple):
    """An action without its flags, quotes, letter case and word order."""

    verb: str
    # Each with the number of times that it came before, so that a subset also compares how often they occur.
    terms: frozenset[tuple[str, int]]

    def matches(self, other: "_Fingerprint") -> bool:
        """Whether the two are the same action, allowing for more or fewer operands."""
        if self.verb != other.verb or bool(self.terms) != bool(other.terms):
            return False
        return self.terms <= other.terms or other.terms <= self.terms


def _fingerprints(action: Action) -> list[_Fingerprint]:
    if action.statement:
        return [_Fingerprint("", _numbered(_SQL_TERM.findall(action.statement.casefold())))]
    found = []
    # The aliases have the command without its wrappers, and with full paths.
    for spelling in filter(None, (action.words, *action.aliases)):
        program, *arguments = (word.casefold() if word else "" for word in spelling)
        operands = (posixpath.normpath(word).lstrip("/") for word in arguments if word and word[0] != "-")
        if program == "kubectl":
            # `pod/web`, `pod web` and `pods web` are one object.
            operands = (part.removesuffix("s") for word in operands for part in word.split("/"))
        found.append(_Fingerprint(posixpath.basename(program), _numbered(operands)))
    return found


def _numbered(terms: Iterable[str]) -> frozenset[tuple[str, int]]:
    return frozenset((term, number) for term, count in Counter(terms).items() for number in range(count))


async def _denials(connection: str, actions: Iterable[Action]) -> list[tuple[str, _Fingerprint]]:
    """Fingerprints the actions in a thread, since a script may have tens of thousands."""
    return await asyncio.to_thread(
        lambda: [(connection, each) for action in actions for each in _fingerprints(action)]
    )


class Grants:
    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._grants: dict[str, tuple[Grant, asyncio.TimerHandle]] = {}
        self._denied: deque[tuple[str, _Fingerprint]] = deque(maxlen=_MOST_DENIALS)
        # The connections for which `exclude` is at work. No grant applies to them meanwhile.
        self._excluding: list[str] = []

    def __iter__(self) -> Iterator[Grant]:
        # The timer's clock stands still while a laptop sleeps, so the wall clock is checked too.
        # The dictionary is copied first, because a large call is judged in another thread.
        return iter([grant for grant, _ in list(self._grants.values()) if grant.expires_at > time.time()])

    def add(self, grant: Grant) -> None:
        timer = asyncio.get_running_loop().call_later(grant.expires_at - time.time(), self.end, grant.id)
        self._grants[grant.id] = grant, timer
        self._changed()

    def find(self, person: Person, grant_id: str) -> Grant:
        for grant in self:
            if grant.id == grant_id and person.sees(grant.session):
                return grant
        raise NotFoundError("There is no such grant. It may have expired.")

    def end(self, grant_id: str) -> None:
        _, timer = self._grants.pop(grant_id)
        timer.cancel()
        self._changed()

    def end_for(self, session: Session) -> None:
        for grant in self:
            if grant.session is session:
                self.end(grant.id)

    async def exclude(self, connection: str, actions: Iterable[Action]) -> None:
        """Keeps every grant from covering these actions, which the human denied or stopped."""
        self._excluding.append(connection)
        try:
            self._denied.extend(
                await _denials(connection, (action for action in actions if action.grantable))
            )
        finally:
            self._excluding.remove(connection)

    async def include(self, connection: str, actions: Iterable[Action]) -> None:
        """Undoes `exclude` for exactly these actions, which the human has now approved."""
        if self._denied:
            approved = set(await _denials(connection, actions))
            self._denied = deque((each for each in self._denied if each not in approved), _MOST_DENIALS)

    def granter(self, session: Session, connection: str, setting: object, action: Action) -> str | None:
        """Returns the name of the person who gave a grant that covers the action, or None."""
        for grant in self if action.grantable else ():
            if grant.session is session and grant.setting == setting and grant.covers(action):
                return None if self._was_denied(connection, action) else grant.given_by.name
        return None

    def _was_denied(self, connection: str, action: Action) -> bool:
        if connection in self._excluding:
            return True
        denied = [each for name, each in list(self._denied) if name == connection]
        return bool(denied) and any(own.matches(each) for own in _fingerprints(action) for each in denied)
