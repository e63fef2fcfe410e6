"""Analyses a Perl line filter. Only Perl can parse Perl, so a script is a read only within a small subset."""

import re

from bridgelog.guards.shell.context import Context
from bridgelog.guards.shell.placeholders import is_exact
from bridgelog.guards.shell.usage import Usage

_VARIABLE = r"\$(?:[a-z]\w*+|[F_]\b|\d++|[.&])"
_BETWEEN_SLASHES = r"(?:[^/\\]|\\.)"
_PATTERN = re.compile(rf"s/{_BETWEEN_SLASHES}++/{_BETWEEN_SLASHES}*+/[gi]*+|m?/{_BETWEEN_SLASHES}++/[gi]*+")
# Elsewhere a slash may divide, and what looks like a pattern would be code.
_BEFORE_A_PATTERN = re.compile(r"if|unless|and|or|not|while|print|split|[=!]~|&&|\|\||\.\.|[(!;{]")
# `%` and `<` are known only where they cannot be taken for a remainder or a list of files.
_TOKEN = re.compile(
    rf"""{_VARIABLE} | @(?:F\b|[a-z]\w*+) | (?:keys|my)\ %[a-z]\w*+ | \$\#F\b | \d++
    | (?<!\w)'[^'\\]*+' | "(?:[^"\\]|\\.)*+"
    | (?:printf?|say|if|unless|else|while|for|foreach|and|or|not|next|last|exit|my|BEGIN|END|eq|ne|lt|gt|le|ge
        |length|lc|uc|int|chomp|split|join|scalar|localtime|sort(?=\ keys|\ ?\{{))\b
    | [=!]~ | && | \|\| | \.\. | <=> | (?:(?<=[\d\]]\ )|(?<=\$\.\ ))<=?(?=\ \d) | -(?!>) | [+=!>.,;(){{}}\[\]]""",
    re.VERBOSE | re.ASCII,
)
# A subscript or a block inside a string or a pattern is code.
_PLAIN_TEXT = re.compile(
    rf"""(?:\\[^cpP] | {_VARIABLE}(?:\[-?\d+\]|\{{\$\w+\}})?+(?![\[{{']|->|::) | \$(?=[/)|](?![\[{{-]))
    | \((?![?*]+\{{) | [^\\$@(])*+""",
    re.VERBOSE | re.ASCII,
)


def analyse_perl(usage: Usage, context: Context) -> str | None:
    scripts = usage.values("-e", "-E")
    if scripts and not (len(scripts) == 1 and is_exact(scripts[0]) and _is_plain(scripts[0])):
        usage.mark_write("script", "The `perl` program is more than a plain filter.")
    # Perl pastes the value of `-F` into the program.
    if not all(re.fullmatch(r"[:,;]|\\[t|]", separator) for separator in usage.values("-F")):
        usage.mark_write("script", "The separator for `perl` could be code.")
    return None


def _is_plain(script: str) -> bool:
    # A line break could end a block of documentation inside what looks like a string.
    if not script.isprintable():
        return False
    at, previous = 0, ";"
    while at < len(script):
        if script[at] == " ":
            at += 1
            continue
        pattern = _PATTERN.match(script, at) if _BEFORE_A_PATTERN.fullmatch(previous) else None
        if not (token := pattern or _TOKEN.match(script, at)):
            return False
        at, previous = token.end(), token[0]
        if pattern and script[at : at + 1].isalpha():
            return False
        if (pattern or previous[0] == '"') and not _PLAIN_TEXT.fullmatch(previous):
            return False
    return True
