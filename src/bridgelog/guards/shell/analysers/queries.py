"""Finds the secret that a query or a search pattern names, such as `.db.password` or `/api_key/`."""

import re
from collections.abc import Sequence

from bridgelog.guards.shell.credentials import is_named_after_secret
from bridgelog.masking.names import Secrecy, is_secret_name, secrecy_of

# Stands for a label where a query takes values whatever their names are.
ANY_SETTING = "*"
# How much of a query, a script or a pattern is examined.
LONGEST_EXAMINED = 2000

_NAME = re.compile(r"[A-Za-z_][\w.-]{0,120}")
_GENERATED = re.compile(r"(?i)(?:\w[_.-]?key|salt|totp|webhook(?:_?url)?|[_.-]pat)$")
# The path of a key file, and a switch.
_NOT_A_VALUE = re.compile(
    r"(?i)(?:certificate|ssl|ssh|sort)[_.-]?key$|(?:change|empty)_?passwords?$|^proxy_pass$"
)
_GROUPS = re.compile(
    r"(?i)(?:\w*_)?(?:secrets|passwords|credentials|(?:api|access|auth)_?(?:keys|tokens))|tokens"
)
_ABOUT = re.compile(r"(?i)(?:name|id|user|host|port|path|file|type|mode|key[rR]ef|_at|At|metadata|scopes?)$")
_STEP = r"""\.(?:[\w-]|\\\.)++\??|\.?\[[^][]{0,200}+\]\??|\."[^"]*+"|\.\*"""
_PATH = re.compile(rf"(?:{_STEP})++")
_KEY = re.compile(r"""\.((?:[\w-]|\\\.)++)|[.[]\s*["']([^"']*+)["']""")
_STRING = re.compile(r""""((?:[^"\\]|\\.)*+)"|'([^']*+)'""")
_NOT_PRINTED = re.compile(
    r"\b(?:del|has|select|sort_by|group_by)\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\)|\?\([^()]*+\)"
)
_SHOWS_NO_VALUE = re.compile(
    r"(?:\|\s*(?:length|type|keys(?:_unsorted)?(?:\[\])?|paths|not)|[=!]=\s*(?:null|\"\"))\s*$"
)
_TAKES_VALUE = re.compile(r"\.value\b|\b(?:split|g?sub|capture|ltrimstr|getpath|index)\b|\[\$")
_KEEPS_NAME = re.compile(
    r"""\.(?:name|key)\s*(?:\}+|\)|\+\s*")(?:\{+")?(?:=|: )|\$k\w*\s*\}\}(?:=|: )|from_entries|with_entries"""
)
_PAIRS = re.compile(r"(?i)\benv(?:ironment)?\b|to_entries")
_ALL_DATA = re.compile(r"\.data(?:\.\*|\[\*?\])|range\b[^}]{0,40}\.data\b")


def is_label(name: str) -> bool:
    """Whether a setting of this name is a secret. Unlike the masker, it has no value to go by."""
    if _NOT_A_VALUE.search(name):
        return False
    return is_secret_name(name) or (secrecy_of(name) is Secrecy.POSSIBLE and bool(_GENERATED.search(name)))


def label_in_path(keys: Sequence[str]) -> str | None:
    """Returns the secret that a path of keys, such as `db`, `password`, leads to."""
    if not keys or "volumes" in keys:
        return None
    *parents, last = keys
    if is_label(last) or ("." in last and is_named_after_secret(last)) or _GROUPS.fullmatch(last):
        return last
    if parents and not parents[-1].endswith(("s", "Ref")) and is_label(pair := f"{parents[-1]}.{last}"):
        return pair if last.lower() in ("key", "value", "data") else None
    return None if _ABOUT.search(last) else next(filter(_GROUPS.fullmatch, parents), None)


def label_in_query(query: str, arguments: Sequence[str] = ()) -> str | None:
    """Returns the secret whose bare value a jq filter, a JSONPath or a Go template prints.

    `arguments` are the values of its variables.
    """
    query = query[:LONGEST_EXAMINED]
    if _SHOWS_NO_VALUE.search(query):
        return None
    printed = re.sub(r"\s*\|\s*(?=\.\w)", "", _NOT_PRINTED.sub("", query))
    for path in _PATH.findall(printed):
        keys = [(plain or quoted).replace("\\", "") for plain, quoted in _KEY.findall(path)]
        if label := label_in_path(keys):
            return label
    texts = [*arguments, *(double or single for double, single in _STRING.findall(query))]
    names = [text.strip("^$=") for text in texts]
    if _TAKES_VALUE.search(printed):
        for name in names:
            if " " not in name and (label := label_in_pattern(name)):
                return label
    picks_one = bool(re.search(r"==|\beq\b|select\(", query)) and any(map(_NAME.fullmatch, names))
    takes_all = _ALL_DATA.search(query) or (
        _PAIRS.search(query) and re.search(r"\.value\b(?![.[])|split\(", printed)
    )
    return ANY_SETTING if takes_all and not picks_one and not _KEEPS_NAME.search(query) else None


_EITHER_CASE = re.compile(r"\[([A-Za-z])[A-Za-z]\]")
_SEPARATOR = re.compile(r"\[[_.-]+\]\??|(?<=[a-zA-Z])(?:\\\.|[_.]\?)(?=[a-zA-Z])")
_SYNTAX = re.compile(r"\[\^?+\]?+(?:\[:\w+:\]|[^]]){0,100}+\]|\\[A-Za-z]|\{[0-9,]*+\}|\.[*+?]|\(\?[a-z]+\)")
_WORD = re.compile(r"[A-Za-z_][\w.-]{0,120}+")
_PART_OF_LABEL = re.compile(r"(?i)passwo?r?|secr|_key|authorization|bearer|\w+_(?:secrets|tokens)")


def literal_text(pattern: str) -> str:
    """Returns what a regular expression spells out, with `~` for its classes and wildcards."""
    return _SYNTAX.sub("~", _SEPARATOR.sub("_", _EITHER_CASE.sub(r"\1", pattern))).replace("\\", "")


def label_in_pattern(pattern: str, *, in_prose: bool = False) -> str | None:
    """Returns the secret's label that a regular expression looks for.

    With `in_prose`, as for a log, a lone word such as `password` counts only before `=` or `:`.
    """
    text = literal_text(pattern[:LONGEST_EXAMINED])
    for found in _WORD.finditer(text):
        word, before, after = found[0].rstrip("."), text[: found.start()], text[found.end() :]
        if not (is_label(word) or _PART_OF_LABEL.fullmatch(word)):
            continue
        is_plain = re.fullmatch(r"(?i)pass\w{0,6}|token|secret", word) or before.endswith("/")
        is_phrase = re.search(r"[A-Za-z] \Z", before[-2:]) or re.match(r" [A-Za-z]", after)
        if re.match(r"""["'~ ]{0,4}[=:]""", after) or not (is_plain and (in_prose or is_phrase)):
            return word
    return None


def why_held(program: str, label: str) -> str:
    """The sentence for the card and the agent, with a way forward."""
    what = "text" if label == ANY_SETTING else f"`{label}`"
    return (
        f"`{program}` would show {what} in a form in which secrets cannot be masked. "
        "Read whole lines or objects, whose secrets are masked, or ask by name for a setting that is no secret."
    )
