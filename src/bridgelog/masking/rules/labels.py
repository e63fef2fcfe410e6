"""Secrets that follow their name: `KEY=value`, `key: value`, `key value`."""

import re
from functools import partial

from bridgelog.masking.cursor import BLANKS, REST_OF_LINE, WHITESPACE, WORD, Cursor, Rule
from bridgelog.masking.heuristics import (
    is_assignment,
    is_code,
    is_message,
    is_placeholder,
    is_prose,
    is_uuid,
    looks_generated,
    looks_handmade,
    looks_random,
)
from bridgelog.masking.names import Secrecy, is_phrase_name, is_secret_name, secrecy_of, words_of
from bridgelog.masking.rules import next_line
from bridgelog.masking.values import (
    LABEL,
    QUOTE,
    Value,
    hide,
    hide_next,
    is_secret_under,
    kind_of,
    may_be_command,
    read_name,
    read_value,
    unquoted,
)

_REST_OF_SIGN = re.compile(r"[=>:]?:?=?")
_DEFAULT = re.compile(r"[^}\s]*+")
_UP_TO_BACKTICK = re.compile(r"[^`\r\n]*+")
_COMMAND = re.compile(r"^(?:cat|echo|pass|pwgen|vault|aws|gcloud|op|uuidgen)\b(?: |$)| [-/|<$~.]")
_UP_TO_SEMICOLON = re.compile(r"""[^;"'\r\n]*+""")

# What may precede a key that has its line to itself: an indent, a list's dash, a comment's, diff's or grep's mark.
_LINE_START = re.compile(r"(?:[\w./-]+:)?(?:\d+[:-])?[\s#;>+<-]*")
_COMMENT_OR_FIELD = re.compile(r"\s+(?:[#;]|//|[\w.-]+[:=]|[|&(\[-]|\\$)|,\s|\s\s|\s+$")
_CONTINUATION = re.compile(r"[(\\]?")
_ANNOTATION = re.compile(r"[&A-Za-z][\w.\[\]<>?]*(?: \| \w+)*(?: = |=(?=[\"']))")
_DECLARATION = re.compile(r"(?:\b(?:const|let|var|val|my|our|type|using|auto) [$*&]?|->|\w\[)$")
_EXPRESSION = re.compile(r"\(?[A-Za-z_][A-Za-z_.]* (?:[+*%]|\|\||&&|\?\??|<<|if(?= .* else )) ")
_ANNOTATED = re.compile(r"(?:self\.|[(,] ?)\w+: $")
_IDENTIFIER = re.compile(r"[(*&!]*[A-Za-z_][A-Za-z_.]*")
_LATER_WORDS = re.compile(r"(?: (?:[^\W_][\w'!?,.-]*+)?)*+")
_PROGRAMS = words_of(
    """ansible ansible-playbook aws bash borg bundle cargo curl docker duplicity env exec gh git go gpg helm java
    kubectl make mariadb mongosh mysql mysqladmin mysqldump node npm npx openssl pg_basebackup pg_dump pg_dumpall
    pg_restore php pnpm psql python python3 rails rake redis-cli restic ruby sh ssh sshpass sudo terraform vault
    yarn"""
)
_COMPARISON = re.compile(r"\.(?:[Ee]quals|compareTo)$")
_CREDENTIAL = re.compile(r"(?i).key$|(?:auth|credentials?|pat|salt)$|token|secret(?!.?id)")
_NAME_SERVICES = words_of("cache compat db files ldap nis nisplus sss systemd winbind")
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token) +")
_PASS_AS_VERB = re.compile(r"(?:(?:^|[.:*+-])\s*Pass|(?:\bnot|n't|\bto|\bwe) pass)$")
_NEXT_WORD = re.compile(r"""["']?,? ?[a-z]*+""")
_DIRECTIVES = words_of("auth_pass auth-pass bindpw rootpw wpa-psk")
_DECLARED = re.compile(r"(?:\b(?:ENV|(?i:setenv|setx)|fastcgi_param|set(?: -\w+)?) +\$?)$")
_CONNECTIVE = re.compile(r"(?:is|was|to|as|set|now|has|been|changed|reset):?|[a-z]+ed:|\([\w-]+\):|[|│→]|->")
_MOST_CONNECTIVES = 4


