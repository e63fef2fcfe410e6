"""Placeholders for the parts of an argument that are known only when it runs.

An argument is a plain string that may contain them, so `/proc/$pid/status` keeps its two ends. They are lone
surrogates, which no text that can be sent to a server contains.
"""

import re
from collections.abc import Iterable

from bridgelog.core.actions import Word

# Any text, within one argument.
UNKNOWN = "\ud800"
# Any text, which may fall into several arguments.
LOOSE = "\ud801"
# A number, a process or container id, a host name: neither an option nor a path.
ID = "\ud802"
# The wildcards `*` and `?` (or `[a-z]`).
STAR = "\ud803"
ONE = "\ud804"
# Stands for no text. It marks the rest as inferred rather than exact, like the names that `find` prints.
GUESS = "\ud805"

_ANY_PLACEHOLDER = re.compile("[\ud800-\udfff]")
_TYPED = str.maketrans({STAR: "*", ONE: "?", GUESS: ""})
_SHOWN = _TYPED | str.maketrans(dict.fromkeys((UNKNOWN, LOOSE, ID), "…"))
_LONGEST_SHOWN = 120


def is_exact(text: str) -> bool:
    return text.isascii() or not _ANY_PLACEHOLDER.search(text)


def is_open(text: str) -> bool:
    """Whether some part of it could be anything."""
    return UNKNOWN in text or LOOSE in text


def as_words(arguments: Iterable[str]) -> tuple[Word, ...]:
    return tuple([argument if is_exact(argument) else None for argument in arguments])


def as_typed(arguments: Iterable[str]) -> tuple[Word, ...]:
    """Like `as_words`, for ask and deny rules: wildcards are kept, and inferred text counts as exact."""
    return as_words(argument if argument.isascii() else argument.translate(_TYPED) for argument in arguments)


def shown(text: str) -> str:
    """Formats an argument for a message."""
    if len(text) > _LONGEST_SHOWN:
        # Not even its start is shown, since a truncated secret would get past the masker.
        return "…"
    return text if text.isascii() else _ANY_PLACEHOLDER.sub("?", text.translate(_SHOWN))


def as_glob(pattern: str) -> str:
    """Turns the wildcards of a pattern that a program matches itself, as in `find -name`, into placeholders."""
    return re.sub(r"\[[^][/]+\]|\?", ONE, pattern).replace("*", STAR)


def some_lines_of(output: str) -> str:
    """Returns the output after a filter that may drop any of its lines. Exact text becomes unknown."""
    return LOOSE if any(line and is_exact(line) for line in output.split("\n")) else output
