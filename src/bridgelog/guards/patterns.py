"""Matches a rule's pattern against the words of one command.

A pattern that allows a command is matched strictly, by `covers`. One that holds or denies a command is matched
loosely, by `catches`. So an uncertain match is always resolved in the safe direction.
"""

import functools
import posixpath
import re
import shlex
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from bridgelog.core.actions import Action, Word
from bridgelog.guards.shell.paths import resolve

_ANY_MORE = "*"
# A grant takes no longer pattern.
_LONGEST_PATTERN = 2000
_SHORT_FLAGS = re.compile(r"-[A-Za-z]+")
# Spelled either way by nearly every program that has them.
_SHORT_FORMS = {"--force": "-f", "--recursive": "-r", "--all": "-a"}
_GLOB = re.compile(r"[*?\[]")
_REDIRECTION = re.compile(r"[0-9&]?(?:(?P<input><)|>[>|]?)(?P<path>[^<>]*)")
# Their last operand is a file that they change. Another program's may be a script, an image or a branch.
_FILE_COMMANDS = frozenset(
    "> upload file_edit rm unlink rmdir touch mkdir cp mv ln install tee truncate sed "  # noqa: SIM905
    "chmod chown chgrp gzip gunzip".split()
)
_RECURSIVE = re.compile(r"-[A-Za-z]*[rRa][A-Za-z]*|--(rec|ar)[a-z]*")
# Whether a word of a pattern matches a word of a command.
_WordMatcher = Callable[[str, Word], bool]


@functools.lru_cache(maxsize=4096)
def _split(pattern: str) -> tuple[tuple[str, ...], bool]:
    """The pattern's words, and whether any more may follow them."""
    words = tuple(shlex.split(pattern))
    return (words[:-1], True) if words[-1] == _ANY_MORE else (words, False)


def covers(pattern: str, action: Action) -> bool:
    """Whether the command matches the pattern word for word."""
    wanted, is_open = _split(pattern)
    if wanted[:1] == ("sudo",):
        wanted = wanted[1:]
    words = action.words
    if not words or len(words) < len(wanted) or (len(words) > len(wanted) and not is_open):
        return False
    return all(map(_covers_word, wanted, words))


def _covers_word(wanted: str, word: Word) -> bool:
    if word is None:
        return False
    if word == wanted:
        return True
    # A wildcard matches a name. It does not match a flag, or a path that leaves its folder.
    if ".." in word.split("/") or word.startswith("-") != wanted.startswith("-"):
        return False
    # As in a shell, it does not match a hidden name such as `.ssh` or `.git`.
    if not all(any(fnmatchcase(name, each) for each in _hidden(wanted)) for name in _hidden(word)):
        return False
    return fnmatchcase(word, wanted) and not (wanted.endswith("/*") and _is_folder_itself(wanted, word))


def _hidden(path: str) -> list[str]:
    return [name for name in path.split("/") if name.startswith(".") and name != "."]


def _is_folder_itself(wanted: str, word: str) -> bool:
    return posixpath.normpath(word) == posixpath.normpath(wanted[:-1])


def catches(pattern: str, action: Action, *, unknown_words_match: bool = False) -> bool:
    """Whether the command has the pattern's program, its flags anywhere, and its other words in order."""
    return _catches(pattern, action, _matches_or_unknown if unknown_words_match else _matches_word)


def may_expand_to(pattern: str, action: Action) -> bool:
    """Whether it would be caught if a path with wildcards turned out to be what the pattern names."""
    return None in action.words and _catches(pattern, action, _matches_as_glob)


def _catches(pattern: str, action: Action, matches: _WordMatcher) -> bool:
    return any(
        not wanted
        or any(_catches_words(wanted, words, matches) for words in (action.words, *action.aliases) if words)
        for wanted in _spellings(pattern)
    )


@functools.lru_cache(maxsize=4096)
def _spellings(pattern: str) -> set[tuple[str, ...]]:
    """Returns the pattern as written (`>` may be SQL), and with its redirections in the shell classifier's form."""
    written, _ = _split(pattern)
    command: list[str] = []
    inputs: list[str] = []
    outputs: list[str] = []
    words = iter(written)
    for word in words:
        if not (redirection := _REDIRECTION.fullmatch(word)):
            command.append(word)
        elif not (path := redirection["path"] or next(words, _ANY_MORE)).startswith("&"):
            (inputs if redirection["input"] else outputs).append(path)
    if inputs:
        command += ["<", *inputs]
    redirected = (*command, *(f">{path}" for path in outputs)) if command else (">", *outputs)
    return {written, redirected}


