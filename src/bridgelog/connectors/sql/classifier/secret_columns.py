"""Finds which columns of a query's result hold secrets, through aliases, expressions, subqueries and whole rows."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import sqlglot
from sqlglot import exp

from bridgelog.connectors.sql.classifier.queries import QUERIES, main_verb
from bridgelog.connectors.sql.classifier.remembering import remembered
from bridgelog.connectors.sql.classifier.tokens import Dialect, Phrase, scan, unquoted

# Its warnings quote the SQL.
logging.getLogger("sqlglot").disabled = True

# These give a count or a truth value, whatever they are given.
_OPAQUE = (exp.Count, exp.Predicate, exp.Length, exp.Exists, exp.Where)
_MAX_RENAMINGS = 20


def traced(
    sql: str, dialect: Dialect, is_secret: Callable[[str], bool], columns: Sequence[str]
) -> frozenset[int] | None:
    """None when the statement cannot be followed."""
    try:
        tree = sqlglot.parse_one(sql, read="postgres" if dialect == "postgresql" else dialect)
        return _Trace(is_secret).positions(tree, columns)
    except Exception:
        # sqlglot raises more than its own errors, and they quote the SQL.
        return None


def _branches(query: exp.Expr) -> list[list[exp.Expr]]:
    """The select list of each side of a union."""
    if isinstance(query, exp.SetOperation):
        return _branches(query.this) + _branches(query.expression)
    if isinstance(query, exp.Subquery | exp.CTE | exp.Lateral):
        return _branches(query.this)
    source = query if isinstance(query, exp.Select) else query.args.get("returning")
    return [source.expressions] if source else []


class _Trace:
    def __init__(self, is_secret: Callable[[str], bool]) -> None:
        self._is_named_secret = is_secret
        # The names given to secrets anywhere in the statement. Scopes are ignored, which can only mask more.
        self._aliases: set[str] = set()

    def positions(self, tree: exp.Expr, columns: Sequence[str]) -> frozenset[int] | None:
        sources = list(tree.find_all(exp.Subquery, exp.CTE, exp.Lateral, exp.Table, exp.Unnest, exp.Values))
        for _ in range(_MAX_RENAMINGS):
            before = len(self._aliases)
            for source in sources:
                self._learn(source)
            if len(self._aliases) == before:
                return frozenset(self._secret_among(tree, columns)) if _branches(tree) else None
        return None

    def _learn(self, source: exp.Expr) -> None:
        names = source.alias_column_names
        if branches := _branches(source):
            names = names + [each.output_name for each in branches[0][len(names) :]]
            found = [names[at] for at in self._secret_among(source, names)]
            # The server names such a column, or the table's name stands for the whole row.
            found += [source.alias] * bool(found) + ["*"] * ("" in found)
        else:
            # Unless they are named here, a function names its own columns, as `json_each` does `value`.
            given = [source.alias, *(names or ["*", "value"])]
            found = given if not source.name and self._reveals(source) else []
        self._aliases.update(name.lower() for name in found if name)

    def _secret_among(self, query: exp.Expr, columns: Sequence[str]) -> set[int]:
        found: set[int] = set()
        for outputs in _branches(query):
            stars = [at for at, output in enumerate(outputs) if output.is_star]
            # What a star adds moves everything after it.
            shift = len(columns) - len(outputs)
            for at, output in enumerate(outputs):
                first = at + shift if stars and at > stars[-1] else at
                last = at + shift if stars and at >= stars[0] else at
                places = range(max(first, 0), min(last + 1, len(columns)))
                if output.is_star:
                    found.update(
                        place for place in places if "*" in self._aliases or self._is_secret(columns[place])
                    )
                elif self._reveals(output):
                    found.update(places)
        return found

    def _is_secret(self, name: str) -> bool:
        return name.lower() in self._aliases or self._is_named_secret(name)

    def _reveals(self, node: exp.Expr) -> bool:
        if isinstance(node, _OPAQUE):
            return False
        if isinstance(node, exp.Column):
            return self._is_secret(node.table if node.is_star else node.name)
        if isinstance(node, exp.JSONPathKey):
            return self._is_secret(node.name)
        if isinstance(node, exp.Window):
            return self._reveals(node.this)
        return any(
            map(self._reveals, node.expressions if isinstance(node, exp.Select) else node.iter_expressions())
        )


# Parsing takes about a second for this much.
_LONGEST_PARSED = 100_000


def secret_positions(
    sql: str, dialect: Dialect, is_secret: Callable[[str], bool], columns: Sequence[str]
) -> frozenset[int]:
    if not any(map(is_secret, _sources_named(sql, dialect))):
        return frozenset(at for at, name in enumerate(columns) if is_secret(name))
    # Imported here because sqlglot takes long to load, and most queries name no secret.

    named = frozenset(at for at, name in enumerate(columns) if name.isidentifier() and is_secret(name))
    found = traced(sql, dialect, is_secret, columns) if len(sql) <= _LONGEST_PARSED else None
    return frozenset(range(len(columns))) if found is None else named | found


@remembered
def _sources_named(sql: str, dialect: Dialect) -> frozenset[str]:
    """The names and JSON keys that the statement's rows may be made from."""
    phrase = Phrase([token for token in scan(sql, dialect) if token.kind != "comment"], dialect)
    if phrase[main_verb(phrase)] not in QUERIES and not phrase.has("RETURNING"):
        return frozenset()
    return frozenset(
        unquoted(token)
        for at, token in enumerate(phrase.tokens)
        if phrase.is_name(at) or (token.kind == "string" and phrase[at - 1] == ">")
    )


# These keep the columns' names as keys, by which the secrets are then masked.
_TO_JSON = {"ROW_TO_JSON", "TO_JSON", "TO_JSONB", "JSON_AGG", "JSONB_AGG"}
_DROPS_KEYS = {"JSON_EACH", "JSON_EACH_TEXT", "JSONB_EACH", "JSONB_EACH_TEXT"}
_AFTER_SOURCES = {"WHERE", "GROUP", "HAVING", "ORDER", "SELECT", "SET", "RETURNING", "WINDOW"}
_NO_ALIAS = _AFTER_SOURCES | {
    *(
        "ON",
        "USING",
        "JOIN",
        "LEFT",
        "RIGHT",
        "FULL",
        "INNER",
        "CROSS",
        "NATURAL",
        "ONLY",
        "LATERAL",
        "VALUES",
    ),
    *("LIMIT", "OFFSET", "FETCH", "FOR", "UNION", "INTERSECT", "EXCEPT", "TABLESAMPLE"),
}


class WholeRows(NamedTuple):
    # What the rows are called, and every table that they may come from.
    names: frozenset[str]
    tables: frozenset[str]


@remembered
def whole_rows(sql: str, dialect: Dialect) -> WholeRows:
    phrase = Phrase([token for token in scan(sql, dialect) if token.kind != "comment"], dialect)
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
    used = {
        _name(phrase, at)
        for at in range(len(phrase.keys))
        if at not in declared and _is_value(phrase, at) and not (keeps_keys and _becomes_json(phrase, at))
    }
    return WholeRows(frozenset(used & {_name(phrase, at) for at in declared}), frozenset(tables))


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
        elif key in ("FROM", "JOIN", "UPDATE", "INTO") or (key == "," and in_list[-1]):
            in_list[-1] = True
            starts.append(at + 1 + (phrase[at + 1] in ("ONLY", "LATERAL")))
    return starts


def _is_value(phrase: Phrase, at: int) -> bool:
    if not phrase.is_name(at) or phrase[at - 1] in (".", "AS") or _is_defined(phrase, at):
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
