"""Quotes a value for a shell command, and for the SQL or the script that the command passes to a program."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from itertools import pairwise

from bridgelog.connectors.kube.invocation import parse as parse_invocation
from bridgelog.connectors.kube.secrets import names_secrets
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
_YAML_FILE = re.compile(r".+\.(?:ya?ml|json)")
# These run a program that a later argument names.
_WRAPPERS = {
    "doas",
    "docker",
    "docker-compose",
    "env",
    "exec",
    "flock",
    "gosu",
    "k3s",
    "kubectl",
    "microk8s",
    "nice",
    "podman",
    "runuser",
    "ssh",
    "sudo",
    "timeout",
}
# Flags whose value may look like a program, as in `sudo -u mysql`.
_TAKES_A_NAME = {"-u", "-g", "-U", "-d", "-h", "-n", "-c", "--user", "--namespace", "--container"}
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


def of_input(command: str) -> Quoting:
    """Returns the quoting for what a command reads on its standard input."""
    try:
        commands = [node for node in descendants(parse(command)) if isinstance(node, Simple)]
    except (ParseError, LimitError):
        return only_inert
    return next(filter(None, map(of_reader, commands)), in_document)


def of_reader(command: Simple) -> Quoting | None:
    """Returns the quoting for a simple command's input, or None if its program is not known to take any."""
    words = list(map(literal, command.words))
    at = _program_position(words)
    if at is None:
        return in_shell if words[:1] == ["sudo"] and {"-i", "-s"} & {*words[-3:]} else None
    name, rest = posixpath.basename(words[at]), words[at + 1 :]
    if name in _SQL_CLIENTS:
        has_statement = any(
            word.startswith(("-c", "--command") if name == "psql" else ("-e", "--execute")) for word in rest
        )
        return None if has_statement and name != "sqlite3" else partial(in_sql, _SQL_CLIENTS[name])
    if name in _SHELLS:
        return _of_shell_input(name, rest)
    if name == "kubectl":
        return of_kubectl_input(rest)
    files = [*rest, *(literal(each.target) for each in command.redirects if each.operator[0] == ">")]
    if any(map(_YAML_FILE.fullmatch, files)):
        return in_yaml
    # A bare `cat` passes its input on.
    return in_document if files else None


def of_kubectl_input(arguments: Sequence[str]) -> Quoting:
    """Returns the quoting for what kubectl reads on its standard input, when it runs no known program in a pod."""
    call = parse_invocation(arguments)
    if call.command.startswith(("exec", "run", "create secret", "create configmap")):
        return in_document
    return partial(in_yaml, kind="Secret" if names_secrets(call) else "")


def _program_position(words: Sequence[str]) -> int | None:
    """Finds the last word that names a known reader, among those that a wrapper such as `sudo` may run."""
    candidates = words if words and posixpath.basename(words[0]) in _WRAPPERS else words[:1]
    for at, word in reversed(list(enumerate(candidates))):
        folder, name = posixpath.split(word)
        is_program = not at or (words[at - 1] not in _TAKES_A_NAME and (not folder or folder.endswith("bin")))
        if is_program and name in (*_SQL_CLIENTS, *_SHELLS, "kubectl", "cat", "tee"):
            return at
    return None


def _of_shell_input(name: str, arguments: Sequence[str]) -> Quoting | None:
    for flag, script in pairwise(arguments):
        if re.fullmatch(r"-[A-Za-z]*c|--command", flag):
            return None if (inner := of_input(script)) is in_document else inner
    words = re.sub(r"(?:^| )[-+][a-z]*o \w+", "", " ".join(arguments)).split()
    runs_file = any(word[0] not in "-+" and word != "/dev/stdin" for word in words)
    reads_script = name == "su" or any(re.fullmatch(r"-[a-z]*s[a-z]*", word) for word in arguments)
    return in_shell if reads_script or not runs_file else None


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
        words = list(map(literal, node.words))
        for word in words:
            yield word, partial(in_arguments, words)
        for redirect in node.redirects:
            if redirect.operator.startswith("<<"):
                yield literal(redirect.target), of_reader(node) or in_document
    for child in _children(node):
        yield from _passed_texts(child)


def literal(word: RawWord) -> str:
    """Returns a word's text, with `x` for each expansion."""
    return (
        word
        if isinstance(word, str)
        else "".join(part.value if isinstance(part, Text) else "x" for part in word)
    )


def _children(node: object) -> Sequence[object]:
    if is_dataclass(node):
        return [getattr(node, field.name) for field in fields(node)]
    return node if isinstance(node, list | tuple) else ()


def descendants(node: object) -> Iterator[object]:
    """Yields a node of a syntax tree and all that it holds, in the script's order."""
    yield node
    for child in _children(node):
        yield from descendants(child)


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
