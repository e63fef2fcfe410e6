"""Quotes a named secret for a command's input, and refuses it where the shell would pass it to a program's arguments.

It follows a value through variables, `read` and `$(cat)`. That catches mistakes, and is no wall against intent.
"""

import re
from collections.abc import Mapping
from functools import partial

from bridgelog.connectors.placeholders import Quoting, Unquotable, slots_in
from bridgelog.connectors.shell_quoting import descendants, in_shell, literal, of_input, of_reader
from bridgelog.connectors.sql.quoting import in_sql
from bridgelog.guards.shell.limits import LimitError
from bridgelog.guards.shell.parser import parse
from bridgelog.guards.shell.syntax import Loop, Parameter, ParseError, Simple

_DECLARATIONS = {"declare", "export", "local", "readonly", "typeset"}
# The shell runs these itself, so their arguments are no process's.
_BUILTINS = {":", "[", "echo", "printf", "test", *_DECLARATIONS}
# A line that a database client runs itself, such as psql's `\!`, and SQL that starts a program.
_CLIENT_COMMAND = re.compile(r"(?im)(?:^|;)[ \t]*(?:[.\\][a-z!]|system\b).*|\b(?:from|to)\s+program\b.*")
_IN_ARGUMENTS = (
    "It would be in a program's arguments, where other users could see it. Pipe it to the program with "
    "`printf %s VALUE |`, use a here-document, or set a variable that the program reads, as in `PGPASSWORD=VALUE psql`."
)


def in_input(command: str, text: str, values: Mapping[str, str]) -> Mapping[str, str]:
    """A `Quoting`, given the command that reads the text."""
    _check_script(command, values, next(iter(values)))
    # A value alone is no script, so it is for whatever the command starts.
    if text.strip() in values:
        return values
    _check_input(language := of_input(command), text, values)
    return language(text, values)


def _check_input(language: Quoting | None, text: str, values: Mapping[str, str]) -> None:
    if language is in_shell:
        _check_script(text, values, None)
    elif isinstance(language, partial) and language.func is in_sql:
        for slot in slots_in("".join(_CLIENT_COMMAND.findall(text)), values):
            raise Unquotable(slot, "Put it in a plain SQL statement, and not in a command of the client.")


def _check_script(script: str, values: Mapping[str, str], in_stdin: str | None) -> None:
    """Raises `Unquotable` if a value reaches a program's arguments. `in_stdin` is a slot in the script's input."""
    try:
        tree = parse(script)
    except (ParseError, LimitError):
        # A command may be for a server with no Unix shell.
        if in_stdin:
            return
        raise Unquotable(next(iter(values)), "The script could not be parsed.") from None
    # The variables that were given a value, each with its slot.
    holders: dict[str, str] = {}

    def slot_in(part: object) -> str | None:
        for node in descendants(part):
            if isinstance(node, Parameter) and node.name in holders:
                return holders[node.name]
            if isinstance(node, str) and (own := slots_in(node, values)):
                return next(iter(own))
            if in_stdin and node in (Simple([], ["cat"], []), Simple([], ["cat", "-"], [])):
                return in_stdin
        return None

    for node in descendants(tree):
        if isinstance(node, Loop) and (slot := slot_in(node.items)):
            holders[node.variable] = slot
        if not isinstance(node, Simple):
            continue
        words = list(map(literal, node.words))
        if "xargs" in words:
            raise Unquotable(next(iter(values)), _IN_ARGUMENTS)
        holders |= {each.name: slot for each in node.assignments if (slot := slot_in(each.values))}
        if words[:1] == ["read"] and (slot := slot_in(node.redirects) if node.redirects else in_stdin):
            holders |= dict.fromkeys([*words[1:], "REPLY"], slot)
        for word, raw in zip(words, node.words, strict=True):
            if (slot := slot_in(raw)) and words[0] not in _BUILTINS:
                raise Unquotable(slot, _IN_ARGUMENTS)
            if slot and words[0] in _DECLARATIONS:
                holders[word.partition("=")[0]] = slot
        for redirect in node.redirects:
            if redirect.operator.startswith("<<") and (own := slots_in(literal(redirect.target), values)):
                _check_input(of_reader(node), literal(redirect.target), own)
