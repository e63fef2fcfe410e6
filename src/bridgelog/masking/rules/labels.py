"""Secrets that follow their name: `KEY=value`, `key: value`, `key value`."""

import re
from functools import partial

from bridgelog.masking.cursor import BLANKS, LINE_BREAK, REST_OF_LINE, WORD, Cursor, Rule
from bridgelog.masking.heuristics import (
    is_assignment,
    is_code,
    is_prose,
    looks_generated,
    looks_handmade,
    looks_like_a_password,
)
from bridgelog.masking.names import Secrecy, is_secret_name, secrecy_of, words_of
from bridgelog.masking.values import (
    LABEL,
    QUOTE,
    Value,
    hide,
    hide_next,
    is_secret_under,
    kind_of,
    read_name,
    read_value,
    unquoted,
)

_REST_OF_SIGN = re.compile(r"[=>:]?=?")
_DEFAULT = re.compile(r"[^}\s]*+")
_UP_TO_BACKTICK = re.compile(r"[^`\r\n]*+")
_COMMAND = re.compile(r"^(?:cat|echo|pass|pwgen|vault|aws|gcloud|op|uuidgen)\b(?: |$)| [-/|<$~.]")
_UP_TO_SEMICOLON = re.compile(r"""[^;"'\r\n]*+""")

# What may precede a key that has its line to itself: an indent, a list's dash, a comment's, diff's or grep's mark.
_LINE_START = re.compile(r"(?:[\w./-]+:)?(?:\d+[:-])?[\s#;>+<-]*")
_COMMENT_OR_FIELD = re.compile(r"\s+(?:[#;]|//|[\w.-]+[:=]|[|&(\[-]|\\$)|,\s|\s\s|\s+$")
_BLOCK_SCALAR = re.compile(r"[|>][+-]?\d?")
_TYPED = re.compile(r"(?:str|string|String|&str|bytes|SecretStr) ?= ?(?=[\"'])")
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token) +")
_DIRECTIVES = words_of("auth_pass auth-pass bindpw rootpw wpa-psk")
_DECLARED = re.compile(r"(?:\b(?:ENV|(?i:setenv|setx)|fastcgi_param|set(?: -\w+)?) +\$?)$")
_CONNECTIVE = re.compile(
    r"(?:is|was|to|as|set|now|has|been|changed|reset):?|[a-z]+ed:|\([\w-]+\):|[|│→]|->|[?+]="
)
_MOST_CONNECTIVES = 4


def _assignment(cursor: Cursor) -> None:
    before, name = read_name(cursor)
    joint = cursor.text[cursor.at : cursor.cue_end]
    cursor.pass_cue()
    if (found := secrecy_of(name)) is Secrecy.NONE:
        return
    if before.endswith("${") and joint == ":":
        default = cursor.peek(_DEFAULT)
        has_sign = default.startswith(("-", "="))
        # Spring's defaults have no sign.
        if found is not Secrecy.POSSIBLE and (
            has_sign or (default[:1].isalpha() and looks_handmade(default))
        ):
            hide(cursor, unquoted(cursor, default[has_sign:]), kind_of(found), int(has_sign))
        return
    sign = joint[-1] + cursor.skip(_REST_OF_SIGN)
    gap = cursor.skip(BLANKS)
    is_bare_colon = joint == sign == ":"
    if sign == "::" and gap and found is Secrecy.PASSWORD:
        # LDIF's sign for base64.
        hide_next(cursor, "password", looks_generated)
        return
    # Not a label: a scope, a file that grep names, a test's verdict.
    if sign == "::" or (is_bare_colon and (before.endswith("/") or name == "PASS")):
        return
    # `PASSWORD= ls` and `token= user=bob` are empty.
    if gap and joint == sign == "=" and not cursor.peek(WORD).startswith(("'", '"')):
        if (
            _LINE_START.fullmatch(before)
            and looks_handmade(line := cursor.peek(REST_OF_LINE))
            and " " not in line
        ):
            hide_next(cursor, kind_of(found))
        return
    if cursor.sees("[") and cursor.peek(WORD).startswith(('["', "['")):
        cursor.at += 1
        _list_item(found, cursor)
        return
    if cursor.sees("`") and not cursor.options.is_command:
        _in_backticks(cursor, found, is_spaced=bool(gap))
        return
    if cursor.sees(("\r", "\n")):
        _on_the_next_line(found, cursor)
        return

    value = read_value(cursor)
    if name.lower() == "pin" and not value.text.isdigit():
        return
    if scheme := _SCHEME.match(value.text):
        hide(cursor, value.text[scheme.end() :], "token", scheme.end())
    elif found is Secrecy.POSSIBLE:
        if _looks_secret(before, name, value.text) and (value.quote or not is_code(value.word)):
            hide(cursor, value.text, "secret")
    elif value.quote or value.text in cursor.options.weak_values:
        hide(cursor, value.text, kind_of(found))
    elif sign.startswith("==") or is_code(value.word):
        return
    elif gap:
        _spaced_value(cursor, before, name, sign, value)
    elif sign == ":":
        # As in `arn:aws:secretsmanager:…:secret:name`, or a match that grep found in a file called `token`.
        if not before.endswith(":") and (
            found is Secrecy.PASSWORD
            or looks_generated(value.text)
            or (before.endswith(("'", '"')) and looks_handmade(value.text))
        ):
            hide(cursor, value.text, kind_of(found))
    elif before.endswith(";") and not cursor.options.is_command:
        hide(cursor, _in_connection_string(cursor, value), kind_of(found))
    elif not _is_variable(value, is_spaced=False):
        hide(cursor, value.text, kind_of(found))


