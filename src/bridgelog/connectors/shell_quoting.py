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
    only_inert,
    slots_in,
    verbatim,
    write,
)
from bridgelog.connectors.sql.classifier.tokens import Dialect
from bridgelog.connectors.sql.quoting import in_sql
from bridgelog.connectors.yaml_quoting import in_yaml
from bridgelog.guards.shell.limits import LimitError
from bridgelog.guards.shell.parser import parse
from bridgelog.guards.shell.syntax import Parameter, ParseError, RawWord, Simple, Text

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
_YAML_FILE = re.compile(r".+\.(?:ya?ml|json)")
# The shell runs these itself, so their arguments are no process's.
_BUILTINS = {":", "[", "declare", "echo", "export", "local", "printf", "readonly", "test", "typeset"}
# A line that a database client runs itself, such as psql's `\!`, and SQL that starts a program.
_CLIENT_COMMAND = re.compile(
    r"(?im)^[ \t]*(?:\.[a-z]|system\b).*|\\(?:!|[a-z]+\s).*|\b(?:from|to)\s+program\b.*"
)
_IN_ARGUMENTS = (
    "It would be in a program's arguments, where other users could see it. Pipe it to the program with "
    "`printf %s VALUE |`, use a here-document, or set a variable that the program reads, as in `PGPASSWORD=VALUE psql`."
)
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
        return only_inert(script, values)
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
    only_inert(script, {slot: values[slot] for slot in values.keys() - slots_in(shape, values).keys()})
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
    if "kubectl" in map(posixpath.basename, words) and {"--", "secret", "configmap"}.isdisjoint(words):
        return in_yaml
    if "patch" in words and "secret" in words:
        return partial(in_yaml, kind="Secret")
    return in_yaml if any(map(_YAML_FILE.fullmatch, words)) and {"cat", "tee"} & {*words} else otherwise


def of_secret_input(command: str) -> Quoting:
    """Like `of_input`, and also refuses a slot whose value would reach a process's arguments."""

    def quoting(text: str, values: Mapping[str, str]) -> Mapping[str, str]:
        if "xargs" in re.findall(r"\w+", command):
            raise Unquotable(next(iter(values)), _IN_ARGUMENTS)
        # A value alone is no script, so it is for whatever the command starts.
        if text.strip() in values:
            return values
        _refuse_in_arguments(language := of_input(command), text, values)
        return language(text, values)

    return quoting


def _refuse_in_arguments(language: Quoting, text: str, values: Mapping[str, str]) -> None:
    if isinstance(language, partial) and language.func is in_sql:
        for line in _CLIENT_COMMAND.findall(text):
            for slot in slots_in(line, values):
                raise Unquotable(slot, "Put it in a plain SQL statement, and not in a command of the client.")
    if language is not in_shell:
        return
    try:
        commands = [node for node in _descendants(parse(text)) if isinstance(node, Simple)]
    except (ParseError, LimitError):
        raise Unquotable(next(iter(values)), "The script could not be parsed.") from None
    # The variables that were given a value, each with its slot.
    holders: dict[str, str] = {}

    def slot_in(part: object) -> str | None:
        for node in _descendants(part):
            if isinstance(node, Parameter) and node.name in holders:
                return holders[node.name]
            if isinstance(node, str) and (own := slots_in(node, values)):
                return next(iter(own))
        return None

    for command in commands:
        words = list(map(_literal, command.words))
        for assignment in command.assignments:
            if found := slot_in(assignment.values):
                holders[assignment.name] = found
        for word, raw in zip(words, command.words, strict=True):
            if found := slot_in(raw):
                if words[0] not in _BUILTINS:
                    raise Unquotable(found, _IN_ARGUMENTS)
                if "=" in word and words[0] not in ("echo", "printf"):
                    holders[word.partition("=")[0]] = found
        for redirect in command.redirects:
            if redirect.operator.startswith("<<") and (own := slots_in(_literal(redirect.target), values)):
                of_secret_input(" ".join(words))(_literal(redirect.target), own)


def _of_argument(before: Sequence[str]) -> Quoting:
    """Returns the quoting for the argument that follows these words."""
    names = [posixpath.basename(word) for word in before]
    if _SEARCHERS.intersection(names[:1]):
        return verbatim
    if names[:1] == ["printf"] and names[1:] in ([], ["--"]):
        return _in_format
    if names[:1] == ["echo"] and "-E" not in names:
        return _in_echo
    if _REPARSERS.intersection(names):
        return only_inert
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


def _in_format(word: str, values: Mapping[str, str]) -> Mapping[str, str]:
    """For the first argument of `printf`."""
    return {
        slot: re.sub(r"[%\\]", r"\g<0>\g<0>", value)
        for slot, value in _in_other_argument(word, values).items()
    }


def _in_echo(word: str, values: Mapping[str, str]) -> Mapping[str, str]:
    written = _in_other_argument(word, values)
    for slot, value in written.items():
        if "\\" in value:
            raise Unquotable(slot, "Some shells' `echo` would change it. Use `printf '%s\\n' VALUE`.")
    return written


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


def _passed_texts(node: object) -> Iterator[tuple[str, Quoting]]:
    """Yields each argument and here-document of the script's commands, with the quoting of what receives it."""
    if isinstance(node, Simple):
        words = list(map(_literal, node.words))
        for word in words:
            yield word, partial(in_arguments, words)
        files = [_literal(redirect.target) for redirect in node.redirects if redirect.operator[0] == ">"]
        for redirect in node.redirects:
            if redirect.operator.startswith("<<"):
                # Only a file's type counts, since its name may be that of a program.
                yield (
                    _literal(redirect.target),
                    of_input(" ".join([*words, *filter(_YAML_FILE.fullmatch, files)])),
                )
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


def _descendants(node: object) -> Iterator[object]:
    yield node
    for child in _children(node):
        yield from _descendants(child)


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
