"""Tokenizes SQL by each server's own rules.

It is hand-written because a multi-dialect parser differs from the servers in just the places where writes can hide.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

Dialect = Literal["postgresql", "mysql", "sqlite"]


class Token(NamedTuple):
    # A group name from `_pattern`. `broken` is a quote or a comment that never ends, with all that follows it.
    kind: str
    text: str
    start: int
    end: int


_LETTER = r"A-Za-z_\x80-\U0010ffff"
_WORD = rf"[{_LETTER}][{_LETTER}0-9$]*"
_NUMBER = (
    r"0[xX][0-9a-fA-F_]+|0[bBoO][0-7_]+|(?:[0-9](?:_?[0-9])*\.?(?:_?[0-9])*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
)
_ESCAPED_QUOTE = re.compile(r"""(?<!\\)\\(?:\\\\)*+(['"])""")
_COMMENT_EDGE = re.compile(r"/\*|\*/")
# PostgreSQL joins two strings with a line break between them, and the second keeps the rules of the first.
_CONTINUATION = r"(?:[ \t\f\v]|--[^\n\r]*+)*+[\n\r](?:[ \t\n\r\f\v]|--[^\n\r]*+)*+"


def _quoted(quote: str, backslashes: bool = False) -> str:
    body = rf"[^{quote}\\]++|\\." if backslashes else f"[^{quote}]++"
    return f"{quote}(?:{body}|{quote}{quote})*+{quote}"


@functools.cache
def _pattern(dialect: Dialect) -> re.Pattern[str]:
    if dialect == "postgresql":
        escaped = _quoted("'", True)
        kinds = {
            "comment": r"--[^\n\r]*",
            "nested": r"/\*",
            "string": rf"[eE]{escaped}(?:{_CONTINUATION}{escaped})*+|(?:[bBxXnN]|[uU]&)?"
            + _quoted("'")
            + rf"|(?P<tag>\$(?:[{_LETTER}][{_LETTER}0-9]*)?\$).*?(?P=tag)",
            "escaped_name": "[uU]&" + _quoted('"'),
            "name": _quoted('"'),
            "parameter": r"\$[0-9]{1,9}",
            "broken": rf"""(?:[eE]?'|"|\$(?:[{_LETTER}][{_LETTER}0-9]*)?\$).*""",
            "number": _NUMBER,
            "word": _WORD,
        }
    elif dialect == "mysql":
        kinds = {
            # The first is an executable comment that only tunes a query, as mysqldump writes it.
            "comment": r"/\*![0-9]* +(?i:SQL_NO_CACHE|STRAIGHT_JOIN) *\*/|/\*(?!M?!).*?\*/"
            r"|(?:#|--(?![^\x00-\x20\x7f]))[^\n]*",
            "executable": r"/\*M?![0-9]*",
            "string": "[bBxXnN]?" + _quoted("'", True) + "|" + _quoted('"', True),
            "name": _quoted("`"),
            "parameter": r"\?",
            "broken": r"""(?:['"`]|/\*).*""",
            # A name may start with digits, but `1.0into` and `1e0into` are two tokens each.
            "number": r"(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+"
            rf"|(?:0x[0-9a-fA-F]+|0b[01]+|[0-9]+)(?![{_LETTER}0-9$])",
            "word": rf"[{_LETTER}0-9$]+",
        }
    else:
        kinds = {
            "comment": r"--[^\n]*|/\*.*?(?:\*/|\Z)",
            "string": "[xX]?" + _quoted("'"),
            "name": _quoted('"') + "|" + _quoted("`") + r"|\[[^\]]*\]",
            # A named parameter may end in a Tcl index, in which quotes mean nothing.
            "parameter": rf"\?[0-9]*|[$@:#](?:[{_LETTER}0-9$]|::)++(?:\([^ \t-\r)]*\)?)?",
            "broken": r"""['"`\[].*""",
            "number": _NUMBER,
            "word": _WORD,
        }
    groups = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in kinds.items())
    return re.compile(rf"(?P<space>[ \t-\r]+)|{groups}|(?P<symbol>::|.)", re.DOTALL)


def scan(sql: str, dialect: Dialect, position: int = 0) -> Iterator[Token]:
    pattern = _pattern(dialect)
    while match := pattern.match(sql, position):
        kind, end = str(match.lastgroup), match.end()
        if kind == "nested":
            kind, end = _nested_comment(sql, position)
        if kind != "space":
            yield Token(kind, sql[position:end], position, end)
        position = end


def _nested_comment(sql: str, start: int) -> tuple[str, int]:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(sql, start):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return "comment", edge.end()
    return "broken", len(sql)


def key(token: Token) -> str:
    """A word in upper case, a symbol as it is, and any other token by its kind, such as `<string>`."""
    if token.kind == "word":
        # Python would turn some letters outside ASCII into ASCII ones.
        return token.text.upper() if token.text.isascii() else token.text
    return token.text if token.kind == "symbol" else f"<{token.kind}>"


def unquoted(token: Token) -> str:
    return token.text[1:-1] if token.kind in ("name", "string") else token.text


def escaped_quotes(sql: str, dialect: Dialect) -> set[str]:
    """The quotes of the strings that would end elsewhere if a setting gave a backslash its other meaning."""
    if not _ESCAPED_QUOTE.search(sql):
        return set()
    strings = (
        token.text for token in scan(sql, dialect) if token.kind == "string" and token.text[0] not in "eE$"
    )
    return {text[-1] for text in strings if text[-1] in _ESCAPED_QUOTE.findall(text)}


class Phrase:
    """The tokens of one statement, without comments. A position outside it has the key ""."""

    def __init__(self, tokens: Sequence[Token], dialect: Dialect) -> None:
        self.tokens = tokens
        self.dialect = dialect
        self.keys = [key(token) for token in tokens]
        # For each parenthesis, the position of its partner.
        self.partner: dict[int, int] = {}
        opened = []
        for at, each in enumerate(self.keys):
            if each == "(":
                opened.append(at)
            elif each == ")" and opened:
                self.partner[at] = opened.pop()
                self.partner[self.partner[at]] = at

    def __getitem__(self, at: int) -> str:
        return self.keys[at] if 0 <= at < len(self.keys) else ""

    def after(self, count: int) -> "Phrase":
        return Phrase(self.tokens[count:], self.dialect)

    def has(self, *keys: str) -> bool:
        return f" {' '.join(keys)} " in f" {' '.join(self.keys)} "

    def is_name(self, at: int) -> bool:
        return 0 <= at < len(self.keys) and self.tokens[at].kind in ("word", "name")

    def past(self, at: int) -> int:
        """The position after this token, or after the parentheses that it opens."""
        return max(at, self.partner.get(at, at)) + 1

    def outermost(self, at: int = 0) -> Iterator[str]:
        while at < len(self.keys):
            yield self.keys[at]
            at = self.past(at)

    @property
    def is_whole(self) -> bool:
        parentheses = self.keys.count("(") + self.keys.count(")")
        return parentheses == len(self.partner) and "<broken>" not in self.keys
