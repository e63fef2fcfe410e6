"""Secrets among a program's arguments."""

import re
from collections.abc import Callable
from functools import lru_cache

from bridgelog.masking.cursor import BLANKS, REST_OF_LINE, WORD, Cursor, Reader, Rule
from bridgelog.masking.heuristics import (
    is_assignment,
    is_code,
    is_message,
    is_prose,
    looks_generated,
    looks_handmade,
    looks_random,
)
from bridgelog.masking.names import STEMS, Secrecy, secrecy_of
from bridgelog.masking.rules.http import hide_cookies
from bridgelog.masking.values import Value, hide, hide_next, may_be_command, read_value

_FLAG = re.compile(r"[\w-]*+")
_BETWEEN_ARGUMENTS = re.compile(r"[ \t=]*+")
_PIPE = re.compile(r"""["']?[ \t]*+(?:\|[^|;&\r\n]*+)?""")
_UP_TO_COMMAND = re.compile(r"""(?:(?:[^'"\\;|&\n]++|'[^'\n]*+'|"[^"\n]*+"|\\\r?\n|['"\\])*+[;|&\n])*+""")
_ECHO_OPTION = re.compile(r"""-[ne]+|["']?%s(?:\\n)?["']?""")
_PORTS = re.compile(r"[\d.]+(?::\d+)+(?:/\w+)?")
_TO_NEXT_ITEM = re.compile(r"""\\*+["']?,?[ \t]*+\\?(?:\r?\n?[ \t]*+)?""")
_LIST_DASH = re.compile(r"(?:- ?)?")
_ITEM_LINES = re.compile(r"(?:\n *(?:- )?\S+\r?)*\n[^\n]*\Z")
_LIST_SIGNS = re.compile(r"""[\s"'\[,]+(?:- )?""")
_DESCRIPTION = re.compile(r"[A-Za-z][a-z]*(?: [a-z]+){2}")
_METAVARIABLE = re.compile(r"[A-Z_]+")


def _next_argument(cursor: Cursor) -> None:
    is_apart = cursor.skip(_BETWEEN_ARGUMENTS)
    hide_next(
        cursor,
        "password",
        lambda value: not ((is_apart and value.startswith("-")) or _PORTS.fullmatch(value)),
    )


def _separate_argument(cursor: Cursor) -> None:
    """For a program whose long flags have one dash, so that `-key` is not `-k ey`."""
    if cursor.peek(_BETWEEN_ARGUMENTS):
        _next_argument(cursor)


def _attached(cursor: Cursor) -> None:
    """Masks a value that is attached to its flag. After `mysql -p`, a blank means that it prompts."""
    others = ("rint", "rint0", "rintf", "erm", "rune", "ath")
    hide_next(cursor, "password", lambda value: value not in others and not _PORTS.fullmatch(value))


def _after(separator: str) -> Reader:
    """The password in `user:password`."""

    def read(cursor: Cursor) -> None:
        cursor.skip(_BETWEEN_ARGUMENTS)
        login = read_value(cursor)
        user, found, password = login.text.partition(separator)
        # The two may be quoted apart: `"user":"password"`, `user:'password'`.
        if not login.quote and password.startswith(("'", '"')):
            login, password = Value(user + found, ""), ""
        if not password and (apart := _password_apart(cursor, login, separator)):
            cursor.at += apart
            hide_next(cursor, "password")
        elif found and not user.endswith("(") and not (separator == "/" and "@" in user):
            if separator == "/":
                password = password.rpartition("@")[0] or password
            elif not password and looks_generated(user):
                hide(cursor, user, "token")
            hide(cursor, password, "password", len(user) + 1)

    return read


def _password_apart(cursor: Cursor, login: Value, separator: str) -> int:
    """Returns how far ahead a password starts that is outside the user's quotes, or 0."""
    end = len(login.text) + len(login.quote)
    rest = cursor.peek(WORD, end)
    if rest.startswith(separator):
        return end + 1
    return end if login.text.endswith(separator) and re.match(r"[\"']?\w", rest) else 0


