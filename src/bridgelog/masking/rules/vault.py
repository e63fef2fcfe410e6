"""The vault's own values, plain and in the encodings that programs print them in."""

import base64
import html
import json
import re
from collections.abc import Collection, Iterator
from urllib.parse import quote, quote_plus

from bridgelog.masking.cursor import Cursor, Rule, SecretSpan
from bridgelog.masking.heuristics import is_plain_word
from bridgelog.masking.marker import marker
from bridgelog.masking.scanner import ascii_bytes

# Shorter values are weak, and do not reach this rule.
_CUE_LENGTH = 6
# A longer value is found in pieces, which share one marker.
_PIECE = 1024
_URL_SAFE = str.maketrans("+/", "-_")
_GO_ESCAPES = str.maketrans({"<": r"\u003c", ">": r"\u003e", "&": r"\u0026"})
_ANSI_C_ESCAPES = str.maketrans({"\\": r"\\", "'": r"\'", "\t": r"\t", "\n": r"\n", "\r": r"\r"})
# An escape, a flag or an encoded byte before a word is not part of it.
_INSIDE_A_WORD = re.compile(r"(?<=[A-Za-z0-9])(?<!\\[nrt])(?<! -[a-zA-Z])(?<!%[0-9A-Fa-f]{2})")


def vault_rule(values: Collection[str]) -> Rule:
    words = frozenset(filter(is_plain_word, values))
    pieces = {piece for value in values for form in _forms(value) for piece in _pieces(form)}
    by_cue: dict[str, list[str]] = {}
    for piece in sorted(pieces, key=len, reverse=True):
        by_cue.setdefault(piece[:_CUE_LENGTH], []).append(piece)
    starts = {cue[:end] for cue in by_cue for end in range(1, _CUE_LENGTH)}

    def read(cursor: Cursor) -> None:
        text, at = cursor.text, cursor.at
        for piece in by_cue.get(text[at : at + _CUE_LENGTH], ()):
            end = at + len(piece)
            if piece.startswith(text[at:end]):
                cursor.need(len(piece) + (piece in words))
            if piece in words and (_INSIDE_A_WORD.match(text, at) or text[end : end + 1].isalnum()):
                continue
            if text.startswith(piece, at) and piece not in marker("vault"):
                # The cursor stays, since another value may start inside this one.
                cursor.spans.append(SecretSpan(at, end, "vault"))
                return

    def unfinished(text: str) -> int:
        for length in range(min(len(text), _CUE_LENGTH - 1), 0, -1):
            if text[-length:] in starts:
                return length
        return 0

    cues = ("".join(rf"\x{byte:02x}" for byte in ascii_bytes(cue)) for cue in sorted(by_cue))
    return Rule("|".join(cues), read, unfinished)


def _pieces(form: str) -> Iterator[str]:
    yield from (form[start : start + _PIECE] for start in range(0, len(form) - _PIECE, _PIECE))
    yield form[-_PIECE:]


def _forms(value: str) -> Iterator[str]:
    data = value.encode(errors="surrogateescape")
    yield from (value, value.replace("'", "''"), html.escape(value), *_in_shell(value))
    for in_url in (quote(data), quote(data, safe=""), quote(data, safe="!*'()"), quote_plus(data)):
        yield from (in_url, re.sub("%..", lambda match: match[0].lower(), in_url))
    for in_json in (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]):
        yield from (
            in_json,
            in_json.replace("/", r"\/"),
            in_json.translate(_GO_ESCAPES),
            json.dumps(in_json)[1:-1],
        )
    for lead in range(3):
        # Inside longer data, the first and last characters also carry bits of the bytes around the value.
        encoded = base64.b64encode(bytes(lead) + data).decode()
        first, last = (0, 2, 3)[lead], (lead + len(data)) * 4 // 3
        for form in (encoded[first:], encoded[first:].rstrip("="), encoded[first:last]):
            yield from (form, form.translate(_URL_SAFE))


def _in_shell(value: str) -> Iterator[str]:
    """Yields the value as `set -x`, `export -p` and `printf %q` print it."""
    yield value.replace("'", r"'\''")
    yield value.replace("'", "'\"'\"'")
    yield re.sub("'+", "'\"\\g<0>\"'", value)
    yield re.sub(r'["$`\\]', r"\\\g<0>", value)
    yield re.sub(r"""[ !"$&'()*,;<>?\[\\\]^`{|}]|^[#~]|(?<=[=:])~""", r"\\\g<0>", value)
    # Inside `$'…'`, where the C locale spells out each byte that is not ASCII.
    escaped = value.translate(_ANSI_C_ESCAPES)
    yield escaped
    yield "".join(
        chr(byte) if byte < 128 else f"\\{byte:o}" for byte in escaped.encode(errors="surrogateescape")
    )