def _assignment(cursor: Cursor) -> None:
    before, name = read_name(cursor)
    joint = cursor.text[cursor.at : cursor.cue_end]
    cursor.pass_cue()
    if (found := secrecy_of(name)) is Secrecy.NONE:
        return
    # The placeholder of a named secret.
    if before.endswith("{{") and name + joint == "secret:":
        return
    if before.endswith("${") and joint == ":":
        default = cursor.peek(_DEFAULT)
        has_sign = default.startswith(("-", "="))
        # Spring's defaults have no sign.
        if found is not Secrecy.POSSIBLE and (
            has_sign or (default[:1].isalpha() and looks_handmade(default))
        ):
            hide(cursor, unquoted(cursor, default[has_sign:]), kind_of(found), int(has_sign))
        return
    sign = joint[-1] + cursor.skip(_REST_OF_SIGN)
    gap = cursor.skip(BLANKS)
    is_bare_colon = joint == sign == ":"
    if sign == "::" and gap and found is Secrecy.PASSWORD:
        # LDIF's sign for base64.
        hide_next(cursor, "password", looks_generated)
        return
    # Not a label: a scope, a file that grep names, a test's verdict.
    if sign in ("::", ":::") or (is_bare_colon and (before.endswith("/") or name == "PASS")):
        return
    # `PASSWORD= ls` and `token= user=bob` are empty.
    if gap and joint == sign == "=" and not cursor.peek(WORD).startswith(("'", '"')):
        if (
            _LINE_START.fullmatch(before)
            and looks_handmade(line := cursor.peek(REST_OF_LINE))
            and " " not in line
        ):
            hide_next(cursor, kind_of(found))
        return
    if cursor.sees("[") and cursor.peek(WORD)[:2] in ("[", '["', "['"):
        cursor.at += 1
        _list_item(found, cursor)
        return
    if cursor.sees("`") and not cursor.options.is_command and not _is_stray_backtick(cursor.peek(WORD)):
        _in_backticks(cursor, found, is_spaced=bool(gap))
        return
    continuation = cursor.peek(_CONTINUATION)
    if cursor.sees(("\r", "\n"), len(continuation)):
        cursor.at += len(continuation)
        has_own_line = not before.strip(' \t-"')
        next_line.read_next_line(found, len(before.rstrip('"')) if has_own_line else None, cursor)
        return

    value = read_value(cursor)
    is_comparison = sign.startswith("==") or joint.endswith("!=")
    if _is_other_setting(name, value.text):
        return
    if scheme := _SCHEME.match(value.text):
        hide(cursor, value.text[scheme.end() :], "token", scheme.end())
    elif found is Secrecy.POSSIBLE or (is_comparison and found is Secrecy.SECRET and value.quote):
        if _looks_secret(before, name, value) and (value.quote or not is_code(value.word)):
            hide(cursor, value.text, "secret")
    elif value.quote or value.text in cursor.options.weak_values:
        hide(cursor, value.text, kind_of(found))
    elif is_comparison or is_code(value.word):
        return
    elif gap:
        hide_spaced_value(cursor, before, name, sign, value)
    elif sign == ":":
        # As in `arn:aws:secretsmanager:…:secret:name`, or a match that grep found in a file called `token`.
        if not before.endswith(":") and (
            found is Secrecy.PASSWORD
            or looks_generated(value.text)
            or (before.endswith(("'", '"')) and looks_handmade(value.text))
        ):
            hide(cursor, value.text, kind_of(found))
    elif before.endswith(";") and not cursor.options.is_command:
        hide(cursor, _in_connection_string(cursor, value), kind_of(found))
    elif not _is_variable(value, is_spaced=False):
        hide(cursor, _with_later_words(cursor, before, name, value), kind_of(found))