def _cookies(cursor: Cursor) -> None:
    cursor.skip(BLANKS)
    hide_cookies(cursor, read_value(cursor).text)


# By program, the readers of the flags whose names do not suggest a secret. A flag belongs to the last program named.
_PROGRAMS: dict[str, dict[str, Reader]] = {
    r"mysql\w*|mariadb[\w-]*|7za?|rar|unrar": {"-p": _attached},
    r"sshpass|mongo(?:sh|dump|restore|export|import|stat|top)?|cqlsh|rabbitmqadmin|mydumper|myloader|useradd"
    r"|usermod|(?:docker|podman|nerdctl|buildah|skopeo|oras|crane auth|registry|az|acr|oc|cf|fly) login"
    r"|nxc|evil-winrm|pscale|cypher-shell|twine": {"-p": _next_argument},
    r"(?:redis|valkey|keydb)-(?:cli|benchmark)": {"-a": _next_argument},
    r"sqlcmd|bcp|osql|isql|tsql|ipmitool|mosquitto_(?:pub|sub)|zip|unzip": {"-P": _next_argument},
    r"ldap(?:search|add|modify|delete|whoami|passwd)": {"-w": _next_argument},
    r"snmp(?:walk|get|set|bulkwalk|getnext)": dict.fromkeys(("-c", "-A", "-X"), _next_argument),
    r"secret set": {"-b": _next_argument},
    r"ssh-keygen": dict.fromkeys(("-N", "-P"), _next_argument),
    r"openssl": dict.fromkeys(("-k", "-K"), _separate_argument),
    r"curl|etcdctl": dict.fromkeys(("-u", "-U", "--user", "--proxy-user"), _after(":")) | {"-b": _cookies},
    r"https?|xh": {"-a": _after(":")},
    r"lftp": {"-u": _after(",")},
    r"smbclient|rpcclient|net (?:ads|rpc)": {"-U": _after("%"), "--user": _after("%")},
    r"ssh|scp|sftp|rsync|mkdir|psql|grep|find": {},
}
_PROGRAM = re.compile(
    r"""(?:^|(?<=[ "'(`=\[])|(?<=bin/)|(?<=\./))(?<!-u )(?<!-h )(?:"""
    + "|".join(f"({names})" for names in _PROGRAMS)
    + r")(?:\.exe)?$"
)
_FLAGS_OF = list(_PROGRAMS.values())
_MOST_WORDS_BACK = 48
_LONGEST_NAME = 32


@lru_cache(maxsize=2048)
def _flags_of(last_words: str) -> dict[str, Reader] | None:
    """Returns the flags of the program whose name ends the text."""
    match = _PROGRAM.search(last_words)
    return _FLAGS_OF[match.lastindex - 1] if match and match.lastindex else None


def _short_flag(cursor: Cursor) -> None:
    flag = cursor.pass_cue().strip(" \t=")
    if not flag.startswith("--"):
        flag = "-" + flag[-1]
    if read := _flags_at_cursor(cursor).get(flag):
        read(cursor)


def _short_flag_in_list(cursor: Cursor) -> None:
    """A short flag among the items of a JSON or YAML list, or on its own line in `kubectl describe`."""
    flag = cursor.pass_cue()[-2:]
    items = _ITEM_LINES.search("\n" + cursor.behind())
    read = _flags_in(_LIST_SIGNS.sub(" ", items[0] if items else "")).get(flag)
    if read and (read is _attached or _pass_to_next_item(cursor)) and not may_be_command(cursor):
        read(cursor)


def _pass_to_next_item(cursor: Cursor) -> str:
    """Moves from the end of one argument to the start of the next, and returns what is between them."""
    gap = cursor.skip(_TO_NEXT_ITEM)
    if "\n" in gap and cursor.peek(_LIST_DASH) == "- ":
        cursor.at += 2
        gap += "- "
    return gap


def _flags_at_cursor(cursor: Cursor) -> dict[str, Reader]:
    return _flags_in(_UP_TO_COMMAND.sub("", cursor.behind(), count=1))


