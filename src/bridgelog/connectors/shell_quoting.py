"""Quotes a value for a shell command, and for the SQL or the script that the command passes to a program."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import partial

from bridgelog.connectors.placeholders import (
    Quoting,
    Unquotable,
    in_document,
    is_inert,
    slots_in,
    verbatim,
    write,
)
from bridgelog.connectors.sql.classifier.tokens import Dialect
from bridgelog.connectors.sql.quoting import in_sql
from bridgelog.guards.shell.limits import LimitError
from bridgelog.guards.shell.parser import parse
from bridgelog.guards.shell.syntax import ParseError, RawWord, Simple, Text

_SQL_CLIENTS: dict[str, Dialect] = {
    "psql": "postgresql",
    "mysql": "mysql",
    "mariadb": "mysql",
    "sqlite3": "sqlite",
}
_SHELLS = {"sh", "bash", "dash", "ash", "zsh", "ksh", "su", "runuser", "flock"}
# These join their arguments, and have a shell parse the result.
_REPARSERS = {"eval", "ssh", "watch"}
_SEARCHERS = {"grep", "egrep", "fgrep", "zgrep", "rg"}
_INTERPRETER = re.compile(r"[gmn]?awk|sed|[jy]q|perl|python[\d.]*|ruby|node|php|lua|mongosh|pwsh")
_SCRIPT_FLAG = re.compile(r"-[A-Za-z]*[ce]|--(?:command|execute)")
# What a pattern such as `/VALUE/` can hold without ending.
_IN_PATTERN = re.compile(r"[\w@.%+' ()-]*")
_EXPANDED = re.compile(r"[*?\[{,}~]")
# Each value that needs quoting has the script parsed a few times. This bounds their number times its length.
_MOST_WORK = 2_000_000

# For single quotes, double quotes, no quotes, `$'…'` and a here-document.
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    lambda value: value,
    lambda value: value.replace("'", "'\"'\"'"),
    lambda value: re.sub(r'["$`\\]', r"\\\g<0>", value),
    lambda value: "'" + value.replace("'", "'\"'\"'") + "'",
    lambda value: re.sub(r"['\\]", r"\\\g<0>", value),
    lambda value: re.sub(r"[$`\\]", r"\\\g<0>", value),
)


def in_shell(script: str, values: Mapping[str, str]) -> Mapping[str, str]:
    """A `Quoting`. The guard's parser must read the result as the same script, with each value as plain text."""
    try:
        tree = parse(script)
    except (ParseError, LimitError):
        return _only_inert(script, values)
    shape, inner = _shape(tree), dict(values)
    for text, quoting in _passed_texts(tree):
        if own := slots_in(text, values):
            inner |= quoting(text, own)

    def keeps_shape(written: Mapping[str, str]) -> bool:
        try:
            return _shape(parse(write(script, written))) == write(
                shape, {slot: inner[slot] for slot in written}
            )
        except (ParseError, LimitError):
            return False

    # A slot in a comment is not in the tree.
    _only_inert(script, {slot: values[slot] for slot in values.keys() - slots_in(shape, values).keys()})
    if keeps_shape(inner):
        return inner
    written = {}
    for count, (slot, value) in enumerate(inner.items()):
        spellings = dict.fromkeys(spell(value) for spell in _SPELLINGS)
        spelling = next((each for each in spellings if keeps_shape({slot: each})), None)
        if spelling is None or count * len(script) > _MOST_WORK:
            raise Unquotable(slot)
        written[slot] = spelling
    # Two values side by side could mean more than each does alone.
    if not keeps_shape(written):
        raise Unquotable(next(iter(written)))
    return written


def in_arguments(words: Sequence[str], word: str, values: Mapping[str, str]) -> Mapping[str, str]:
    """A `Quoting`, given all the words of a command that no shell parses."""
    return _of_argument(words[: words.index(word)])(word, values)