def _is_other_setting(name: str, value: str) -> bool:
    """Whether the name has another meaning here: an APT pin, an HTML shortcut or a database of nsswitch.conf."""
    return (
        (name.lower() == "pin" and not value.isdigit())
        or (name.lower() == "accesskey" and len(value) == 1)
        or (name == "passwd" and value in _NAME_SERVICES)
    )


def _with_later_words(cursor: Cursor, before: str, name: str, value: Value) -> str:
    """Extends an unquoted value over the rest of a passphrase, as `env` or `docker inspect` prints one."""
    is_whole_item = before.endswith('"') or _LINE_START.fullmatch(before) is not None
    may_have_words = is_phrase_name(name) or (is_whole_item and name != "token")
    if cursor.options.is_command or not may_have_words or not value.text or value.text != value.word:
        return value.text
    later = cursor.peek(_LATER_WORDS, len(value.text))
    end = len(value.text) + len(later)
    if cursor.sees(("=", ":"), end) and is_phrase_name(name):
        # The last word is the next field's name.
        later = later.rpartition(" ")[0]
    elif cursor.peek(WORD, end)[:1] not in ("", '"', "#"):
        return value.text
    words = later.split()
    is_sentence = not name.isupper() and not is_phrase_name(name) and looks_handmade(value.text)
    if not words or words[0] in _PROGRAMS or is_sentence or is_message(later) or is_placeholder(value.text):
        return value.text
    return value.text + later.rstrip()


def _is_stray_backtick(word: str) -> bool:
    return not word.rstrip(",;)}").endswith("`") and looks_random(word)


def _in_backticks(cursor: Cursor, found: Secrecy, *, is_spaced: bool) -> None:
    """Masks a string in backticks (JavaScript, Go, Markdown), unless it looks like a shell substitution."""
    text = cursor.peek(_UP_TO_BACKTICK, 1)
    if not cursor.sees("`", 1 + len(text)) or _COMMAND.search(text):
        return
    is_string = is_spaced or (" " not in text and looks_handmade(text))
    if looks_generated(text) if found is Secrecy.POSSIBLE else is_string:
        hide(cursor, text, kind_of(found), 1)


def _list_item(found: Secrecy, cursor: Cursor) -> None:
    cursor.skip(WHITESPACE)
    if may_be_command(cursor):
        return
    value = read_value(cursor)
    end = cursor.at + len(value.text) + len(value.quote)
    has_next = value.quote and cursor.sees(",", end - cursor.at)
    is_key = cursor.sees(":", end - cursor.at)
    if value.quote and not is_key and is_secret_under(found, value.text):
        hide(cursor, value.text, kind_of(found))
    if has_next:
        cursor.at, cursor.then = end + 1, partial(_list_item, found)


def _looks_secret(before: str, name: str, labelled: Value) -> bool:
    value = labelled.text
    if labelled.quote and len(value) >= 32 and name.lower() != "key" and looks_random(value):
        return True
    if is_assignment(value):
        return False
    if is_uuid(value) or (value.isdigit() and len(value) >= 16):
        # In a log's fields these are ids. In a setting they are keys.
        is_setting = name.isupper() or _LINE_START.fullmatch(before.removesuffix('"')) is not None
        if is_setting and _CREDENTIAL.search(name):
            return True
    if name.upper().endswith("ERLANG_COOKIE"):
        return True
    if name.isupper() and "_" in name and not name.endswith("SESSION_ID"):
        return looks_generated(value) or (
            looks_handmade(value) and not value.islower() and not value.isupper()
        )
    if name.lower() in ("secret_id", "secret-id"):
        return len(value) == 36 or looks_generated(value)
    if name.lower() == "key" and not before.endswith(("?", "&")):
        return re.search(r"[:.]|/[a-z]{3,}/|^[a-z]+/", value) is None and looks_generated(value)
    return looks_generated(value)


def _is_variable(value: Value, *, is_spaced: bool) -> bool:
    """As in `connect(password=password)` and `self.token = auth_token`."""
    in_code = value.word.endswith((",", ")", ";")) or (is_spaced and "_" in value.text)
    return in_code and re.fullmatch(r"[A-Za-z_.]+", value.text) is not None and is_secret_name(value.text)


