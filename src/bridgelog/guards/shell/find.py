"""Analyses `find`, whose arguments are an expression that can delete, write and run commands."""

import re
from collections.abc import Iterator, Sequence

from bridgelog.core.actions import Effect
from bridgelog.guards.shell.context import Context
from bridgelog.guards.shell.datafiles import describe
from bridgelog.guards.shell.forbidden import find_roots
from bridgelog.guards.shell.output import as_lines
from bridgelog.guards.shell.placeholders import GUESS, LOOSE, STAR, as_glob, is_exact, shown
from bridgelog.guards.shell.usage import Usage, could_be_option

_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_WITH_VALUE = re.compile(
    r"-(?:i?(?:l?name|path|regex|wholename)|[acmB](?:time|min|newer)|newer(?:[aBcm][aBcmt])?|(?:max|min)depth|x?type"
    r"|size|user|group|[ug]id|perm|links|inum|samefile|fstype|regextype|used|context|printf)"
)
_ALONE = re.compile(
    r"-(?:[HLPEx-]|O[0-9]|a|and|o|or|not|print0?|ls|prune|quit|true|false|empty|depth|xdev|mount|follow|daystart"
    r"|noleaf|nouser|nogroup|readable|writable|executable|(?:no)?warn|(?:no)?ignore_readdir_race)"
)


def run_find(usage: Usage, argv: Sequence[str], context: Context) -> str | None:
    names, commands = [], []
    words, previous = iter(argv[1:]), ""
    for word in words:
        if word in _RUNS:
            commands.append(_command(words, usage))
        elif _WITH_VALUE.fullmatch(word):
            value = next(words, "")
            if LOOSE in value:
                usage.mark_unknown_argument()
            if word.endswith(("name", "path")) and previous not in ("!", "-not"):
                names.append(as_glob(value))
                if not word.endswith(("-name", "-iname")):
                    # In a path, `*` matches `/` too.
                    names.append(re.sub(f".*{STAR}", STAR, names[-1]).rpartition("/")[2])
            elif word.endswith("regex"):
                names.append(as_glob(value.replace(".*", "*").replace("\\", "")))
        elif could_be_option(word):
            usage.mark_unknown_argument()
        elif word.startswith("-") and not _ALONE.fullmatch(word):
            usage.mark_write("option", describe(f"find {shown(word)}"))
        previous = word
    if len(names) <= argv.count("-o") + argv.count("-or") or "-prune" in argv:
        names.append(STAR)
    roots = find_roots(argv[1:])
    context.analysis.spend(len(roots) * len(names))
    # How deep a file lies is left out: its folder and its name say whether it is a credential.
    paths = [f"{root}/{name}" for root in roots for name in names]
    paths += [root for root in roots if STAR in names and is_exact(root) and "." in root[1:]]
    for command in filter(None, commands):
        for path in paths:
            context.analysis.spend(0, len(path) * sum(word.count("{}") for word in command))
            found = [word.replace("{}", f"{path}{GUESS}") for word in command]
            context.analysis.run_command(found, context.inside(argv))
    if usage.write_reason:
        return None
    context.report(Effect.READ, "read", "`find` only reads.", argv)
    return LOOSE if commands or "-printf" in argv else as_lines(paths)


def _command(words: Iterator[str], usage: Usage) -> list[str]:
    command: list[str] = []
    could_have_ended = False
    for word in words:
        if word == ";" or (word == "+" and command[-1:] == ["{}"]):
            break
        # An unknown word may be the `;`, after which the rest would be find's own.
        if LOOSE in word or (could_have_ended and word.startswith(("-delete", "-exec", "-ok", "-f"))):
            usage.mark_unknown_argument()
        could_have_ended = could_have_ended or not is_exact(word)
        command.append(word)
    return command
