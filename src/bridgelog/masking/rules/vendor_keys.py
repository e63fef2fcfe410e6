"""Keys, tokens and password hashes that are recognised by their prefix."""

import re
from typing import NamedTuple

from bridgelog.masking.cursor import Cursor, Rule


class _Format(NamedTuple):
    kind: str
    # Literal strings, separated by blanks.
    prefixes: str
    rest: str


_FORMATS = (
    _Format("key", "AKIA ASIA ABIA ACCA", r"[A-Z0-9]{16}\b"),
    _Format("key", "AIza", r"[\w-]{30,}"),
    _Format("key", "LTAI AKCp", r"[A-Za-z0-9]{16,}"),
    _Format("key", "sk- sk_", r"[\w-]{16,}"),
    _Format(
        "key", "rk_live_ rk_test_ whsec_ gsk_ xai- pplx- r8_ hf_ re_ key- lin_api_ sbp_ pcsk_", r"\w{20,}"
    ),
    _Format("key", "SG.", r"[\w-]{16,}\.[\w-]{16,}"),
    _Format("key", "SK", r"[0-9a-f]{32}\b"),
    _Format(
        "key", "AGE-SECRET-KEY- tskey- xkeysib- NRAK- PMAK- GOCSPX- sq0csp- sb_secret_ nvapi-", r"[\w-]{16,}"
    ),
    _Format("token", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ npm_ secret_ ntn_", r"\w{20,}"),
    _Format(
        "token", "glpat- gldt- glrt- glptt- glcbt- glsoat- gloas- GR1348941", r"[\w-]{16,}(?:\.\w{2}\.\w+)?"
    ),
    _Format("token", "xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xoxc- xapp-", r"[\w-]{10,}"),
    _Format(
        "token", "pypi-Ag rubygems_ dckr_pat_ dckr_oat_ dop_v1_ doo_v1_ dor_v1_ figd_ sq0atp-", r"[\w-]{16,}"
    ),
    _Format(
        "token", "shpat_ shpss_ shpca_ shppa_ pul- nfp_ pscale_tkn_ pscale_pw_ bkua_ CCIPAT_", r"[\w-]{20,}"
    ),
    _Format(
        "token", "glsa_ glc_ sntrys_ sntryu_ ATATT ATBB ops_ey fo1_ fm2_ HRKU- sqp_ squ_", r"[\w+/=-]{20,}"
    ),
    _Format("token", "hvs. hvb. hvr. ya29. dp.pt. dp.st. dt0c01. 1//0", r"[\w.-]{16,}[\w-]"),
    _Format("token", "dapi", r"[0-9a-f]{32}"),
    _Format("jwt", "eyJ", r"[\w-]{7,}={0,2}\.[\w-]*={0,2}(?:\.[\w-]*[\w=-]){1,3}"),
    _Format("jwt", "eyJ", r"[\w-]{7,}\.eyJ[\w-]+"),
    # In base64: a Docker login, and the start of a private key's PEM file.
    _Format("secret", "eyJhdXRocyI6", r"[\w+/=]{16,}"),
    _Format(
        "private-key", "LS0tLS1CRUdJTi", r"B(?:SU0EgUFJJ|QUklWQVRF|FQyBQUklW|PUEVOU1NI|FTkNSWVBU)[\w+/=]+"
    ),
    _Format(
        "hash",
        "$1$ $5$ $6$ $7$ $8$ $9$ $y$ $gy$ $2a$ $2b$ $2x$ $2y$ $apr1$ $P$ $H$ $S$ $A$",
        r"[\w./$=+]{16,}",
    ),
    _Format("hash", "$argon2 $scrypt$ $pbkdf2 pbkdf2_sha256$ pbkdf2_sha1$", r"[\w./$=+,-]{16,}[\w./=+]"),
    _Format("hash", "SCRAM-SHA-256$ pbkdf2:sha256: scrypt:32768:", r"[\w/$=+:]{16,}"),
    _Format("hash", "{SHA} {SSHA} {SSHA256} {SSHA512} {MD5} {SMD5}", r"[\w+/=]{16,}"),
    _Format("hash", "md5", r"[0-9a-f]{32}\b"),
    _Format("hash", "*", r"[0-9A-F]{40}\b"),
)

_PREFIXES = [prefix for key_format in _FORMATS for prefix in key_format.prefixes.split()]
_STARTS = frozenset(prefix[:end] for prefix in _PREFIXES for end in range(1, len(prefix) + 1))
_LONGEST_PREFIX = max(map(len, _PREFIXES))
_ESCAPE = r"\\[nt]|%3[AD]|%2[02]"
_ESCAPED = re.compile(f"(?:{_ESCAPE})?")
_MAY_START = re.compile(r"(?:(?<!\w)|(?<=\\[nt])|(?<=%3[AD])|(?<=%2[02]))\w|[$*{]", re.ASCII)
_RUN = re.compile(r"(?:\{\w*+\}?|\*)?[\w.+/=$:,-]*+", re.ASCII)
_MATCHERS = [
    (
        re.compile(
            f"(?:{'|'.join(map(re.escape, key_format.prefixes.split()))})({key_format.rest})", re.ASCII
        ),
        key_format.kind,
    )
    for key_format in _FORMATS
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
    for match in _MAY_START.finditer(text, max(0, len(text) - _LONGEST_PREFIX)):
        if text[match.start() :] in _STARTS:
            return len(text) - match.start()
    return 0


def _cue() -> str:
    words = "|".join(re.escape(prefix) for prefix in _PREFIXES if prefix[0].isalnum())
    signs = "|".join(re.escape(prefix) for prefix in _PREFIXES if not prefix[0].isalnum())
    return rf"(?:(?:\b|{_ESCAPE})(?:{words})|{signs})(?:[\w.+/=$:,-]{{10}}|[\w.+/=$:,-]*$)"


def _bot_token(cursor: Cursor) -> None:
    """Masks a Telegram bot token, after the bot's number."""
    cursor.at = cursor.text.index(":", cursor.at) + 1
    if match := re.match(r"AA[\w-]{30,}", cursor.peek(_RUN)):
        cursor.hide(0, match.end(), "token")


RULES = (Rule(_cue(), _read, _unfinished), Rule(r"\d{8}:(?:AA|A?$)", _bot_token))
