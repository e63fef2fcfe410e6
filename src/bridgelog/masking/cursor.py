"""Defines a masking rule, and the cursor through which it reads the text.

The cursor interrupts a rule when the answer depends on text that has not arrived yet. So a rule is written as if for
a whole text, and gives the same result on a stream.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

# How many characters a rule can read after and before its cue.
REACH = 4096
LOOK_BACK = 512

WORD = re.compile(r"[^\s\0]*+", re.ASCII)
BLANKS = re.compile(r"[ \t]*+")
WHITESPACE = re.compile(r"\s*+", re.ASCII)
LINE_BREAK = re.compile(r"\r?\n?")
REST_OF_LINE = re.compile(r"[^\r\n\0]*+")
_ENCODED = re.compile(r"[\w+/=.%~-]*+", re.ASCII)

Reader = Callable[["Cursor"], None]


@dataclass(frozen=True, slots=True)
class Rule:
    # An RE2 pattern for the places worth reading. Any character outside ASCII is `?` to it. It must match before
    # the secret's first character goes by, so a cue that looks into the value also accepts `$`.
    cue: str
    read: Reader
    # For a secret that begins with its cue: how many of a text's last characters may be the start of that cue.
    unfinished: Callable[[str], int] | None = None


class SecretSpan(NamedTuple):
    start: int
    end: int
    kind: str


class Unfinished(Exception):
    """The rule needs more text. What lies before the cursor and its spans may be shown meanwhile."""


@dataclass(frozen=True, slots=True)
class ScanOptions:
    is_command: bool
    weak_values: frozenset[str]


class Cursor:
    __slots__ = ("_is_whole", "_stop", "at", "cue_end", "options", "spans", "start", "text", "then")

    def __init__(self, text: str, start: int, cue_end: int, is_whole: bool, options: ScanOptions) -> None:
        self.text = text
        self.start = self.at = start
        self.cue_end = cue_end
        self.options = options
        self.spans: list[SecretSpan] = []
        # Reads on from `at` with a fresh cursor, for a secret of many lines or of any length.
        self.then: Reader | None = None
        self._stop = start + REACH
        self._is_whole = is_whole or self._stop <= len(text)

    def pass_cue(self) -> str:
        self.at = self.cue_end
        return self.text[self.start : self.at]

    def peek(self, pattern: re.Pattern[str], offset: int = 0, *, beyond: int = 0) -> str:
        """Returns the text that matches at the cursor, without moving.

        The pattern must also match every prefix of that text, including the empty one. `beyond` is how many
        characters it inspects after the one that ends the match.
        """
        found = self._run(pattern, self.at + offset)
        self.need(offset + len(found) + beyond + 1)
        return found

    def skip(self, pattern: re.Pattern[str]) -> str:
        """Moves past the matching text and returns it. It is no secret, so it is shown even while the match goes on."""
        found = self._run(pattern, self.at)
        self.at += len(found)
        self.need(1)
        return found

    def sees(self, starts: str | tuple[str, ...], offset: int = 0) -> bool:
        """Whether one of these comes next, in text that the rule has already waited for."""
        return self.text.startswith(starts, self.at + offset, self._stop)

    def need(self, characters: int) -> None:
        """Raises `Unfinished` unless this many characters have arrived, or the text is complete."""
        if not self._is_whole and self.at + characters > len(self.text):
            raise Unfinished

    def behind(self) -> str:
        return self.text[max(0, self.start - LOOK_BACK) : self.at]

    def line_behind(self) -> str:
        return self.behind().rpartition("\n")[2].rpartition("\r")[2]

    def hide(self, offset: int, length: int, kind: str) -> None:
        """Masks text ahead, and moves past it."""
        start = self.at + offset
        self.at = start + length
        self.spans.append(SecretSpan(start, self.at, kind))
        if self.at >= self._stop:
            self.then = _hide_the_rest

    def _run(self, pattern: re.Pattern[str], start: int) -> str:
        match = pattern.match(self.text, start, self._stop)
        return match[0] if match else ""


def _hide_the_rest(cursor: Cursor) -> None:
    if rest := cursor.peek(_ENCODED):
        cursor.hide(0, len(rest), "secret")
