"""JSON as programs really write it, made fit for a strict parser."""

import re

from bridgelog.host.files import decode_text

_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
# An escaped backslash and a whole pair are matched only to be stepped over.
_ESCAPE = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)


def well_formed(data: bytes) -> bytes:
    """JavaScript cuts a long string in the middle of an emoji, and writes the half that is left."""
    if not data.isascii():
        data = decode_text(data, "replace").encode()
    if _SURROGATE.search(data):
        data = _ESCAPE.sub(lambda match: match[1] or rb"\ufffd", data)
    return data