def _in_backticks(cursor: Cursor, found: Secrecy, *, is_spaced: bool) -> None:
    """Masks a string in backticks (JavaScript, Go, Markdown), unless it looks like a shell substitution."""
    text = cursor.peek(_UP_TO_BACKTICK, 1)
    if not cursor.sees("`", 1 + len(text)) or _COMMAND.search(text):
        return
    is_string = is_spaced or (" " not in text and looks_handmade(text))
    if looks_generated(text) if found is Secrecy.POSSIBLE else is_string:
        hide(cursor, text, kind_of(found), 1)


def _on_the_next_line(found: Secrecy, cursor: Cursor) -> None:
    """Masks a value on the line after its name, or in a YAML list.

    It must be alone on the line, since most such lines are nested keys.
    """
    cursor.skip(LINE_BREAK)
    cursor.skip(BLANKS)
    word = cursor.peek(WORD)
    if is_item := word == "-":
        cursor.at += 1
        cursor.skip(BLANKS)
        word = cursor.peek(WORD)
    value = word.removesuffix(",").strip("\"'")
    is_alone = not cursor.sees((" ", "\t"), len(word))
    if not is_alone or cursor.options.is_command:
        return
    end = cursor.at + len(word)
    # An item with a label of its own is left for that label's rule.
    is_bare_item = is_item and word and not is_assignment(value) and ":" not in value
    if (is_bare_item and looks_generated(value)) or (
        found is not Secrecy.POSSIBLE and looks_like_a_password(value)
    ):
        hide(cursor, value, kind_of(found), word.index(value))
    if is_bare_item:
        cursor.at, cursor.then = end, cursor.then or partial(_on_the_next_line, found)


def _list_item(found: Secrecy, cursor: Cursor) -> None:
    cursor.skip(BLANKS)
    value = read_value(cursor)
    end = cursor.at + len(value.text) + len(value.quote)
    has_next = value.quote and cursor.sees(",", end - cursor.at)
    if value.quote and is_secret_under(found, value.text):
        hide(cursor, value.text, kind_of(found))
    if has_next:
        cursor.at, cursor.then = end + 1, partial(_list_item, found)


def _looks_secret(before: str, name: str, value: str) -> bool:
    if is_assignment(value):
        return False
    if name.upper().endswith("ERLANG_COOKIE"):
        return True
    if name.isupper() and "_" in name and not name.endswith("SESSION_ID"):
        return looks_generated(value) or (
            looks_handmade(value) and not value.islower() and not value.isupper()
        )
    if name.lower() in ("secret_id", "secret-id"):
        return len(value) == 36 or looks_generated(value)
    if name.lower() == "key" and not before.endswith(("?", "&")):
        return re.search(r"[:.]|/[a-z]{3,}/|^[a-z]+/", value) is None and looks_generated(value)
    return looks_generated(value)


def _is_variable(value: Value, *, is_spaced: bool) -> bool:
    """As in `connect(password=password)` and `self.token = auth_token`."""
    in_code = value.word.endswith((",", ")", ";")) or (is_spaced and "_" in value.text)
    return in_code and re.fullmatch(r"[A-Za-z_.]+", value.text) is not None and is_secret_name(value.text)


def _in_connection_string(cursor: Cursor, value: Value) -> str:
    if value.text != value.word or not value.text:
        return value.text
    field = cursor.peek(_UP_TO_SEMICOLON)
    is_closed = cursor.sees(";", len(field))
    return field if is_closed and re.fullmatch(r"\S+(?: \w+)+", field) else value.text