def _flags_in(command: str) -> dict[str, Reader]:
    """Returns the flags of the last known program in the text."""
    words = ["", *command.split()[-_MOST_WORDS_BACK:]]
    for at in range(len(words) - 1, 0, -1):
        if words[at][0] != "-":
            flags = _flags_of(f"{words[at - 1][-_LONGEST_NAME:]} {words[at][-_LONGEST_NAME:]}")
            if flags is not None:
                return flags
    return {}


def _named_flag(cursor: Cursor) -> None:
    """`--token x`, also as two items of a list. `--token=x` is an assignment like any other."""
    before = cursor.line_behind()
    previous = before[-1:]
    flag = cursor.skip(_FLAG)
    found = secrecy_of(flag)
    # `-Pw` is grep's -P and -w. plink's password flag is `-pw`.
    if previous.isalnum() or found is Secrecy.NONE or flag.startswith("--with") or flag == "-Pw":
        return
    # `mysql -pMyPass shop` has its password attached, however much that reads like a flag's name.
    if flag.startswith("-p") and flag not in ("-pw", "-password") and "-p" in _flags_at_cursor(cursor):
        return
    gap = _pass_to_next_item(cursor)
    is_line_item = "\n" in gap and "," not in gap and "\\" not in gap
    # The lines of a list are indented alike. In a help text, what follows a flag is its description.
    if may_be_command(cursor) or (is_line_item and cursor.line_behind() != before.rstrip("\"'")):
        return
    value = read_value(cursor)
    text = value.text
    if not value.quote:
        if is_line_item and not cursor.options.is_command:
            text = cursor.peek(REST_OF_LINE).rstrip()
        is_help = "\n" not in gap and (len(gap) > 1 or gap == "\t") and text.isalpha()
        is_variable = "," in gap and not (looks_handmade(text) and "[" in before)
        if is_variable or not _is_argument(text) or is_code(value.word):
            return
        if is_help and _DESCRIPTION.match(cursor.peek(REST_OF_LINE)):
            return
    if flag in ("--auth", "--creds", "--credentials") and ":" in text:
        hide(cursor, text.partition(":")[2], "password", text.index(":") + 1)
    elif found is Secrecy.POSSIBLE or flag == "--secret":
        if looks_generated(text) and not is_assignment(text):
            hide(cursor, text, "secret")
    elif not text.startswith("pass:"):
        hide(cursor, text, "password" if found is Secrecy.PASSWORD else "secret")


def _is_argument(text: str) -> bool:
    """Whether unquoted text after a flag is its value, rather than another flag, a usage line or prose."""
    if text.startswith(("(", "[")):
        return looks_random(text)
    is_sentence = is_message(text) if " " in text else is_prose(text)
    return not (text.startswith("-") or text.endswith(":") or is_sentence or _METAVARIABLE.fullmatch(text))


def _piped(cursor: Cursor) -> None:
    """`echo x | sudo -S`, `echo user:x | chpasswd`."""
    cursor.pass_cue()
    if _ECHO_OPTION.fullmatch(option := cursor.peek(WORD)):
        cursor.at += len(option)
        cursor.skip(BLANKS)
    text = read_value(cursor).text
    receiver = cursor.peek(_PIPE, len(text))
    if "chpasswd" in receiver and ":" in text:
        hide(cursor, text.partition(":")[2], "password", text.index(":") + 1)
    elif re.search(
        r"sudo (?:-\w+ )*-\w*S|--(?:password-stdin|with-token)|pass[\w-]*[ =](?:-f )?(?:/dev/)?stdin"
        r"|\| *(?:sudo )?(?:smb)?passwd |\| *sshpass (?!-[pef])|\b(?:kinit|cryptsetup)\b|--passphrase-fd",
        receiver,
    ):
        hide(cursor, text.removesuffix("\\n"), "password")


