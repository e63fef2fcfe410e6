"""JSON Lines, on the C half of the `json` package.

Importing `json` itself brings `re` and `enum`, which cost each agent a megabyte and double a shim's start.
"""

from __future__ import annotations

import _json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Decoding:
    strict = True
    object_hook = object_pairs_hook = array_hook = None
    parse_float = parse_constant = float
    parse_int = int


_scan = _json.make_scanner(_Decoding)  # type: ignore[arg-type]
_encode = _json.make_encoder(None, str, _json.encode_basestring_ascii, None, ":", ",", False, False, True)
_encode_unescaped = _json.make_encoder(None, str, _json.encode_basestring, None, ":", ",", False, False, True)


def decode(line: bytes) -> Any:
    """The line's value, or None if it is not JSON."""
    try:
        text = line.decode().strip()
        value, end = _scan(text, 0)
    # SystemError is how the scanner reports bad input when `json.decoder` has not been imported.
    except (ValueError, StopIteration, RecursionError, SystemError):
        return None
    return value if end == len(text) else None


def encode(value: object) -> bytes:
    return "".join(_encode(value, 0)).encode()


def is_unicode(value: object) -> bool:
    """Whether the value can be encoded as UTF-8. JSON can hold a lone surrogate, and UTF-8 cannot."""
    try:
        "".join(_encode_unescaped(value, 0)).encode()
    except UnicodeEncodeError:
        return False
    return True


def is_message(value: object) -> bool:
    """Whether it is a notification, a response, or a request whose answer can name it."""
    if not isinstance(value, dict):
        return False
    if "method" not in value:
        return "result" in value or "error" in value
    request_id = value.get("id", 0)
    return type(request_id) is int or (type(request_id) is str and is_unicode(request_id))


class Lines:
    def __init__(self) -> None:
        self._unfinished = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """The lines that this data completes, without the blank ones."""
        finished, newline, rest = data.rpartition(b"\n")
        if not newline:
            self._unfinished += rest
            return []
        whole, self._unfinished = bytes(self._unfinished) + finished, bytearray(rest)
        return [line for line in whole.split(b"\n") if line.strip()]
