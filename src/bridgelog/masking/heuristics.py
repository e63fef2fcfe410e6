"""Judges from a value alone whether it is a secret, or a placeholder, a path, code or prose."""

import re

from bridgelog.masking.marker import MARKER_PREFIX
from bridgelog.masking.names import words_of

_STATES = words_of(
    """absent allow always any ask auto basic bearer bool boolean bytes configured denied deny disable disabled empty
    enabled error expired fail failed false filtered found hidden include incorrect int invalid masked md5 missing
    n/a never nil no none not null number off ok omitted on opaque optional passed present prompt provided redacted
    removed required revoked same-origin scram-sha-256 sensitive set str string success tbd text todo true
    undefined unknown unset valid varchar yes"""
)
_MESSAGE_WORDS = _STATES | words_of(
    """already argument arguments authentication cannot changed command could description enter field files flag
    instead must option options parameter parameters please respectively should sorry switch unable unchanged
    updated value"""
)
_PROSE = _MESSAGE_WORDS | words_of(
    """a after an and are as at be been by can does for from has have if in is it may of or such that the this to
    too was when will with without you your"""
)
_PLACEHOLDER = re.compile(
    r"""
    [\W_]{1,3} | [*•#.?_-]+ | x{3,} | \d{1,3} | -\d+ | \d+(?:ms|[smhd]) | [\w-]{0,8}\*{3,}[\w-]{0,4}
    | <[^<>]*>(?:`.*)? | <[a-z_-]+ | \[?\{\\*["'].* | \d+[ ]bytes | 0x[0-9a-f]{1,16}
    | [\^~v]?(?:\d:)?\d{1,3}(?:\.\d{1,3})+(?:[+~-](?!.*[a-z0-9]{13})[\w.+~-]{1,32})?
    | &(?:lt|\#x3c|\#60);.* | \#[0-9a-f]{6} | n?(?:var)?char2?\(\d+\) | id_(?:rsa|ecdsa|ed25519)
    | [a-z-]+-(?:tls|cert|creds|credentials)
    | \{\{.* | \{%.* | <%.* | [#%]\{.* | \{[a-z_.]*(?:![rs])?\}? | %(?:\(\w+\))?[sdvq] | %[a-z_]+% | %env\(.*
    | [(\[*_]+(?:redacted|hidden|filtered|sensitive|none|null|empty|not|unset|set|known|masked|removed)\b.*
    | your[_ -][a-z_ -]+ | [a-z_-]+[_-]here | \$\d | @@?[a-z_]+@@? | -----BEGIN.* | !(?:vault|ref|sub|secret|env)\b.*
    | [a-z][a-z0-9+]*://.* | arn:aws.* | (?:vault|env|file|ref\+\w+):.* | \d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]*)?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PATH = re.compile(
    r"(?:~|\.{1,2})?(?:/[\w.@-]*)+|[A-Za-z]:\\.*|[\w./-]+\.(?:pem|key|crt|json|txt|p12|jks|ya?ml)"
)
_PART = r"(?:[A-Za-z]++\d{0,4}+){1,2}+"
_CALL = re.compile(
    r"(?:[a-z_][A-Za-z_]*+|(?:[A-Z][a-z]++)++|ENV)(?:(?:\.|::|->)\w++)*+"
    r"""[(\[](?:["'$:)\]]|[A-Za-z_.]*+(?:[(),=\[\]]|->|$)|\d+[)\]](?:[,;]?$|[.\[,])|\d,$)"""
    # A name of several parts is a function's, whatever its arguments are.
    rf"|_*+{_PART}(?:(?:_++|\._*+|::|->){_PART})++[(\[]"
)
_ATTRIBUTE = re.compile(
    r"(?:self|this|os|process|config|conf|cfg|settings|env|var|local|data|module|args|opts|options|req|request"
    r"|params|secrets|user|form|Rails|random_password|cls|ctx|props|\w+Type)(?:\.[A-Za-z_]\w*)+!?"
    r"|[a-z_]+(?:(?:->|::)[A-Za-z_]+)+"
)
_TYPE = re.compile(
    r"(?:Uint|Int|Float)\d+Array\b|(?:[A-Z][a-z]+)+<[A-Za-z]+(?:[>,<]|$)|\([a-z_]\w*\??:$|\((?:await|new)$"
    r"|(?:[a-z]+\.)*[A-Za-z]*(?:Key|Token|Types?|Buffer|String|Str|Bytes|Info|Result|Function)[,;)]+:?$"
    r"|&?[a-z]\w*\.(?:[A-Z][a-z]+)+\{$|(?:\[\]byte|(?:[A-Z][a-z]+)+)\(b?[\"']"
    # A declared pointer or reference.
    r"|[*&]{1,2}(?:\)[A-Za-z]+_|[a-z][A-Za-z]{3,}(?:\((?:[a-z]+|\);)?$|[),;]+$)|[A-Za-z]{3,}_[A-Za-z]{3})"
    # An object as Java prints it.
    r"|(?:(?:[a-z]\w*\.)+[A-Z][\w$]+|\[[BC])@[0-9a-f]{5,8}\b|(?:[A-Z][a-z]+)+\{[0-9a-f]{5,8}$"
)
_RUNS = re.compile(r"[A-Z][a-z]{2,}|[a-z]+|[A-Z]+|\d+")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_IDENTIFIER = re.compile(
    r"[a-z0-9]++(?:[-_.:/@=,]++[a-z0-9]++)++|[A-Z0-9]++(?:[-_./][A-Z0-9]++)++|(?:[A-Z]?[a-z]++)++\d?"
    r"|(?:[A-Z]{1,8}[a-z]{3,}+){2,}+(?:\[.*)?"
)
_LONG_MIX = re.compile(r"(?=[a-zA-Z]{0,15}\d)(?=\d{0,15}[a-zA-Z])[a-zA-Z0-9]{16}")
_PASSWORD = re.compile(r"(?!v?\d+[.-])(?=.*[a-z])(?=.*\d)(?=.*[A-Z!#%^*])[\w!@#$%^&*+?~.-]{8,64}", re.ASCII)
_CASE_CHANGES = re.compile(r"[a-z0-9][A-Z]")
# Only this much of a value is examined, since in a run of labels each has all the others for its value.
_SAMPLE_LENGTH = 128


def is_placeholder(value: str) -> bool:
    """Whether it is a status word, a placeholder, a path or a marker, rather than a secret."""
    return (
        not value.strip()
        or value.lower().rstrip(".,!):") in _STATES
        or MARKER_PREFIX in value
        or (_PLACEHOLDER.fullmatch(value) is not None and not (value[0] in "<{%#" and looks_random(value)))
        or is_path(value)
    )


def is_path(value: str) -> bool:
    # One base64 value in 64 starts with a slash.
    return _PATH.fullmatch(value) is not None and len(_CASE_CHANGES.findall(value)) < 4


def is_code(text: str) -> bool:
    """Whether unquoted text starts with an expression or a type, such as `os.environ["X"]` or `get_token()`."""
    is_like_code = _CALL.match(text) or _ATTRIBUTE.fullmatch(text.rstrip(",;)}"))
    return bool(_TYPE.match(text) or (is_like_code and not looks_random(re.split(r"""\(\w?["']""", text)[0])))


def is_prose(text: str) -> bool:
    return _starts_with_any(text, _PROSE)


def is_message(text: str) -> bool:
    """A stricter test than `is_prose`, since a passphrase may be a sentence too."""
    return _starts_with_any(text, _MESSAGE_WORDS)


def _starts_with_any(text: str, known: frozenset[str]) -> bool:
    words = [word.strip(".,:;!?()") for word in text.lower().split(maxsplit=4)]
    return bool(words) and words[0].isalpha() and not known.isdisjoint(words[:4])


def is_uuid(value: str) -> bool:
    return _UUID.fullmatch(value) is not None


def is_assignment(text: str) -> bool:
    """Whether it has an `=` other than base64's padding."""
    return "=" in text.rstrip("=")


def looks_handmade(value: str) -> bool:
    """Whether it mixes letters with digits, signs or odd capitals, as a password that a person chose does."""
    core = value.strip(".,:;!?()[]")[:_SAMPLE_LENGTH]
    has_letter = any(map(str.isalpha, core))
    return (
        len(core) >= 6 and has_letter and re.search(r"[\d!@#$%^&*+]|[A-Z]{2}[-_]?[a-z]{2}", core) is not None
    )


def looks_like_a_password(value: str) -> bool:
    """A stricter test for a value with no label, which also excludes tags, versions, groups and code."""
    return _PASSWORD.fullmatch(value) is not None


def looks_random(value: str) -> bool:
    """Whether small letters, capitals and digits alternate too often for words, whatever signs are between them."""
    sample = value[:_SAMPLE_LENGTH]
    runs = _RUNS.findall(sample)
    has_both_cases = sample.lower() != sample != sample.upper()
    return has_both_cases and len(runs) >= 6 and 2 * len(runs) > sum(map(len, runs))


def looks_generated(value: str) -> bool:
    """Whether it looks random, as a key or a token does, rather than like a name or an identifier."""
    if len(value) < 10 or " " in value or is_uuid(value):
        return False
    if len(value) > _SAMPLE_LENGTH:
        value = value[:_SAMPLE_LENGTH].rstrip("-_.:/@=,")
    if _IDENTIFIER.fullmatch(value):
        return len(_CASE_CHANGES.findall(value)) > 5 or _LONG_MIX.search(value) is not None
    return looks_handmade(value) or len(_CASE_CHANGES.findall(value)) > 3


_SHORTEST = 6
_LONGEST_WORD = 8

_COMMON_WORDS = words_of(
    """
    123456 1234567 12345678 123456789 administrator ansible backup centos changeme cluster config database
    debian default deploy developer development docker elastic example fedora grafana jenkins kubernetes
    localhost manager mariadb master mongodb monitor operator oracle password postgres postgresql private
    production public qwerty rabbitmq raspberry reader readonly replica secret server service sqlite staging
    support system testing ubuntu vagrant welcome windows wordpress
    """
)


def is_weak(value: str) -> bool:
    """Whether a value is too short or common to mask everywhere: that would wreck the output, and reveal the value."""
    return len(value) < _SHORTEST or value.lower() in _COMMON_WORDS


def is_plain_word(value: str) -> bool:
    """Whether a value is a short word or number. It can occur inside a longer one, so it is masked only whole."""
    return len(value) <= _LONGEST_WORD and (value.isdigit() or (value.isalpha() and value.islower()))