def _in_connection_string(cursor: Cursor, value: Value) -> str:
    if value.text != value.word or not value.text:
        return value.text
    field = cursor.peek(_UP_TO_SEMICOLON)
    is_closed = cursor.sees(";", len(field))
    return field if is_closed and re.fullmatch(r"\S+(?: \w+)+", field) else value.text


def hide_spaced_value(cursor: Cursor, before: str, name: str, sign: str, value: Value) -> None:
    """Masks an unquoted value after `name: ` or `name = `, where prose and code look much like settings."""
    kind = kind_of(secrecy_of(name))
    if _is_variable(value, is_spaced=True) or name.startswith("self.") or value.word in ("await", "new"):
        return
    # A parser's token, since no service issues a short word as one.
    if name == "token" and sign == "=" and re.fullmatch(r"[a-z_.]{1,12}", value.text):
        return
    if _ANNOTATED.search(before) and _IDENTIFIER.fullmatch(value.text):
        return
    if (
        sign != ":"
        and _IDENTIFIER.fullmatch(value.text)
        and (_DECLARATION.search(before) or value.word.endswith((";", ",")))
    ):
        return
    has_own_line = _LINE_START.fullmatch(before) is not None
    is_word = value.text.removeprefix("&").rstrip(".:?").isalpha() and not looks_handmade(value.text)
    if not has_own_line and not is_word and not next_line.BLOCK_SCALAR.fullmatch(value.word):
        if not value.text.endswith(":"):
            hide(cursor, value.text, kind)
        return

    line = cursor.peek(REST_OF_LINE)
    if next_line.BLOCK_SCALAR.fullmatch(line.rstrip()):
        cursor.at += len(line)
        cursor.then = partial(next_line.read_block_line, len(before), kind)
    elif (sign == ":" and _ANNOTATION.match(line)) or (sign == "=" and _EXPRESSION.match(line)):
        return
    elif has_own_line:
        text = line[: end.start()] if (end := _COMMENT_OR_FIELD.search(line)) else line
        if value.text != value.word or cursor.options.is_command:
            text = unquoted(cursor, text).rstrip()
        is_comment = text.startswith("#") and not looks_random(value.word)
        is_setting = is_phrase_name(name) or (name.isupper() and "_" in name)
        is_sentence = is_word and (is_message(text) if is_setting else is_prose(text))
        if not (is_sentence or is_comment or text.startswith(("{ ", "[ "))):
            hide(cursor, text, kind)
    elif is_phrase_name(name) and not is_prose(line):
        hide(cursor, _with_later_words(cursor, before, name, value), kind)
    elif not is_prose(value.text) and (
        sign != ":" or value.text != value.word or re.fullmatch(r"\S+(?:\s*|\s+[\w-]+[:=] ?\S+)", line)
    ):
        hide(cursor, value.text, kind)


def _literal_in_code(cursor: Cursor) -> None:
    """A string after a type or an operator: `token string = "x"`, `password.equals("x")`, `env.TOKEN || "x"`."""
    found = secrecy_of(_COMPARISON.sub("", read_name(cursor)[1]))
    is_assigned = cursor.pass_cue().rstrip().endswith(("=", "<-"))
    if found is Secrecy.NONE:
        return
    cursor.skip(BLANKS)
    text, quote, _ = read_value(cursor)
    if (
        quote
        and is_secret_under(found, text)
        and (is_assigned or looks_handmade(text) or looks_generated(text))
    ):
        hide(cursor, text, kind_of(found))


