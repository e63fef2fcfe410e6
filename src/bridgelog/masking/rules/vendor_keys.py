"""Secrets that show what they are by how they begin."""

import re
from typing import NamedTuple

from bridgelog.masking.cursor import Cursor, Rule


class _Shape(NamedTuple):
    kind: str
    # Literal, and apart by blanks.
    openings: str
    rest: str


_SHAPES = (
    _Shape("key", "AKIA ASIA ABIA ACCA", r"[A-Z0-9]{16}\b"),
    _Shape("key", "AIza", r"[\w-]{30,}"),
    _Shape("key", "LTAI AKCp", r"[A-Za-z0-9]{16,}"),
    _Shape("key", "sk- sk_", r"[\w-]{16,}"),
    _Shape(
        "key", "rk_live_ rk_test_ whsec_ gsk_ xai- pplx- r8_ hf_ re_ key- lin_api_ sbp_ pcsk_", r"\w{20,}"
    ),
    _Shape("key", "SG.", r"[\w-]{16,}\.[\w-]{16,}"),
    _Shape("key", "SK", r"[0-9a-f]{32}\b"),
    _Shape(
        "key", "AGE-SECRET-KEY- tskey- xkeysib- NRAK- PMAK- GOCSPX- sq0csp- sb_secret_ nvapi-", r"[\w-]{16,}"
    ),
    _Shape("token", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ npm_ secret_ ntn_", r"\w{20,}"),
    _Shape(
        "token", "glpat- gldt- glrt- glptt- glcbt- glsoat- gloas- GR1348941", r"[\w-]{16,}(?:\.\w{2}\.\w+)?"
    ),
    _Shape("token", "xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xoxc- xapp-", r"[\w-]{10,}"),
    _Shape(
        "token", "pypi-Ag rubygems_ dckr_pat_ dckr_oat_ dop_v1_ doo_v1_ dor_v1_ figd_ sq0atp-", r"[\w-]{16,}"
    ),
    _Shape(
        "token", "shpat_ shpss_ shpca_ shppa_ pul- nfp_ pscale_tkn_ pscale_pw_ bkua_ CCIPAT_", r"[\w-]{20,}"
    ),
    _Shape(
        "token", "glsa_ glc_ sntrys_ sntryu_ ATATT ATBB ops_ey fo1_ fm2_ HRKU- sqp_ squ_", r"[\w+/=-]{20,}"
    ),
    _Shape("token", "hvs. hvb. hvr. ya29. dp.pt. dp.st. dt0c01. 1//0", r"[\w.-]{16,}[\w-]"),
    _Shape("token", "dapi", r"[0-9a-f]{32}"),
    _Shape("jwt", "eyJ", r"[\w-]{7,}={0,2}\.[\w-]*={0,2}(?:\.[\w-]*[\w=-]){1,3}"),
    _Shape("jwt", "eyJ", r"[\w-]{7,}\.eyJ[\w-]+"),
    # In base64: a Docker login, and the start of a private key's PEM file.
    _Shape("secret", "eyJhdXRocyI6", r"[\w+/=]{16,}"),
    _Shape(
        "private-key", "LS0tLS1CRUdJTi", r"B(?:SU0EgUFJJ|QUklWQVRF|FQyBQUklW|PUEVOU1NI|FTkNSWVBU)[\w+/=]+"
    ),
    _Shape(
        "hash",
        "$1$ $5$ $6$ $7$ $8$ $9$ $y$ $gy$ $2a$ $2b$ $2x$ $2y$ $apr1$ $P$ $H$ $S$ $A$",
        r"[\w./$=+]{16,}",
    ),
    _Shape("hash", "$argon2 $scrypt$ $pbkdf2 pbkdf2_sha256$ pbkdf2_sha1$", r"[\w./$=+,-]{16,}[\w./=+]"),
    _Shape("hash", "SCRAM-SHA-256$ pbkdf2:sha256: scrypt:32768:", r"[\w/$=+:]{16,}"),
    _Shape("hash", "{SHA} {SSHA} {SSHA256} {SSHA512} {MD5} {SMD5}", r"[\w+/=]{16,}"),
    _Shape("hash", "md5", r"[0-9a-f]{32}\b"),
    _Shape("hash", "*", r"[0-9A-F]{40}\b"),
)

_OPENINGS = [opening for shape in _SHAPES for opening in shape.openings.split()]
_STARTS = frozenset(opening[:end] for opening in _OPENINGS for end in range(1, len(opening) + 1))
_LONGEST_OPENING = max(map(len, _OPENINGS))
_ESCAPE = r"\\[nt]|%3[AD]|%2[02]"
_ESCAPED = re.compile(f"(?:{_ESCAPE})?")
_MAY_OPEN = re.compile(r"(?:(?<!\w)|(?<=\\[nt])|(?<=%3[AD])|(?<=%2[02]))\w|[$*{]", re.ASCII)
_RUN = re.compile(r"(?:\{\w*+\}?|\*)?[\w.+/=$:,-]*+", re.ASCII)
_MATCHERS = [
    (
        re.compile(f"(?:{'|'.join(map(re.escape, shape.openings.split()))})({shape.rest})", re.ASCII),
        shape.kind,
    )
    for shape in _SHAPES
]
# `npm_config_registry_mirror` and `sk-learn-pipeline-v2` are names.
_NAME = re.compile(
    r"(?:[a-z]{1,15}\d{0,2}|[A-Z]{1,15}|\d{1,8})(?:[_.-](?:[a-z]{1,15}\d{0,2}|[A-Z]{1,15}|\d{1,8}))+"
)


def _read(cursor: Cursor) -> None:
    escape = _ESCAPED.match(cursor.text, cursor.at)
    cursor.at += len(escape[0]) if escape else 0
    run = cursor.peek(_RUN)
    for matcher, kind in _MATCHERS:
        if match := matcher.match(run):
            if _NAME.fullmatch(match[1]):
                cursor.at += match.end()
            else:
                cursor.hide(0, match.end(), kind)
            return


def _unfinished(text: str) -> int:
    for match in _MAY_OPEN.finditer(text, max(0, len(text) - _LONGEST_OPENING)):
        if text[match.start() :] in _STARTS:
            return len(text) - match.start()
    return 0


def _cue() -> str:
    words = "|".join(re.escape(opening) for opening in _OPENINGS if opening[0].isalnum())
    signs = "|".join(re.escape(opening) for opening in _OPENINGS if not opening[0].isalnum())
    return rf"(?:(?:\b|{_ESCAPE})(?:{words})|{signs})(?:[\w.+/=$:,-]{{10}}|[\w.+/=$:,-]*$)"


def _bot_token(cursor: Cursor) -> None:
    """Telegram's, after the bot's number."""
    cursor.at = cursor.text.index(":", cursor.at) + 1
    if match := re.match(r"AA[\w-]{30,}", cursor.peek(_RUN)):
        cursor.hide(0, match.end(), "token")


RULES = (Rule(_cue(), _read, _unfinished), Rule(r"\d{8}:(?:AA|A?$)", _bot_token))
