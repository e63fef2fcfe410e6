"""Finds, from a statement's tokens, the names and the whole rows that its result may be made from."""

from typing import NamedTuple

from bridgelog.connectors.sql.classifier.queries import QUERIES, main_verb
from bridgelog.connectors.sql.classifier.tokens import Phrase, unquoted

# These keep the columns' names as keys, by which the secrets are then masked.
_TO_JSON = {"ROW_TO_JSON", "TO_JSON", "TO_JSONB", "JSON_AGG", "JSONB_AGG"}
_DROPS_KEYS = {"JSON_EACH", "JSON_EACH_TEXT", "JSONB_EACH", "JSONB_EACH_TEXT"}
_AFTER_SOURCES = {"WHERE", "GROUP", "HAVING", "ORDER", "SELECT", "SET", "RETURNING", "WINDOW"}
_NO_ALIAS = _AFTER_SOURCES | {
    *("ON", "USING", "JOIN", "LEFT", "RIGHT", "FULL", "INNER", "CROSS", "NATURAL", "ONLY", "LATERAL"),
    *("VALUES", "LIMIT", "OFFSET", "FETCH", "FOR", "UNION", "INTERSECT", "EXCEPT", "TABLESAMPLE"),
}


class WholeRows(NamedTuple):
    # What the rows are called, and every table that they may come from.
    names: frozenset[str]
    tables: frozenset[str]


def whole_rows(phrase: Phrase) -> WholeRows | None:
    """The tables and aliases that PostgreSQL would read as one value, as in `SELECT u FROM users u`."""
    if phrase.dialect != "postgresql":
        return None
    tables, declared = set(), set()
    for at in _sources(phrase):
        if phrase.is_name(at):
            while phrase[at + 1] == "." and phrase.is_name(at + 2):
                at += 2
            tables.add(_name(phrase, at))
            declared.add(at)
        elif phrase[at + 1] not in ("SELECT", "WITH", "TABLE"):
            continue
        alias = phrase.past(at) + (phrase[phrase.past(at)] == "AS")
        if phrase.is_name(alias) and phrase[alias] not in _NO_ALIAS:
            declared.add(alias)
    keeps_keys = _DROPS_KEYS.isdisjoint(phrase.keys)
    row_names = {_name(phrase, at) for at in declared}
    used = frozenset(
        name
        for at, token in enumerate(phrase.tokens)
        if token.kind in ("word", "name")
        and (name := _name(phrase, at)) in row_names
        and at not in declared
        and _is_value(phrase, at)
        and not (keeps_keys and _becomes_json(phrase, at))
    )
    return WholeRows(used, frozenset(tables)) if used else None


def _sources(phrase: Phrase) -> list[int]:
    """Where each table or subquery that is read or changed starts."""
    starts = []
    # For each open parenthesis, whether a comma there is followed by a table.
    in_list = [False]
    for at, key in enumerate(phrase.keys):
        if key == "(":
            in_list.append(False)
        elif key == ")" and len(in_list) > 1:
            in_list.pop()
        elif key in _AFTER_SOURCES:
            in_list[-1] = False
        elif key in ("FROM", "JOIN", "UPDATE", "INTO", "TABLE", "COPY") or (key == "," and in_list[-1]):
            in_list[-1] = True
            starts.append(at + 1 + (phrase[at + 1] in ("ONLY", "LATERAL")))
    return starts


def _is_value(phrase: Phrase, at: int) -> bool:
    if phrase[at - 1] in (".", "AS") or _is_defined(phrase, at):
        return False
    if phrase[at + 1] == ".":
        # In a select list, `u.*` gives columns with their names.
        return phrase[at + 2] == "*" and (phrase[at - 1] == "(" or phrase[at + 3] == "::")
    return True


def _is_defined(phrase: Phrase, at: int) -> bool:
    """A function, or the table of a `WITH` clause."""
    return phrase[at + 1] == "(" or (
        phrase[at + 1] == "AS" and phrase[at + 2] in ("(", "MATERIALIZED", "NOT")
    )


def _becomes_json(phrase: Phrase, at: int) -> bool:
    return phrase[at - 1] == "(" and phrase[at - 2] in _TO_JSON and phrase[at + 1] != "::"


def _name(phrase: Phrase, at: int) -> str:
    token = phrase.tokens[at]
    return token.text.lower() if token.kind == "word" else unquoted(token)


def returns_data(phrase: Phrase) -> bool:
    return phrase[main_verb(phrase)] in QUERIES | {"COPY"} or "RETURNING" in phrase.keys


def table_names(phrase: Phrase) -> list[str]:
    """The tables that it reads or changes, without their schemas, once for each use."""
    names = []
    for at in _sources(phrase):
        while phrase[at + 1] == "." and phrase.is_name(at + 2):
            at += 2
        if phrase.is_name(at):
            names.append(unquoted(phrase.tokens[at]))
    return names


def source_names(phrase: Phrase) -> frozenset[str]:
    """The names and JSON keys that the statement's rows may be made from."""
    if not returns_data(phrase):
        return frozenset()
    return frozenset(
        unquoted(token)
        for at, token in enumerate(phrase.tokens)
        if token.kind in ("word", "name") or (token.kind == "string" and phrase[at - 1] == ">")
    )