def _matches_word(pattern: str, word: Word) -> bool:
    if word is None:
        return False
    pattern, word = pattern.lower(), word.lower()
    # A file that the output goes to is not an operand.
    if word.startswith(">") and word != ">" and not pattern.startswith(">"):
        return False
    if pattern == word or fnmatchcase(word, pattern) or word.startswith(f"{pattern}="):
        return True
    return "/" in word and fnmatchcase(_normalized(word), _normalized(pattern))


def _normalized(path: str) -> str:
    return resolve(path, "/") if path.startswith(("/", "~")) else posixpath.normpath(path)


def _matches_or_unknown(pattern: str, word: Word) -> bool:
    return word is None or _matches_word(pattern, word)


def _matches_as_glob(pattern: str, word: Word) -> bool:
    if _matches_word(pattern, word):
        return True
    named, globs = (_normalized(path.lower()).split("/") for path in (pattern, word or ""))
    return len(named) == len(globs) > 1 and all(
        fnmatchcase(name, glob) or fnmatchcase(glob, name) for name, glob in zip(named, globs, strict=True)
    )


def _catches_words(wanted: Sequence[str], words: Sequence[Word], matches: _WordMatcher) -> bool:
    program, *arguments = words
    if not (matches(wanted[0], program) or (program and matches(wanted[0], posixpath.basename(program)))):
        return False
    flags = (_SHORT_FORMS.get(word, word) for word in arguments if word)
    letters = {letter for flag in flags if _SHORT_FLAGS.fullmatch(flag) for letter in flag.lower()}
    in_order = iter(arguments)
    for pattern in wanted[1:]:
        short = _SHORT_FORMS.get(pattern, pattern)
        if _SHORT_FLAGS.fullmatch(short) and set(short.lower()) <= letters:
            continue
        if not any(matches(pattern, word) for word in (arguments if pattern.startswith("-") else in_order)):
            return False
    return True


def may_be_inside(pattern: str, action: Action) -> bool:
    """Whether the action transfers a path that, as a folder, would hold what the pattern names."""
    wanted, _ = _split(pattern)
    if not action.rule.startswith("transfer.") or len(wanted) != 2 or wanted[:1] != action.words[:1]:
        return False
    named, folder = (path.lower().rstrip("/").split("/") for path in (wanted[1], action.words[-1] or ""))
    return len(folder) < len(named) and all(map(fnmatchcase, folder, named))


def suggest_pattern(action: Action) -> str | None:
    """The pattern to offer for a grant: the command itself, or a file command on any file of the same folder."""
    if not action.grantable or action.shows_secret or action.variant is None:
        return None
    words = [word for word in action.words if word is not None]
    # No pattern names the local file, so one for a download would let it replace any.
    if not words or len(words) < len(action.words) or action.rule == "transfer.replaces-local-file":
        return None
    if sum(map(len, words)) > _LONGEST_PATTERN:
        return None
    literal = [_GLOB.sub(r"[\g<0>]", word) for word in words]
    *start, last = literal
    folder = posixpath.dirname(last.rstrip("/"))
    is_file = words[0] in _FILE_COMMANDS and not (last.startswith("-") or last.split()[1:] or "://" in last)
    # `rm -r /var/lib/app` is no reason to allow it on the folders beside that one.
    is_tree = (words[0] == "upload" and action.variant) or any(map(_RECURSIVE.fullmatch, words))
    # A grant for one credential must not cover others, and a wildcard would not match a hidden file.
    stands_alone = "credential" in action.rule or _hidden(posixpath.basename(last.rstrip("/")))
    if start and folder.count("/") > 1 and is_file and not (is_tree or stands_alone):
        literal[-1] = f"{folder}/*"
    pattern = " ".join(
        word if re.fullmatch(r"[\w@%+=:,./*>-]+", word) else shlex.quote(word) for word in literal
    )
    return pattern if covers(pattern, action) else None
