"""Secrets known by their place in a statement or a line."""

import re

from bridgelog.masking.cursor import BLANKS, WORD, Cursor, Rule
from bridgelog.masking.heuristics import is_prose, looks_handmade, looks_like_a_password
from bridgelog.masking.values import hide, hide_next, read_value, unquoted

_UP_TO_QUOTE = re.compile(r"""[^\s\0"']*+""")
_PASSIVE = re.compile(r"\b(?:is|are|was|were|be|been|being|[a-z]+ly)\s+$")
_ACCOUNT_STATEMENT = re.compile(r"(?i)\b(?:(?:create|alter)\s+(?:user|role)|grant|connect\s+to)\s[^;]*$")
_ACCOUNT = r"""[ "'](?:admin|administrator|root|elastic|postgres|guest|user)\b"""


def _sql_password(cursor: Cursor) -> None:
    is_sentence = _PASSIVE.search(cursor.behind())
    cue = cursor.pass_cue()
    if is_sentence and cue[0] == "i":
        return
    cursor.skip(BLANKS)
    value = read_value(cursor)
    # Oracle takes a bare word, but "identified by name" is English.
    is_bare_password = cue.startswith("IDENTIFIED") and value.text not in ("PASSWORD", "RANDOM", "VALUES")
    if cue[0] == "i" and _ACCOUNT_STATEMENT.search(cursor.behind()):
        is_bare_password = looks_handmade(value.text)
    if value.quote or (is_bare_password and not is_prose(value.text)):
        hide(cursor, value.text, "password")


def _pgpass(cursor: Cursor) -> None:
    is_address = re.fullmatch(r"(?i)\s?[0-9a-f:]+", cursor.pass_cue())
    if not is_address:
        word = cursor.peek(WORD)
        hide(cursor, unquoted(cursor, word), "password")


def _after_cue(cursor: Cursor) -> None:
    cursor.pass_cue()
    hide_next(cursor, "password")


def _quoted_after_cue(cursor: Cursor) -> None:
    cursor.pass_cue()
    value = read_value(cursor)
    if value.quote:
        hide(cursor, value.text, "password")


def _announced(cursor: Cursor) -> None:
    """Masks a password that a tool has generated and printed. It is unquoted, whatever its characters."""
    cursor.pass_cue()
    word = cursor.peek(WORD)
    if looks_handmade(word) and "[sudo]" not in cursor.line_behind():
        hide(cursor, unquoted(cursor, word) if cursor.options.is_command else word, "password")


def _typed(cursor: Cursor) -> None:
    cursor.pass_cue()
    hide(cursor, read_value(cursor).text.removesuffix("\\r").removesuffix("\\n"), "password")


def _login(cursor: Cursor) -> None:
    """`user:password` with no label: alone on its line, or after a well-known account."""
    cursor.at = cursor.text.index(":", cursor.at) + 1
    user = cursor.text[cursor.start : cursor.at]
    word = cursor.peek(_UP_TO_QUOTE)
    is_whole = (
        re.match(_ACCOUNT, f" {user.lstrip()}")
        or user[0] in "'\""
        or not cursor.sees((" ", '"', "'"), len(word))
    )
    if (
        is_whole
        and "chown" not in cursor.line_behind()
        and looks_like_a_password(word)
        and not ("@" in word and "." in word)
    ):
        hide(cursor, unquoted(cursor, word), "password")


_SIGN = r"[\w!@#$%^&*+?~.-]"
_ARGUMENT = r"""(?:"[^"\s]+"|'[^'\s]+'|[\w$.]+), ?"""

RULES = (
    Rule(
        r"[Pp]assword (?:(?:is generated )?for (?:user )?\S+:|for (?:\S+ ){1,4}?is:?) "
        r"|(?:Unseal|Recovery) Key \d+: ",
        _announced,
    ),
    Rule(
        r"(?i:\bidentified\s+(?:(?:with|via)\s+\S+\s+)?(?:by|as|using)[ \t]"
        r"|\bpassword\(|\bset password for [^\s=]+ ?=)",
        _sql_password,
    ),
    Rule(r"""(?m:^|[\s"'])[\w.*/-]+:(?:\d{4,5}|\*):[A-Za-z_*][\w-]*:[A-Za-z_*][\w.@-]*:""", _pgpass),
    Rule(
        rf"(?:(?:\.auth|\.login|\.authenticate|BasicAuth|Credentials?|PasswordAuthentication)\(|\bauth=\(){_ARGUMENT}"
        rf"|\b(?:getConnection|mysqli?_connect|mysqli|PDO)\({_ARGUMENT}{_ARGUMENT}"
        r"|\b(?:(?:set|with)_?\w*(?i:password|secret|token|api_?key)|crypt|password_hash)\("
        # Terraform's variables and plans, and Erlang's terms.
        r"|(?:password|secret|token|api_key)"
        r'(?:" \{\s+(?:(?:type|description|sensitive) .*\s+)*default +=| += "[^"\n]*" ->) '
        r"|_pass(?:word)?, *<<"
        # PHP's `var_dump`.
        r'|(?i:password|secret|token|api_?key)"\]=>\s+string\(\d+\) ',
        _quoted_after_cue,
    ),
    # An `expect` script's answer.
    Rule(r"""assword:? ?"\s+send (?:-- )?""", _typed),
    Rule(rf"(?:(?m:^)(?:[a-z][\w-]+|[\w.+-]+@[\w.-]+)|{_ACCOUNT}):(?:{_SIGN}{{8}}|{_SIGN}*$)", _login),
    # Postfix's sasl_passwd.
    Rule(r"(?m:^)\[[a-z][\w.-]+\]:(?:25|465|587|2525)[ \t]+[\w.@+-]+:", _after_cue),
    # The reply to Redis's `CONFIG GET`, on a terminal and off one.
    Rule(r'"(?:requirepass|masterauth)"\r?\n *\d+\) |(?m:^)(?:requirepass|masterauth)\r?\n', _after_cue),
    # Network devices, Redis ACLs and ipsec.secrets.
    Rule(
        r"\b(?:(?:secret|password|key-string) [05789] |snmp-server community "
        r"|(?i:setuser|user) \S+ on (?:[~+&-]\S+ )*>)|: (?:PSK|EAP|XAUTH) ",
        _after_cue,
    ),
)
