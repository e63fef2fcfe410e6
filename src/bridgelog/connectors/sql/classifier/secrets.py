"""Finds the secrets that a statement may return: by a column's name, a table's name, or the name of a setting.

A setting is a row with a label in one column and a value in another, as in `settings(name, value)`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from bridgelog.connectors.sql.classifier.sources import returns_data, table_names
from bridgelog.connectors.sql.classifier.tokens import Phrase, unquoted
from bridgelog.masking.names import Secrecy, is_secret_column, secrecy_of, snake_case

_SECRET_TABLE = re.compile(r"(?:\w+_)?(?:credential|vault|keystore|keyring)")
_SETTINGS_TABLE = re.compile(
    r"(?:\w+_)?(?:setting|config|configuration|conf|option|preference|pref|propert(?:y|ie)|parameter|param|variable"
    r"|var|env|kv|key_value|usermeta)s?(?:_(?:data|store|values?|entry|entries|items?))?"
)
# The server's own settings. Few are secret, and those have a name that says so.
_SERVER_SETTINGS = re.compile(r"pg_\w+|(?:global|session|system|persisted)_variables")
_ACCOUNTS_TABLE = re.compile(
    r"(?!pg_)(?:\w+_)?(?:user|account|admin|login|member|client|session|webhook|integration)s?"
    r"|pg_(?:shadow|authid|user_mappings?)|global_priv"
)
_VALUE_COLUMN = re.compile(r"(?:\w+_)?(?:value|val)|value_(?!type)\w+|v|setting|data|content|payload")
_KEY_COLUMN = re.compile(r"(?:\w+_)?(?:key|hash|digest|code|ciphertext|plaintext|encrypted)")
_LABEL_COLUMN = re.compile(
    r"(?:\w+_)?(?:name|key)|k|var|variable|param|parameter|option|property|path|setting"
)
_LONGEST_LABEL = 100
_MOST_LABEL_WORDS = 3


def is_secret_label(text: object) -> bool:
    """Whether a value names a secret, as a setting's name, a LIKE pattern or a JSON path may."""
    if not isinstance(text, str) or len(text) > _LONGEST_LABEL or text.count(" ") >= _MOST_LABEL_WORDS:
        return False
    # `stripe_key` is a secret, though `key` alone says nothing.
    is_key = snake_case(text).endswith("_key") and secrecy_of(text) is Secrecy.POSSIBLE
    return is_key or is_secret_column(text)


def is_label_column(name: str) -> bool:
    return bool(_LABEL_COLUMN.fullmatch(snake_case(name)))


def is_value_column(name: str) -> bool:
    return "(" not in name and bool(_VALUE_COLUMN.fullmatch(snake_case(name)))


def may_be_count(name: str) -> bool:
    """Whether a number in a column of this name is no secret: `pass` is also the opposite of `fail`."""
    return snake_case(name).rpartition("_")[2] == "pass"


def _is_secret_table(name: str) -> bool:
    singular = snake_case(name).removesuffix("s")
    return is_secret_column(singular) or bool(_SECRET_TABLE.fullmatch(singular))


@dataclass(frozen=True, slots=True)
class Labels:
    """What a statement's tables and literals say about the values in its result."""

    # It reads a table such as `api_keys`.
    secret_table: bool = False
    # It reads a table such as `users`, which usually has a secret column.
    accounts_table: bool = False
    # How many times it reads an application's table of settings.
    settings_tables: int = 0
    # A literal or a parameter names a secret.
    names_secret: bool = False
    # It picks its rows by their exact names.
    names_rows: bool = False
    # It is a join that may put one row's name beside another row's value.
    mixes_rows: bool = False

    @property
    def may_show_secret_setting(self) -> bool:
        return self.names_secret or (self.settings_tables > 0 and not self.names_rows)

    def with_parameters(self, params: Sequence[object]) -> "Labels":
        values = (value for each in params for value in (each if isinstance(each, list) else [each]))
        return replace(self, names_secret=self.names_secret or any(map(is_secret_label, values)))

    def is_table_secret(self, column: str) -> bool:
        """Whether a column of this name holds the secret of a table such as `api_keys`."""
        if not self.secret_table or "(" in column:
            return False
        name = snake_case(column)
        return is_value_column(column) or (
            bool(_KEY_COLUMN.fullmatch(name)) and not name.startswith(("public_", "status_", "error_"))
        )


def labels_of(phrase: Phrase) -> Labels:
    if not returns_data(phrase):
        return Labels()
    tables = table_names(phrase)
    names = list(map(snake_case, tables))
    return Labels(
        any(map(_is_secret_table, tables)),
        any(map(_ACCOUNTS_TABLE.fullmatch, names)),
        sum(bool(_SETTINGS_TABLE.fullmatch(name)) and not _SERVER_SETTINGS.fullmatch(name) for name in names),
        any(map(is_secret_label, _strings(phrase))),
        len(tables) == 1 and _names_rows(phrase),
        len(tables) > 1 and _mixes_rows(phrase),
    )


def _strings(phrase: Phrase) -> Iterator[str]:
    """The literals, except for one that is ruled out, as in `name NOT LIKE '%password%'`."""
    for at, token in enumerate(phrase.tokens):
        is_text = token.kind == "string" or (phrase.dialect == "sqlite" and token.text[0] == '"')
        operator = phrase[at - 2], phrase[at - 1]
        if is_text and operator not in (("<", ">"), ("!", "="), ("NOT", "LIKE"), ("NOT", "ILIKE")):
            # An array's literal or a regular expression may hold several names.
            yield from re.split("[,|]", unquoted(token), maxsplit=_LONGEST_LABEL)


def _mixes_rows(phrase: Phrase) -> bool:
    """Whether a value in the select list, such as `s.value`, lacks a label from its own table, such as `s.name`."""
    labelled: set[str] = set()
    values: set[str] = set()
    for at in takewhile(lambda at: phrase[at] != "FROM", range(len(phrase.keys))):
        table = phrase[at - 2] if phrase[at - 1] == "." else ""
        name = unquoted(phrase.tokens[at])
        if phrase[at] == "*" or is_label_column(name):
            labelled.add(table)
        elif is_value_column(name):
            values.add(table)
    return not values <= labelled


def _names_rows(phrase: Phrase) -> bool:
    """Whether it is one query with `name = 'x'` or `name IN ('x', 'y')`, and nothing that could add other rows."""
    keys = phrase.keys
    if "WHERE" not in keys or keys.count("SELECT") != 1 or {"OR", "NOT", "CASE"}.intersection(keys):
        return False
    return any(
        phrase[at + 1] in ("=", "IN")
        and phrase[at + 2 + (phrase[at + 2] == "(")] in ("<string>", "<parameter>")
        and is_label_column(unquoted(phrase.tokens[at]))
        for at in range(keys.index("WHERE"), len(keys))
    )
