"""Keys, tokens and password hashes that are recognised by their prefix."""

import re
from typing import NamedTuple

from bridgelog.masking.cursor import Cursor, Reader, Rule


class _Format(NamedTuple):
    kind: str
    # Literal strings, separated by blanks.
    prefixes: str
    rest: str


_FORMATS = (
    _Format("key", "AKIA ASIA ABIA ACCA", r"[A-Z0-9]{16}\b"),
    _Format("key", "AIza", r"[\w-]{30,}"),
    _Format("key", "LTAI AKCp", r"[A-Za-z0-9]{16,}"),
    _Format("key", "sk-", r"[\w-]{16,}"),
    # OpenSSL has hundreds of functions such as `sk_X509_new_null`.
    _Format("key", "sk_", r"(?:[a-z]+_){0,2}(?![A-Za-z]+_)[A-Za-z0-9]{16}[\w-]*"),
    _Format("key", "ABSK AQVN", r"[\w+/=-]{35,}"),
    _Format("key", "A3-", r"[A-Z0-9]{6}-[A-Z0-9-]{27,}"),
    _Format(
        "key",
        "api_org_ rk_prod_ lsv2_pt_ lsv2_sk_ tvly- fw_ csk- esecret_ ak_live_ phx_ NRII- NRAA-",
        r"[\w-]{24,}",
    ),
    _Format("token", "sha256~", r"[\w-]{40,}"),
    _Format("token", "EAAA EAAB EAAC EAAG EAAM", r"(?=[A-Za-z0-9]*+(?![+/=]))(?!.*AAAA)[A-Za-z0-9]{60,}"),
    _Format(
        "token", "glimt- glagent- glft- glffct- sqa_ sgp_ pnu_ rnd_ CFPAT- dnkey- tfp_ fio-u-", r"[\w-]{20,}"
    ),
    _Format("token", "SWMTKN-1- K10", r"[\w:-]{50,}"),
    _Format("token", "dp.sa. dp.ct. xoxe.xoxp- xoxe.xoxb- pat-na1- pat-eu1- sk.eyJ", r"[\w.-]{24,}[\w-]"),
    _Format("token", "cmVmdGtuOj", r"[\w+/=]{40,}"),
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
_RUN = re.compile(r"(?:\{\w*+\}?|\*)?[\w.+/=$:,~-]*+", re.ASCII)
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


def _after_public_part(public: str, secret: str) -> Reader:
    """Returns a reader for a token with no fixed prefix, whose first part is an id or too short to matter."""
    start, rest = re.compile(public), re.compile(secret)

    def read(cursor: Cursor) -> None:
        if match := start.match(cursor.text, cursor.at):
            cursor.at = match.end()
            if match := rest.match(cursor.peek(_RUN)):
                cursor.hide(0, match.end(), "token")

    return read


_GENERATED = r"(?=[\w.~-]*\d)(?=[\w.~-]*[A-Z])"
# Discord, Terraform Cloud, Microsoft Entra and Facebook.
_IDS = r"\b[MNO][\w-]{22,27}\.[\w-]{6}\.|\.atlasv1\.|\b[\w.-]{3}[78]Q~|\d{15}\|"

RULES = (
    Rule(_cue(), _read, _unfinished),
    # Telegram.
    Rule(r"\d{8}:(?:AA|A?$)", _after_public_part(r"\d+:", r"AA[\w-]{30,}")),
    Rule(_IDS, _after_public_part(_IDS, rf"{_GENERATED}[\w.~-]{{26,}}[\w~-]")),
    # Airtable.
    Rule(r"\bpat[A-Za-z0-9]{14}\.", _after_public_part(r"\w+\.", r"[0-9a-f]{64}")),
    # Mailchimp's keys are known only by their end. A stream cannot hold back every word that starts like a number.
    Rule(
        r"\b[0-9a-f]{6}(?:[0-9a-f]{26}-us|[0-9a-f]*(?:-u?)?$)",
        _after_public_part(r"\w{6}", r"[0-9a-f]{26}(?=-us\d)"),
    ),
)