def _after_a_blank(cursor: Cursor) -> None:
    """`password x`, as in .netrc, SQL, a table or a sentence. Most such pairs are only prose."""
    before, name = read_name(cursor)
    found = secrecy_of(name)
    cursor.skip(BLANKS)
    if found in (Secrecy.NONE, Secrecy.POSSIBLE) or name.startswith("-") or name.endswith("."):
        return
    if name in ("PASS", "passwd", "proxy_pass") or before.endswith((" -e ", " --env ")):
        return
    if before.endswith(("/", "$")) and not _DECLARED.search(before):
        return
    word = cursor.peek(WORD)
    for _ in range(_MOST_CONNECTIVES):
        if not _CONNECTIVE.fullmatch(word):
            break
        cursor.at += len(word)
        cursor.skip(BLANKS)
        word = cursor.peek(WORD)
    if word.startswith(("=", ":", "-", "(")):
        return
    value = read_value(cursor)
    text = value.text
    if is_assignment(text) and not value.quote:
        return
    if name.lower() in _DIRECTIVES or _DECLARED.search(before):
        is_secret = not is_prose(text)
    elif found is Secrecy.SECRET:
        is_secret = looks_generated(text) and not is_code(value.word or text)
    elif name.lower() == "pass":
        # Mostly the verb.
        is_word = looks_handmade(text) and text[0].isalnum() and " " not in text and not is_code(value.word)
        is_verb = _PASS_AS_VERB.search(before + name) and cursor.peek(_NEXT_WORD, len(text))[-1:].isalpha()
        is_secret = is_word and not is_verb
    else:
        is_secret = bool(value.quote) or (looks_handmade(text) and not is_code(value.word))
    if is_secret or (text in cursor.options.weak_values and not is_prose(text)):
        hide(cursor, text if value.quote else text.removesuffix("."), kind_of(found))


def _spoken_passphrase(cursor: Cursor) -> None:
    """`The passphrase is a b c`, and `ssl_passphrase a b c`."""
    cursor.pass_cue()
    if cursor.options.is_command:
        return
    line = cursor.peek(REST_OF_LINE).rstrip(". ")
    words = line.split()
    if len(words) >= 3 and all(word.isalnum() and not is_prose(word) for word in words):
        hide(cursor, line, "password")


def _directive(cursor: Cursor) -> None:
    """Masks the word after a directive that always takes a password, even an all-lowercase one."""
    cursor.pass_cue()
    cursor.skip(BLANKS)
    hide_next(cursor, "password", lambda value: not is_prose(value) and not value.startswith("="))


_SURE_LABEL = (
    r"(?i:pass(?:word|wd|phrase|code)?|pwd?|psk|secret|token"
    r"|(?:api|access|secret|private|license)[_-]?key|\bkey)"
)
# Keeps the rule from running at each "Failed password for" in a log.
_NO_PLAIN_WORD = r"(?:[a-z]*(?:[^a-z\s]|[\r\n]|$)|(?:is|was|to|as|has|set|changed|reset) )"

_TYPE = r"(?:: ?[&A-Za-z][\w.\[\]<>?]*(?: \| \w+| str)?| +(?:As |constant )?(?i:string|text|n?varchar2?(?:\(\w+\))?))"
_CONVERSION = (
    r"(?: \[\]byte)? ?:?= ?(?:\[\]byte|new String|SecretStr|Secret(?:String)?::(?:new|from)|String::from)\("
)
_OPERATOR = r" (?:<-|<>|-?eq|-?ne|\|\||\?\?|\?:|or)|\.(?:[Ee]quals|compareTo)\("

RULES = (
    Rule(rf"{LABEL}(?:{QUOTE})?\]?[ \t]*(?::|(?:[?+!]|\?\?|\|\|| \.)?=)", _assignment),
    Rule(
        rf"{LABEL}(?:(?:{_TYPE}|\[\w*\]) *:?=|{_CONVERSION}|(?:{QUOTE})?[\])]?(?:{_OPERATOR}))",
        _literal_in_code,
    ),
    Rule(r"[Pp]assphrase is |(?m:^)[ \t]*\w+_passphrase[ \t]+", _spoken_passphrase),
    *next_line.RULES,
    Rule(rf"{_SURE_LABEL}[ \t]+{_NO_PLAIN_WORD}", _after_a_blank),
    Rule(r"\b(?:requirepass|masterauth|login[ \t]+\S+\s+password|r[ow]community)[ \t]", _directive),
)
