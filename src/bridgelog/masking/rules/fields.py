"""Secrets whose name is a field of its own: XML elements, arguments of a call, name and value pairs."""

import re

from bridgelog.masking.cursor import BLANKS, WHITESPACE, Cursor, Rule
from bridgelog.masking.heuristics import is_code, looks_generated, looks_like_a_password
from bridgelog.masking.names import Secrecy, secrecy_of
from bridgelog.masking.rules.labels import hide_spaced_value
from bridgelog.masking.values import (
    LABEL,
    QUOTE,
    hide,
    is_secret_under,
    kind_of,
    may_be_command,
    read_name,
    read_value,
    unquoted,
)

_UP_TO_TAG = re.compile(r"[^<\r\n]*+")
_CDATA = re.compile(r"(?:<!?\[?[A-Z]{0,5}\[?)?")
_UP_TO_BRACKET = re.compile(r"[^\]\r\n]*+")
_UP_TO_STRING_END = re.compile(r'(?:[^"\r\n]++|"(?!;))*+')
_CALLED = re.compile(r"\w\( ?\\*[\"']$")
_IN_TUPLE = re.compile(r"\(b?[\"']$")


def _argument(cursor: Cursor) -> None:
    """`define('DB_PASSWORD', 'x')`, and the tuple `('x-api-key', 'x')`, which may also be a list of names."""
    before, name = read_name(cursor)
    cursor.at = cursor.cue_end
    found = secrecy_of(name)
    is_call = _CALLED.search(before)
    if found is Secrecy.NONE or not (is_call or _IN_TUPLE.search(before)):
        return
    cursor.skip(BLANKS)
    value = read_value(cursor)
    if not is_call and not (looks_like_a_password(value.text) or looks_generated(value.text)):
        return
    is_salt = name.isupper() and (name.endswith("_SALT") or len(value.text) >= 32)
    if value.quote and (is_salt or is_secret_under(found, value.text)):
        hide(cursor, value.text, kind_of(found))


def _element(cursor: Cursor) -> None:
    """`<password>x</password>`, and `<entry key="password">x</entry>`."""
    before, name = read_name(cursor)
    cursor.pass_cue()
    if re.search(r"""(?:<(?:\w+:)?|(?:name|key)=["'])$""", before):
        _hide_content(cursor, secrecy_of(name))


def _hide_content(cursor: Cursor, found: Secrecy) -> None:
    if found is Secrecy.NONE:
        return
    cursor.skip(WHITESPACE)
    if may_be_command(cursor):
        return
    if cursor.peek(_CDATA) == "<![CDATA[":
        cursor.at += len("<![CDATA[")
        text = cursor.peek(_UP_TO_BRACKET)
    else:
        text = cursor.peek(_UP_TO_TAG)
        end = len(text) + len(cursor.peek(WHITESPACE, len(text), beyond=1))
        # Without a closing tag it is a placeholder, as in `login <password> --now`.
        if not cursor.sees("</", end):
            return
        text = text.rstrip()
    if cursor.options.is_command:
        text = unquoted(cursor, text)
    if is_secret_under(found, text):
        hide(cursor, text, kind_of(found))


def _pair(cursor: Cursor) -> None:
    """A name in one field and its value in the next or inside it, as in Kubernetes, .NET and Terraform."""
    name = read_name(cursor)[1]
    found = secrecy_of(name)
    if cursor.pass_cue().endswith(">"):
        _hide_content(cursor, found)
    elif found is not Secrecy.NONE:
        before = cursor.line_behind().rstrip(": ").removesuffix("value")
        cursor.skip(BLANKS)
        value = read_value(cursor)
        if not before.strip() and not value.quote and found is not Secrecy.POSSIBLE:
            hide_spaced_value(cursor, before, name, ":", value)
        elif is_secret_under(found, value.text) and not is_code(value.word):
            hide(cursor, value.text, kind_of(found))


def _serialized(cursor: Cursor) -> None:
    """PHP's `s:8:"password";s:5:"value";`."""
    found = secrecy_of(read_name(cursor)[1])
    quote = cursor.pass_cue().rpartition(":")[2]
    if found is Secrecy.NONE:
        return
    text = cursor.peek(_UP_TO_STRING_END, beyond=2).removesuffix(quote[:-1])
    if cursor.options.is_command:
        text = unquoted(cursor, text)
    if is_secret_under(found, text):
        hide(cursor, text, kind_of(found))


# The fields that may stand between a name and its value.
_ABOUT_VALUE = r"""(?:"(?i:type|sensitive)": ?"?\w+)"""

_VALUE_ELEMENT = r'(?:</\w+|"?)>\s*<(?:[\w-]*[Vv]alue|string)>'

RULES = (
    Rule(rf"{LABEL}{QUOTE},", _argument),
    Rule(rf"""{LABEL}(?:{QUOTE})?(?: [\w:]+="[^"<>\n]*")*>""", _element),
    Rule(
        rf"""{LABEL}(?:{_VALUE_ELEMENT}|(?:"?: ?[{{\r\n])?(?:[\s,"'\\+]|\\n|{_ABOUT_VALUE})+"""
        rf"(?:Parameter)?[Vv]alue(?:{QUOTE})? *[:=]|\r?\nvalue +\|)",
        _pair,
    ),
    Rule(rf'{LABEL}\\*";s:\d+:\\*"', _serialized),
)
