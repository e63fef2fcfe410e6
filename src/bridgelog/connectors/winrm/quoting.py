"""Quotes a value for the place where it stands in PowerShell."""

import re
from collections.abc import Mapping

from bridgelog.connectors.placeholders import Unquotable, is_inert, slots_in

# PowerShell takes typographic quotes for plain ones.
_SINGLE, _DOUBLE = "'\u2018-\u201b", '"\u201c-\u201e'
_TOKEN = re.compile(
    rf"""(?P<here>@(?P<quote>['"])\r?\n.*?\n(?P=quote)@) | <\#.*?\#> | \#[^\r\n]*
    | (?P<single>[{_SINGLE}](?:[^{_SINGLE}]|[{_SINGLE}]{{2}})*+[{_SINGLE}])
    | (?P<double>[{_DOUBLE}](?:[^{_DOUBLE}`]|`.|[{_DOUBLE}]{{2}})*+[{_DOUBLE}])
    | (?:[^\s{_SINGLE}{_DOUBLE}`,;|(){{}}=]|`.)++""",
    re.VERBOSE | re.DOTALL,
)
_JOINED = re.compile(r"[$`][\w:]*\Z")


def in_powershell(script: str, values: Mapping[str, str]) -> Mapping[str, str]:
    """A `Quoting`. A slot that stands by itself becomes a string."""
    written = {}
    # A subexpression in a string may hold quotes of its own, so from there on only an inert value is safe.
    is_certain = True
    for token in _TOKEN.finditer(script):
        is_certain &= not (token["double"] and "$(" in token[0])
        for slot, value in slots_in(token[0], values).items():
            if not token["single"] and _JOINED.search(token[0].partition(slot)[0]):
                raise Unquotable(slot)
            if is_certain and token[0] == slot:
                written[slot] = f"'{_in_single_quotes(value)}'"
            elif is_certain and token["single"]:
                written[slot] = _in_single_quotes(value)
            elif is_certain and token["double"]:
                written[slot] = re.sub(f"[{_DOUBLE}`$]", r"`\g<0>", value)
            elif is_inert(value):
                written[slot] = value
            else:
                raise Unquotable(slot)
    return written


def _in_single_quotes(value: str) -> str:
    return re.sub(f"[{_SINGLE}]", r"\g<0>\g<0>", value)
