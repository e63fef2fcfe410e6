"""Stand-ins for the parts of an argument that are known only when it runs.

An argument is a plain string that may hold these marks, so `/proc/$pid/status` keeps its two ends.
They are lone surrogates, which no text that can be sent to a server contains.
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
# No text. It says that the rest was worked out, as for the names that `find` prints, and is not exact.
GUESS = "\ud805"

_ANY_MARK = re.compile("[\ud800-\udfff]")
_TYPED = str.maketrans({STAR: "*", ONE: "?", GUESS: ""})
_SHOWN = _TYPED | str.maketrans(dict.fromkeys((UNKNOWN, LOOSE, ID), "…"))
_LONGEST_SHOWN = 120


def is_exact(text: str) -> bool:
    return text.isascii() or not _ANY_MARK.search(text)


def is_open(text: str) -> bool:
    """Whether some part of it could be anything."""
    return UNKNOWN in text or LOOSE in text


def as_words(arguments: Iterable[str]) -> tuple[Word, ...]:
    return tuple([argument if is_exact(argument) else None for argument in arguments])


def as_typed(arguments: Iterable[str]) -> tuple[Word, ...]:
    """Like `as_words`, for rules that hold a command back: wildcards stay, and a good guess is believed."""
    return as_words(argument if argument.isascii() else argument.translate(_TYPED) for argument in arguments)


def shown(text: str) -> str:
    """For a sentence."""
    if len(text) > _LONGEST_SHOWN:
        # None of it: the start of a secret would get past the masker.
        return "…"
    return text if text.isascii() else _ANY_MARK.sub("?", text.translate(_SHOWN))


def as_glob(pattern: str) -> str:
    """Marks the wildcards of a pattern that a program matches itself, as in `find -name`."""
    return re.sub(r"\[[^][/]+\]|\?", ONE, pattern).replace("*", STAR)


def some_lines_of(output: str) -> str:
    """What is left of an output when any of its lines may be dropped. Exact text would no longer be exact."""
    return LOOSE if any(line and is_exact(line) for line in output.split("\n")) else output
