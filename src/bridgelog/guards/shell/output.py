"""Guesses what a read-only command prints, for when that becomes another command's arguments."""

import re
from collections.abc import Iterable

from bridgelog.guards.shell.context import Context
from bridgelog.guards.shell.limits import MAX_CHARACTERS
from bridgelog.guards.shell.placeholders import GUESS, ID, LOOSE, STAR, is_exact, some_lines_of
from bridgelog.guards.shell.usage import Usage

_PLAIN = re.compile(r"(?!-|.* -|.*%n)(?:[\w%+=:.,{}~ -]|\\n)*+")


def as_lines(paths: Iterable[str]) -> str:
    return "".join(f"{path}{GUESS}\n" for path in paths)


def printed_by(usage: Usage, context: Context) -> str:
    operands, kind = usage.operands, usage.program.prints
    reads_input = kind == "fields" or (usage.program.opens == "contents" and not operands)
    stdin = context.stdin.take() if reads_input else LOOSE
    if len(stdin) > MAX_CHARACTERS:
        stdin = LOOSE
    context.analysis.spend(0, len(stdin))
    match kind:
        case "nothing":
            return ""
        case "ids" if not any(
            _is_format(value) for value in [*operands, *(value for _, value in usage.options)]
        ):
            return ID
        case "paths":
            return as_lines(operands or ["."])
        case "listing":
            folders = [] if usage.has("-d") else operands or ["."]
            inside = [f"{path}/{STAR}" for path in folders if is_exact(path)]
            hidden = ["." + STAR] if usage.has("-a", "-A", "--all", "--almost-all") else []
            return as_lines([*operands, *inside, *hidden])
        case "input" | "lines" if operands:
            return ID if all(path.endswith(".pid") for path in operands) else LOOSE
        case "input" if not usage.options:
            return stdin
        case "lines" if not usage.has("-c", "--bytes"):
            return some_lines_of(stdin)
        case "fields" if stdin.strip() == ID and not any(map(_is_format, operands)):
            return ID
    return LOOSE


def _is_format(argument: str) -> bool:
    """Whether it could put an option, a path or shell syntax in the output, as in `date +-o` or `seq -5 5`."""
    return argument.startswith(("+-", "+ ")) or not _PLAIN.fullmatch(argument)