def _substituted(cursor: Cursor) -> None:
    """`sshpass -f <(echo x)`, `PASSWORD=$(printf %s x)`."""
    is_file = "<(" in cursor.pass_cue()
    while _ECHO_OPTION.fullmatch(option := cursor.peek(WORD)):
        cursor.at += len(option)
        cursor.skip(BLANKS)
    text = read_value(cursor).text.removesuffix("\\n")
    if is_file or looks_handmade(text) or looks_generated(text):
        hide(cursor, text, "password")


def _positional(only_if: Callable[[str], bool] = bool) -> Reader:
    def read(cursor: Cursor) -> None:
        cursor.pass_cue()
        hide_next(cursor, "password", lambda value: not value.startswith("-") and only_if(value))

    return read


def _login_after_cue(cursor: Cursor) -> None:
    cursor.pass_cue()
    _after(":")(cursor)


def _oracle_login(cursor: Cursor) -> None:
    cursor.pass_cue()
    cursor.skip(BLANKS)
    if "/" in cursor.peek(WORD)[1:]:
        _after("/")(cursor)


_ARGUMENT = r"[^\s;|&-][^\s;|&]* +"

RULES = (
    Rule(r"[ \t](?:-[sSfkLiv]*[uU]|-[pPawcAXNkKb]|--(?:proxy-)?user[ =])", _short_flag),
    Rule(rf"""\B--?(?:[a-zA-Z][\w-]*)?{STEMS}[\w-]*(?:[ \t]|\\*["']?,|["']?\r?\n)""", _named_flag),
    Rule(r"""(?:\n +(?:- )?["']?|\n- ["']?|["'], ?["'])-[pPawuU]""", _short_flag_in_list),
    Rule(
        r"""(?:sshpass +-[fp] *|(?i:pass(?:word|wd|phrase)?|secret|token)(?:[_-](?i:file))?[= ]|-stdin +< *)"""
        r""""?[<$]\((?:echo|printf) """,
        _substituted,
    ),
    Rule(r"\b(?:echo|printf) ", _piped),
    Rule(
        rf"\b(?:htpasswd +(?:-\w+ +)*-(?:\w*n\w*b\w* +|\w*b\w*n\w* +|\w*b\w* +(?:-\w+ +)*{_ARGUMENT}){_ARGUMENT}"
        rf"|rabbitmqctl +(?:add_user|change_password|authenticate_user) +{_ARGUMENT}"
        rf"|mc +alias +set +{_ARGUMENT}{_ARGUMENT}{_ARGUMENT}|wpa_passphrase +{_ARGUMENT}"
        r"|mysqladmin +(?:[^\s;|&]+ +)*?password +|openssl +passwd +(?:-salt +\S+ +)?-(?:[156]|apr1) +"
        r"|[xw]l?freerdp\d? (?:[^\s;|&]+ )*?/p:|(?:k3s|rke2) (?:[^\s;|&]+ )*?-t +"
        r"|secret +set +(?:[^\s;|&]+ +)+?--body +"
        r"|(?:sudo +-\w*S|password-stdin|kinit |sshpass +-d)[^\n;|&<]*<<< *"
        r"|ConvertTo-SecureString +(?:-String +)?|stats +auth +[\w-]+:)",
        _positional(),
    ),
    Rule(
        r"""\b(?:AUTH"?(?: default| PLAIN| LOGIN)?|vault (?:login|operator unseal)) """,
        _positional(lambda value: looks_handmade(value) and not is_code(value)),
    ),
    Rule(
        rf"\b(?:net +user +{_ARGUMENT}|net +use .*?/user:{_ARGUMENT}|redis-cli +(?:[^\s;|&]+ +)*?auth +)",
        _positional(looks_handmade),
    ),
    Rule(rf"\bopenssl +passwd +-\w+ +-salt +{_ARGUMENT}", _positional()),
    Rule(r"\bchpasswd *<<<", _login_after_cue),
    Rule(r"\b(?:(?:sqlplus|expdp|impdp|rman target)(?: +-\w+)* |jdbc:oracle:\w+:)", _oracle_login),
)