def of_input(command: str, otherwise: Quoting = in_document) -> Quoting:
    """Returns the quoting for what a command reads on its standard input."""
    words = re.findall(r"[^\s;&|()'\"]+", command)
    for at, name in reversed(list(enumerate(map(posixpath.basename, words)))):
        if name in _SQL_CLIENTS or name in _SHELLS:
            if any(map(_SCRIPT_FLAG.fullmatch, words[at:])):
                break
            return partial(in_sql, _SQL_CLIENTS[name]) if name in _SQL_CLIENTS else in_shell
    return otherwise


def _of_argument(before: Sequence[str]) -> Quoting:
    """Returns the quoting for the argument that follows these words."""
    names = [posixpath.basename(word) for word in before]
    if _SEARCHERS.intersection(names[:1]):
        return verbatim
    if _REPARSERS.intersection(names):
        return _only_inert
    if _SHELLS.intersection(names) and _SCRIPT_FLAG.fullmatch(before[-1]):
        return in_shell
    if client := next((name for name in names if name in _SQL_CLIENTS), None):
        return partial(_in_client_argument, _SQL_CLIENTS[client])
    return _in_program if any(map(_INTERPRETER.fullmatch, names)) else _in_other_argument


def _is_whole_value(word: str, values: Mapping[str, str]) -> bool:
    """Whether an argument is one slot, alone or after a name and `=`."""
    return re.sub(r"^[\w=-]*=", "", word) in values


def _in_other_argument(word: str, values: Mapping[str, str]) -> Mapping[str, str]:
    return values if _is_whole_value(word, values) else in_document(word, values)


def _in_client_argument(dialect: Dialect, word: str, values: Mapping[str, str]) -> Mapping[str, str]:
    # An attached `--command=` would read as a comment.
    return values if _is_whole_value(word, values) else in_sql(dialect, word.removeprefix("--"), values)


def _in_program(word: str, values: Mapping[str, str]) -> Mapping[str, str]:
    """For a program in a language that is not parsed here, such as awk's."""
    if _is_whole_value(word, values):
        return values
    for slot, value in values.items():
        if not _IN_PATTERN.fullmatch(value):
            raise Unquotable(slot)
    return in_document(word, values)


def _only_inert(text: str, values: Mapping[str, str]) -> Mapping[str, str]:
    """For text whose structure is unknown."""
    for slot, value in values.items():
        if not is_inert(value):
            raise Unquotable(slot)
    return values


def _passed_texts(node: object) -> Iterator[tuple[str, Quoting]]:
    """Yields each argument and here-document of the script's commands, with the quoting of what receives it."""
    if isinstance(node, Simple):
        words = list(map(_literal, node.words))
        for word in words:
            yield word, partial(in_arguments, words)
        for redirect in node.redirects:
            if redirect.operator.startswith("<<"):
                yield _literal(redirect.target), of_input(" ".join(words))
    for child in _children(node):
        yield from _passed_texts(child)


def _literal(word: RawWord) -> str:
    return (
        word
        if isinstance(word, str)
        else "".join(part.value if isinstance(part, Text) else "x" for part in word)
    )


def _children(node: object) -> Sequence[object]:
    if is_dataclass(node):
        return [getattr(node, field.name) for field in fields(node)]
    return node if isinstance(node, list | tuple) else ()


def _shape(node: object) -> str:
    """Writes a tree so that two are equal if they differ only in how plain text is quoted."""
    if isinstance(node, Text) and node.quoted:
        return node.value
    if isinstance(node, Text | str):
        return _EXPANDED.sub("\0\\g<0>", node if isinstance(node, str) else node.value)
    if isinstance(node, tuple) and not any(isinstance(part, str | tuple) for part in node):
        return "".join(map(_shape, node))
    inside = "\0 ".join(map(_shape, _children(node)))
    return f"\0<{type(node).__name__} {inside}\0>"