def _spaced_value(cursor: Cursor, before: str, name: str, sign: str, value: Value) -> None:
    """An unquoted value after `name: ` or `name = `, where prose and code look much like settings."""
    kind = kind_of(secrecy_of(name))
    if _is_variable(value, is_spaced=True) or name.startswith("self.") or value.word in ("await", "new"):
        return
    has_own_line = _LINE_START.fullmatch(before) is not None
    is_word = value.text.rstrip(".:").isalpha() and not looks_handmade(value.text)
    if not has_own_line and not is_word and not _BLOCK_SCALAR.fullmatch(value.word):
        if not value.text.endswith(":"):
            hide(cursor, value.text, kind)
        return

    line = cursor.peek(REST_OF_LINE)
    if _BLOCK_SCALAR.fullmatch(line.rstrip()):
        cursor.at += len(line)
        cursor.then = partial(_block_line, len(before), kind)
    elif typed := _TYPED.match(line):
        cursor.at += typed.end()
        hide_next(cursor, kind)
    elif has_own_line:
        text = line[: end.start()] if (end := _COMMENT_OR_FIELD.search(line)) else line
        if value.text != value.word or cursor.options.is_command:
            text = unquoted(cursor, text).rstrip()
        if not (is_word and is_prose(text)) and not text.startswith(("#", "{ ", "[ ")):
            hide(cursor, text, kind)
    elif not is_prose(value.text) and (
        sign != ":" or value.text != value.word or re.fullmatch(r"\S+(?:\s*|\s+[\w-]+[:=] ?\S+)", line)
    ):
        hide(cursor, value.text, kind)


def _block_line(key_indent: int, kind: str, cursor: Cursor) -> None:
    """One line of a YAML block scalar."""
    if not cursor.skip(LINE_BREAK) or len(cursor.skip(BLANKS)) <= key_indent:
        return
    line = cursor.peek(REST_OF_LINE)
    end = cursor.at + len(line)
    if line.startswith(("-----BEGIN", "$ANSIBLE_VAULT")):
        return
    # To a shell the `|` is a pipe, and this line a command.
    if cursor.options.is_command and (" " in line or not looks_handmade(line)):
        return
    hide(cursor, unquoted(cursor, line) if cursor.options.is_command else line, kind)
    cursor.at = end
    cursor.then = cursor.then or partial(_block_line, key_indent, kind)


def _after_a_blank(cursor: Cursor) -> None:
    """`password x`, as in .netrc, SQL, a table or a sentence. Most such pairs are only prose."""
    before, name = read_name(cursor)
    found = secrecy_of(name)
    cursor.skip(BLANKS)
    if found in (Secrecy.NONE, Secrecy.POSSIBLE) or name.startswith("-") or name.endswith("."):
        return
    if name in ("PASS", "passwd", "proxy_pass") or before.endswith((" -e ", " --env ")):
        return
    if before.endswith(("/", "$")) and not _DECLARED.search(before):
        return
    word = cursor.peek(WORD)
    for _ in range(_MOST_CONNECTIVES):
        if not _CONNECTIVE.fullmatch(word):
            break
        cursor.at += len(word)
        cursor.skip(BLANKS)
        word = cursor.peek(WORD)
    if word.startswith(("=", ":", "-", "(")):
        return
    value = read_value(cursor)
    text = value.text
    if is_assignment(text) and not value.quote:
        return
    if name.lower() in _DIRECTIVES or _DECLARED.search(before):
        is_secret = not is_prose(text)
    elif found is Secrecy.SECRET:
        is_secret = looks_generated(text) and not is_code(text)
    else:
        is_secret = bool(value.quote) or (looks_handmade(text) and not is_code(value.word))
    if is_secret or (text in cursor.options.weak_values and not is_prose(text)):
        hide(cursor, text if value.quote else text.removesuffix("."), kind_of(found))


def _directive(cursor: Cursor) -> None:
    """Masks the word after a directive that always takes a password, even an all-lowercase one."""
    cursor.pass_cue()
    cursor.skip(BLANKS)
    hide_next(cursor, "password", lambda value: not is_prose(value) and not value.startswith("="))


_SURE_LABEL = (
    r"(?i:pass(?:word|wd|phrase|code)?|pwd?|psk|secret|token"
    r"|(?:api|access|secret|private|license)[_-]?key|\bkey)"
)
# Keeps the rule from running at each "Failed password for" in a log.
_NO_PLAIN_WORD = r"(?:[a-z]*(?:[^a-z\s]|[\r\n]|$)|(?:is|was|to|as|has|set|changed|reset) )"

RULES = (
    Rule(rf"{LABEL}(?:{QUOTE})?\]?[ \t]*[:=]", _assignment),
    Rule(rf"{_SURE_LABEL}[ \t]+{_NO_PLAIN_WORD}", _after_a_blank),
    Rule(r"\b(?:requirepass|masterauth|login[ \t]+\S+\s+password|r[ow]community)[ \t]", _directive),
)
