"""Keeps track of variables, and reports those that change what a program does."""

import re
from dataclasses import dataclass
from functools import cache

from bridgelog.core.actions import Effect
from bridgelog.guards.shell.context import Content, Context
from bridgelog.guards.shell.datafiles import any_of, read_table
from bridgelog.guards.shell.placeholders import GUESS, ID, LOOSE, is_open, shown

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_INHERITED = {"HOME": "~" + GUESS, "PATH": "/usr/bin" + GUESS} | dict.fromkeys(
    ["$", "?", "#", "!", "USER", "LOGNAME", "UID", "EUID", "PPID", "HOSTNAME", "RANDOM", "SECONDS"], ID
)


@dataclass(frozen=True)
class _NameLists:
    steering: re.Pattern[str]
    harmless: re.Pattern[str]
    secret: re.Pattern[str]
    harmless_values: list[tuple[re.Pattern[str], re.Pattern[str]]]


@cache
def _names() -> _NameLists:
    table = read_table("variables.toml")
    values = [(any_of(name), re.compile(value)) for name, value in table["harmless_values"].items()]
    return _NameLists(any_of(table["steering"]), any_of(table["harmless"]), any_of(table["secret"]), values)


def is_secret(name: str) -> bool:
    return bool(_names().secret.match(name))


def values_of(name: str, context: Context) -> tuple[str, ...]:
    if name in context.scope:
        return context.scope[name]
    if name == "PWD":
        return tuple(folder + GUESS for folder in context.folders)
    if is_secret(name):
        why = f"`${name}` is a secret from the environment."
        context.report(Effect.WRITE, "credential", why, [f"${name}"], shows_secret=True)
        context.analysis.printed.append(Content(has_bare_secret=True, is_captured=True))
    return (_INHERITED.get(name, LOOSE),)


def assign(name: str, values: tuple[str, ...], context: Context, *, exported: bool = False) -> None:
    for value in values:
        context.analysis.spend(1, len(value))
        check_for_code(value, context)
        if not _is_harmless(name, value, exported):
            why = f"Setting `{shown(name)}` can change what other commands run."
            context.report(Effect.WRITE, "variable", why, [f"{name}={value}"])
    context.scope[name] = values


def check_for_code(text: str, context: Context) -> None:
    """Bash runs the substitution in `a[$(…)]` wherever it takes text for a number or for a variable's name."""
    subscript = text.partition("[")[2]
    if "$(" in subscript or "`" in subscript:
        context.report(Effect.WRITE, "opaque", f"`{shown(text)}` holds a command that bash may run.")


def _is_harmless(name: str, value: str, exported: bool) -> bool:
    names = _names()
    if not NAME.fullmatch(name):
        return False
    if names.harmless.match(name) or not (names.steering.match(name) or (exported and not name.islower())):
        return True
    return not is_open(value) and any(
        known.match(name) and allowed.fullmatch(value.replace(GUESS, ""))
        for known, allowed in names.harmless_values
    )
