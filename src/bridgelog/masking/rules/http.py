"""Secrets in URLs and HTTP headers."""

import re

from bridgelog.masking.cursor import BLANKS, REST_OF_LINE, WORD, Cursor, Rule
from bridgelog.masking.heuristics import is_assignment, is_code, is_prose, looks_generated, looks_handmade
from bridgelog.masking.marker import MARKER_PREFIX
from bridgelog.masking.names import Secrecy, secrecy_of, words_of
from bridgelog.masking.values import hide, hide_next, is_in_quotes, unquoted

_UP_TO_PASSWORD = re.compile(r"://[^\s/:]*+:?")
_SLASHES = re.compile(r":/?/?")
_USER = re.compile(r"[\w-]*+", re.ASCII)
_DRIVER_USER = re.compile(r"""(?:[:="'] ?)?\w*+:?""")
_IN_URL = re.compile(r"""[^\s"<>]*+""")
# An unescaped password may hold `@` or `/`: it ends at the last `@` before the host.
_URL_PASSWORD = re.compile(r"(?!\d+[/,?])(?:[^?,]{1,64}(?=@[\w.-]+:\d)|[^/?]+(?=@)|[^@]+(?=@[\w\[/$]))")
_ENCODED_PARAMETER = re.compile(r"[\w%.~-]*+", re.ASCII)
_OPENERS = re.compile(r"""[ \t>\["'\\]*+""")
_CREDENTIAL = re.compile(r"""[^\s"'\\,;]*+""")
_SCHEMES = words_of("apikey api-key basic bearer bot dpop jwt key negotiate ntlm oauth splunk ssws token")
_COOKIE = re.compile(r""" ?([\w.%$-]+)=("[^"\s;]+"|[^\s;"'\\]*);?""")
_COOKIE_ATTRIBUTES = words_of("domain expires max-age path samesite")
_COOKIE_NAMES = re.compile(r"(?i)sess|sid|auth|token|remember|login")
_WEBHOOK_PATH = re.compile(r"[\w/@-]*+", re.ASCII)


def _url_password(cursor: Cursor) -> None:
    cursor.skip(_UP_TO_PASSWORD)
    if "@" in (rest := cursor.peek(_IN_URL)) and (match := _URL_PASSWORD.match(rest)):
        password = match[0]
        # Outside quotes an operator would end the URL, and what follows it would run.
        if cursor.options.is_command and ("'" in password or not _is_quoted(cursor.line_behind())):
            password = unquoted(cursor, password)
        hide(cursor, password, "password")


def _is_quoted(line: str) -> bool:
    return is_in_quotes(line, '"') != is_in_quotes(line, "'")


def _url_token(cursor: Cursor) -> None:
    """A token in place of the user, as in a Git remote or a Sentry DSN."""
    cursor.skip(_SLASHES)
    user = cursor.peek(_USER)
    if cursor.sees(("@", ":"), len(user)) and len(user) >= 16 and looks_generated(user):
        after = cursor.peek(_IN_URL, len(user))
        if after.startswith(("@", ":@", ":x-oauth-basic@")):
            hide(cursor, user, "token")


def _driver_password(cursor: Cursor) -> None:
    """Go's `user:password@tcp(host)/database`."""
    cursor.skip(_DRIVER_USER)
    if match := re.match(r"(.+)@(?:tcp|unix)\(", cursor.peek(WORD)):
        hide(cursor, unquoted(cursor, match[1]), "password")


def _authorization(cursor: Cursor) -> None:
    cursor.pass_cue()
    cursor.skip(_OPENERS)
    word = cursor.peek(_CREDENTIAL)
    if has_scheme := word.lower() in _SCHEMES:
        cursor.at += len(word)
        cursor.skip(BLANKS)
        word = cursor.peek(_CREDENTIAL)
    elif word == "AWS4-HMAC-SHA256" or f"[{word}".startswith(MARKER_PREFIX):
        return
    word = unquoted(cursor, word)
    if not is_code(word) and (
        looks_handmade(word) or looks_generated(word) or (has_scheme and not is_prose(word))
    ):
        hide(cursor, word, "token")


def _scheme(cursor: Cursor) -> None:
    cursor.at += len(cursor.text[cursor.at : cursor.cue_end].split(" ")[0]) + 1
    word = unquoted(cursor, cursor.peek(_CREDENTIAL))
    if looks_generated(word) and not is_assignment(word):
        hide(cursor, word, "token")


def _cookie_header(cursor: Cursor) -> None:
    cursor.pass_cue()
    cursor.skip(_OPENERS)
    hide_cookies(cursor, cursor.peek(REST_OF_LINE))


def hide_cookies(cursor: Cursor, cookies: str) -> None:
    """Masks the cookies that are secrets. Settings such as `theme=dark` stay."""
    start, at = cursor.at, 0
    while cookie := _COOKIE.match(cookies, at):
        name, at = cookie[1], cookie.end()
        value = unquoted(cursor, cookie[2].strip('"'))
        is_named = secrecy_of(name) is not Secrecy.NONE or _COOKIE_NAMES.search(name)
        if name.lower() not in _COOKIE_ATTRIBUTES and (is_named or looks_generated(value)):
            hide(cursor, value, "cookie", start + cookie.start(2) + cookie[2].startswith('"') - cursor.at)


def _oauth_code(cursor: Cursor) -> None:
    cursor.pass_cue()
    hide_next(cursor, "token", lambda value: len(value) >= 16 and looks_generated(value))


def _nested_parameter(cursor: Cursor) -> None:
    """Masks a secret in a URL that is itself the value of a parameter."""
    cursor.pass_cue()
    hide(cursor, cursor.peek(_ENCODED_PARAMETER).partition("%26")[0], "secret")


def _webhook(cursor: Cursor) -> None:
    is_followed_by_method = "telegram" in cursor.pass_cue()
    path = cursor.peek(_WEBHOOK_PATH)
    if is_followed_by_method:
        path = path.partition("/")[0]
    if len(path) >= 16:
        hide(cursor, path, "token")


_WEBHOOKS = (
    r"hooks\.slack\.com/(?:services|workflows|triggers)/|discord(?:app)?\.com/api/webhooks/"
    r"|\.office\.com/webhook(?:b2)?/|hooks\.zapier\.com/hooks/catch/|hc-ping\.com/"
    r"|events\.pagerduty\.com/integration/|api\.telegram\.org/bot\d+:"
)
_HEADER_END = r"""(?:\\*["'])?\]? ?[:=]"""

RULES = (
    Rule(r"""://[^\s/:"\[]*:\d*(?:[^\d\s/"]|$)""", _url_password),
    Rule(r"://(?:[\w-]{16,}[@:]|[\w-]*$)", _url_token),
    Rule(r"""(?m:^|[="']|: )[a-z_]\w*:[^\s/"]+(?:@(?:tcp|unix)\(|$)""", _driver_password),
    Rule(rf"""(?i:authorization)(?:{_HEADER_END}|["'],| ["'])""", _authorization),
    Rule(r"\b(?:[Bb]earer,?|Basic) [a-z]*(?:[^a-z\s]|$)", _scheme),
    Rule(rf"(?i:cookie)(?:{_HEADER_END}| [\"'])|--cookie ", _cookie_header),
    Rule(r"[?&]code=", _oauth_code),
    Rule(r"(?i:password|secret|token|api_?key)%3D", _nested_parameter),
    Rule(_WEBHOOKS, _webhook),
)
