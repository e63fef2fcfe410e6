"""Repairs the JSON that agent CLIs write, so that a strict parser takes it."""

import re

from bridgelog.host.files import decode_text

_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
# An escaped backslash and a whole pair are matched only to be stepped over.
_ESCAPE = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)


def well_formed(data: bytes) -> bytes:
    """Replaces invalid UTF-8 and lone surrogates. JavaScript writes one when it cuts a string inside an emoji."""
    if not data.isascii():
        data = decode_text(data, "replace").encode()
    if _SURROGATE.search(data):
        data = _ESCAPE.sub(lambda match: match[1] or rb"\ufffd", data)
    return data
