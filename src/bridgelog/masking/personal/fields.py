"""Judges from the name of a field or column what personal data it holds, and finds values after such names."""

import re
from collections.abc import Iterator
from functools import lru_cache

from bridgelog.masking.scanner import Span

# What `meaning_of` returns for a name under which a number is an id or a measure, whatever its checksum.
IDENTIFIER = "identifier"

# For RE2: a name that contains none of these holds no personal data.
STEMS = (
    r"(?i:cv[vcn]|csc|card|ccn|cc_?n[uo]|security.?(?:code|n[uo])|social|tax(?:payer)?.?id|iban|ssn|phone|mobile|msisdn|fax|whatsapp"
    r"|contact.?n[uo]|(?:\b|_)(?:pan|cc|tel|cell)(?:\b|_))"
)

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NUMBER = r"(?:[ ]?(?:numbers?|num|no|nr))"
_MEANINGS = re.compile(
    rf"""(?:.*?[ ])??(?:
      (?P<cvv>(?:card)?(?:cv[vcn]|csc)(?:[ ]code)?|security[ ]?code|card[ ](?:code|verification(?:[ ](?:code|value))?))
    | (?P<card>(?:card|cc){_NUMBER}|(?:credit|debit|payment)[ ]?card|pan|ccn)
    | (?P<maybe_card>card|cc)
    | (?P<iban>iban)
    | (?P<ssn>ssn|social[ ]security|tax(?:payer)?[ ]?id)
    | (?P<phone>(?:tele|cell|mobile|home|work)?phones?(?:number)?|mobile|msisdn|fax|tel|cell|whatsapp|contact(?=[ ]n))
    | (?P<email>e?[ ]?mail(?:[ ]?address)?)
    | (?P<{IDENTIFIER}>[a-z]?u?u?ids?|(?:trace|span|request|order|user|session)id|trace|span|order|invoice|tracking|ref
        |reference|sku|part|serial|imei|seq|sequence|offset|inode|nonce|seed|hash|checksum|crc|ts|time|timestamp|at
        |ns|us|ms|bytes|size|count|total|sum|version|build|ticket|txn|transaction|job|lsn|snowflake)
    ){_NUMBER}?(?:[ ](?:raw|plain|full|value|e|home|work|primary))?""",
    re.VERBOSE,
)

_PHONE = r"(?=(?:[ ()./+-]{0,3}\d){7})\+?(?:\(\d{1,5}\)|\d)(?:[ ./-]?\(\d{1,5}\)|[ ./-]?\d){4,14}"
_NOT_A_PHONE = r"(?!\d{4}-\d\d-\d\d(?!\d)|\d{1,3}(?:\.\d{1,3}){3}(?![.\d])|\d+\.\d+(?![.\d]))"
_END = r"(?!\w|[.:-]\d)"
# For each meaning, the marker's kind and the form of a value. Under such a name no checksum is needed.
_VALUES = {
    "cvv": ("card", re.compile(rf"\d{{3,4}}{_END}")),
    "card": ("card", re.compile(rf"(?:\d{{12,19}}|\d{{4}}(?:[ .-]\d{{4,6}}){{2,3}}(?:[ .-]\d{{3}})?){_END}")),
    "iban": (
        "iban",
        re.compile(
            rf"[A-Za-z]{{2}}\d\d(?:[A-Za-z\d]{{11,30}}|(?: [A-Z\d]{{4}}){{2,7}}(?: [A-Z\d]{{1,3}})?){_END}"
        ),
    ),
    "ssn": ("ssn", re.compile(rf"\d{{3}}[ .-]?\d\d[ .-]?\d{{4}}{_END}")),
    "phone": ("phone", re.compile(rf"{_NOT_A_PHONE}{_PHONE}{_END}")),
    "email": ("email", re.compile(r"""\w[^\s@,;:<>"\\\[\]]{0,127}@[\w.-]{1,190}""")),
}
# A column of integers has dropped the leading zeros.
_SHORTENED = {"cvv": re.compile(r"\d{1,2}"), "ssn": re.compile(r"\d{7,8}")}

_QUOTE = r"""(?:\\*["']|&quot;|%22)?"""
_JOINT = rf"{_QUOTE}\]?(?: *(?:=>|#:|[:=>#]|%3[AD]) *| +\| *| is | |\t)\[? ?{_QUOTE}"
CUE = rf"{STEMS}[\w.-]*(?: (?i:number|no\.?|code))?{_JOINT}(?:[+(]*\d|[A-Za-z][A-Za-z]\d)"
_VALUE_START = re.compile(r"(?:[+(]*\d|[A-Za-z]{2}\d)\Z")
# Matched against the reversed text: the joint, and then a name of up to three words.
_NAME_BEFORE = re.compile(
    r"""(?:["']\\*|;touq&|22%)?[ ]?\[?(?P<joint>[ ]*(?:>=|:#|[:=>#]|[AD]3%)[ ]*|[ ]*\|[ ]+|[ ]si[ ]|[ \t])\]?"""
    r"""(?:["']\\*|;touq&|22%)?(?P<name>[\w.-]+(?:[ ][A-Za-z]+){0,2})"""
)
_NEXT_ITEM = re.compile(r"""["']?, ?["']?""")
_LONGEST_LABEL = 120
# In a sentence, these are followed by other numbers as often as by their own.
_AMBIGUOUS = re.compile(r"(?i)(?:cell|mobile|pan|csc|security code)\Z")
# No count or id starts so.
_NATIONAL_PHONE = re.compile(r"\(?0[1-9](?:[ ().-]{0,2}\d){7}")


@lru_cache(maxsize=2048)
def meaning_of(name: str) -> str | None:
    """Returns a key of `_VALUES`, `maybe_card`, `IDENTIFIER` or None."""
    words = " ".join(_WORDS.findall(name[-_LONGEST_LABEL:])).lower()
    match = _MEANINGS.fullmatch(words)
    return match.lastgroup if match else None


def meaning_before(text: str, at: int) -> str | None:
    """Returns the meaning of the name that labels the value at this position."""
    label = _NAME_BEFORE.match(text[max(0, at - _LONGEST_LABEL) : at][::-1])
    if not label:
        return None
    name = label["name"][::-1]
    meaning = meaning_of(name)
    if label["joint"].isspace() and (_AMBIGUOUS.search(name) or name.endswith(" at")):
        return meaning if meaning == "phone" and _NATIONAL_PHONE.match(text, at) else None
    return meaning


def kind_of_cell(meaning: str | None, cell: str) -> str | None:
    """Returns the marker's kind for a whole cell in a column with this meaning, or None if it does not fit."""
    if meaning not in _VALUES:
        return None
    kind, form = _VALUES[meaning]
    fits = form.fullmatch(cell) or (meaning in _SHORTENED and _SHORTENED[meaning].fullmatch(cell))
    return kind if fits else None


def read(text: str, start: int, end: int) -> Iterator[Span]:
    """Yields the value, or the list of them, that starts at the end of a match of `CUE`, if it fits its name."""
    value_start = _VALUE_START.search(text, start, end)
    if value_start and not text.endswith("[masked:", 0, start):
        meaning = meaning_before(text, value_start.start())
        if meaning in _VALUES and meaning != "email":
            kind, form = _VALUES[meaning]
            is_list, value = "[" in text[start:end], form.match(text, value_start.start())
            while value:
                yield *value.span(), kind
                comma = _NEXT_ITEM.match(text, value.end()) if is_list else None
                value = comma and form.match(text, comma.end())
