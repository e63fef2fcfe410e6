"""Secrets whose name is a field of its own: XML elements, arguments of a call, name and value pairs."""

import re

from bridgelog.masking.cursor import BLANKS, Cursor, Rule
from bridgelog.masking.heuristics import looks_generated, looks_like_a_password
from bridgelog.masking.names import Secrecy, secrecy_of
from bridgelog.masking.values import (
    LABEL,
    QUOTE,
    hide,
    hide_next,
    is_secret_under,
    kind_of,
    read_name,
    read_value,
    unquoted,
)

_UP_TO_TAG = re.compile(r"[^<\r\n]*+")
_CDATA = re.compile(r"(?:<!?\[?[A-Z]{0,5}\[?)?")
_UP_TO_BRACKET = re.compile(r"[^\]\r\n]*+")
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
    if cursor.peek(_CDATA) == "<![CDATA[":
        cursor.at += len("<![CDATA[")
        text = cursor.peek(_UP_TO_BRACKET)
    else:
        text = cursor.peek(_UP_TO_TAG, beyond=1)
        # Without a closing tag it is a placeholder, as in `login <password> --now`.
        if not cursor.sees("</", len(text)):
            return
    if cursor.options.is_command:
        text = unquoted(cursor, text)
    if is_secret_under(found, text):
        hide(cursor, text, kind_of(found))


def _pair(cursor: Cursor) -> None:
    """A name in one field and its value in the next or inside it, as in Kubernetes, .NET and Terraform."""
    found = secrecy_of(read_name(cursor)[1])
    if cursor.pass_cue().endswith(">"):
        _hide_content(cursor, found)
    elif found is not Secrecy.NONE:
        cursor.skip(BLANKS)
        hide_next(cursor, kind_of(found), looks_generated if found is Secrecy.POSSIBLE else bool)


# The fields that may stand between a name and its value.
_ABOUT_VALUE = r"""(?:"(?i:type|sensitive)": ?"?\w+)"""

RULES = (
    Rule(rf"{LABEL}{QUOTE},", _argument),
    Rule(rf"""{LABEL}(?:{QUOTE})?(?: [\w:]+="[^"<>\n]*")*>""", _element),
    Rule(
        rf"""{LABEL}(?:</\w+>\s*<(?:value|string)>|(?:"?: ?[{{\r\n])?(?:[\s,"'\\+]|\\n|{_ABOUT_VALUE})+"""
        rf"(?:Parameter)?[Vv]alue(?:{QUOTE})? *[:=])",
        _pair,
    ),
)
