"""The interface by which a connector parses its own programs, such as `psql`, when an agent runs them directly."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, ClassVar

from bridgelog.config.listen import is_loopback
from bridgelog.config.model import Connection
from bridgelog.guards.shell.outline import Invocation


@dataclass(frozen=True, slots=True)
class Endpoint:
    """The server and account that a command names. An empty field was left to the program's defaults."""

    # Or an alias, or a context.
    host: str
    port: int | None = None
    user: str = ""
    database: str = ""

    def logs_in_as(self, saved: "Endpoint") -> bool:
        return (self.user in ("", saved.user) or not saved.user) and self.database in ("", saved.database)


@dataclass(slots=True)
class ClientCommand:
    """A parsed command: where it connects, its secrets, and the tool call that would do the same."""

    place: Endpoint
    passwords: list[str] = field(default_factory=list)
    # None if no tool does what the command does, such as forward a port.
    tool: str | None = None
    # All but `connection`.
    arguments: dict[str, Any] = field(default_factory=dict)
    # The other secrets that the command holds, each with the mask that stands for it.
    secrets: dict[str, str] = field(default_factory=dict)


class EndpointMatch(Enum):
    """How closely a command's endpoint matches a saved connection."""

    ELSEWHERE = auto()
    SAME_HOST = auto()
    # The port, the user and the database agree too, so a call on the connection would do the same.
    SERVES = auto()


class Clients(ABC):
    """Parses one protocol's client programs. Its methods run in a thread, and contact no target."""

    programs: ClassVar[tuple[str, ...]]

    @abstractmethod
    def read(self, command: Invocation, *, reads_files: bool) -> ClientCommand:
        """Parses a command. `reads_files` is off when the agent's files are not the daemon's."""

    @abstractmethod
    def fit(self, typed: Endpoint, name: str, connection: Connection, *, resolve: bool) -> EndpointMatch:
        """Compares an endpoint with a connection. It is called on the names as written, then to `resolve` aliases."""


def is_same_host(typed: Endpoint, saved: Endpoint, connection: Connection) -> bool:
    # Behind a tunnel, "localhost" is another machine.
    return _plain(typed.host) == _plain(saved.host) and not (connection.via and is_loopback(saved.host))


def _plain(host: str) -> str:
    return "localhost" if host in ("127.0.0.1", "::1") else host.lower().rstrip(".")


def options(words: Sequence[str], valued: str, *, attached: str = "") -> Iterator[tuple[str, str, int]]:
    """Reads words as getopt does, into a flag or "" for an operand, its value, and the position of its word.

    `valued` lists the flags that take a value, and `attached` those that take one only in the same word.
    """
    takes_value = valued.split()
    rest = enumerate(words)
    for position, word in rest:
        if word == "--":
            yield from (("", operand, place) for place, operand in rest)
        elif word.startswith("--"):
            flag, equals, value = word.partition("=")
            yield flag, next(rest, (0, ""))[1] if flag in takes_value and not equals else value, position
        elif word.startswith("-") and word != "-":
            for index, letter in enumerate(word[1:], 2):
                if (flag := f"-{letter}") in takes_value:
                    yield flag, word[index:] or next(rest, (0, ""))[1], position
                    break
                if flag == attached:
                    yield flag, word[index:], position
                    break
                yield flag, "", position
        else:
            yield "", word, position


def port_of(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) <= 5 else None
