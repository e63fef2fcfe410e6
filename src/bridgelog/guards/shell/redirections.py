"""Judges redirections, and works out the standard input that they give."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from bridgelog.core.actions import Effect
from bridgelog.guards.shell.context import Context, Input
from bridgelog.guards.shell.credentials import could_be_any_file, holds_bare_secret, names_credential
from bridgelog.guards.shell.expansion import expand, expand_text
from bridgelog.guards.shell.forbidden import is_disk
from bridgelog.guards.shell.paths import resolve
from bridgelog.guards.shell.placeholders import ID, LOOSE, as_typed, is_exact, shown
from bridgelog.guards.shell.selections import FileSelection, attach, select_paths
from bridgelog.guards.shell.syntax import Redirect

_DESCRIPTOR = re.compile(r"[0-9]+-?|-")
# The second is a process substitution, whose commands are judged on their own.
_NO_FILES = {"/dev/null", "/dev/fd/" + ID}
_SINKS = {*_NO_FILES, "/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/fd/1", "/dev/fd/2"}
# A scope has the file that a descriptor was opened on under this name, which no variable can have.
_OPENED = "<{}"
_SOCKETS = ("/dev/tcp/", "/dev/udp/")
_PORT = re.compile(r"/dev/tcp/[^/]+/[^/]+")


class Streams(NamedTuple):
    """A command's input and outputs, after its redirections."""

    stdin: Input
    outputs: tuple[str, ...]
    # Whether the standard output goes somewhere else.
    diverted: bool


def apply_redirects(
    redirects: Sequence[Redirect], context: Context, reader: Sequence[str] = (), *, is_silent: bool = False
) -> Streams:
    """Reports the redirections' actions. `reader` is the command that they belong to, if it is a simple one."""
    stdin, outputs, diverted = context.stdin, context.outputs, False
    # Each is reported with the reader's words, and with the others.
    context.analysis.spend(len(redirects) * (len(redirects) + len(reader)) // 8)
    for redirect in redirects:
        operator, text = redirect.operator, LOOSE
        files: list[str] = []
        if operator.startswith("<<"):
            texts = expand_text(redirect.target, context)
            if len(texts) == 1:
                text = texts[0] + "\n" * (operator == "<<<")
        else:
            paths = [path for paths in expand([redirect.target], context) for path in paths]
            for path in paths:
                if operator.endswith("&") and _DESCRIPTOR.fullmatch(path):
                    files += filter(is_exact, context.scope.get(_OPENED.format(path.rstrip("-")), ()))
                    continue
                # A port check. Any other command could send text, even through `<` and `>&0`.
                if is_silent and _PORT.fullmatch(path) and redirect.descriptor in ("", "0", "1"):
                    continue
                if ">" in operator:
                    _judge_output(path, context, appends=">>" in operator)
                    outputs += _names_of(path, context)
                if "<" in operator and path not in _NO_FILES:
                    _judge_input(path, reader, context)
                    files += _names_of(path, context)
            if paths == ["/dev/null"]:
                text = ""
        descriptor = redirect.descriptor.lstrip("0")
        if not redirect.descriptor and "<" not in operator:
            descriptor = "1"
        if not descriptor:
            stdin = Input(text, files=tuple(files))
        elif files:
            context.scope[_OPENED.format(descriptor)] = tuple(files)
        diverted = diverted or descriptor == "1"
    return Streams(stdin, outputs, diverted)


def _names_of(path: str, context: Context) -> tuple[str, ...]:
    """Returns the path as written, and as an absolute path from each possible folder."""
    names = as_typed([path, *(resolve(path, folder) for folder in context.folders)])
    return tuple(dict.fromkeys(filter(None, names))) if names[0] else ()


def _judge_output(path: str, context: Context, *, appends: bool) -> None:
    if path in _SINKS:
        return
    words = [">", path]
    aliases = [[">", name] for name in _names_of(path, context)]
    if any(is_disk(path, folder) for folder in context.folders):
        context.report(
            Effect.FORBIDDEN, "disk", f"It would overwrite the disk `{shown(path)}`.", words, aliases
        )
    else:
        # Both have the same words, and a grant to append must not let a file be emptied.
        variant = "append" if appends else ()
        context.report(Effect.WRITE, "redirect", f"It writes to `{shown(path)}`.", words, aliases, variant)


def _judge_input(path: str, reader: Sequence[str], context: Context) -> None:
    if path.startswith(_SOCKETS):
        finding = Effect.WRITE, "redirect", f"`{shown(path)}` opens a network connection."
    elif any(names_credential(path, folder) for folder in context.folders):
        finding = Effect.WRITE, "credential", f"`{shown(path)}` holds credentials."
    elif any(could_be_any_file(path, folder) for folder in context.folders):
        why = "The name of an input file is known only when it runs, and it could hold credentials."
        finding = Effect.WRITE, "dynamic-argument", why
    else:
        finding = Effect.READ, "read", f"It reads `{shown(path)}`."
    names = _names_of(path, context) or (path,)
    is_bare = any(holds_bare_secret(path, folder) for folder in context.folders)
    context.report(*finding, ["<", path], [["<", *names], [*reader, "<", *names]], shows_secret=is_bare)
    if finding[0] is Effect.READ:
        template = FileSelection("", reader[0] if reader else "<", plain=is_exact(path))
        attach(select_paths(template, [path], context), context)
