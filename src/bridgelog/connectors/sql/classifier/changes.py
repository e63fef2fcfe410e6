"""Describes a statement for rules, approval cards and the code that runs it."""

import re
from collections.abc import Hashable

from bridgelog.connectors.sql.classifier.queries import CHANGES, main_verb
from bridgelog.connectors.sql.classifier.tokens import Phrase, unquoted

GRAVE_VERBS = CHANGES | {"DROP", "TRUNCATE", "ALTER"}
_KINDS = re.compile(
    "TABLES?|INDEX|VIEW|SEQUENCE|SCHEMA|DATABASE|FUNCTION|PROCEDURE|TRIGGER|EVENT|TYPE|EXTENSION|ROLE|USER|POLICY"
)
_FILLERS = re.compile(
    "INTO|FROM|ONLY|OR|REPLACE|IGNORE|ABORT|FAIL|ROLLBACK|LOW_PRIORITY|HIGH_PRIORITY|DELAYED|QUICK|IF|NOT|EXISTS"
    "|UNIQUE|TEMP|TEMPORARY|UNLOGGED|MATERIALIZED|VIRTUAL|CONCURRENTLY|FULL|VERBOSE|FREEZE|ANALYZE"
)
_NOT_COLUMNS = frozenset(
    {"TRUE", "FALSE", "NULL", "UNKNOWN", "NOT", "IS", "IN", "LIKE", "BETWEEN", "SELECT", "EXISTS"}
)
_QUERIES = ("SELECT", "WITH", "VALUES")
_VALUE = r"(- )?<(number|string|parameter)>( :: \w+)?"
_EQUALS_VALUES = re.compile(rf"= {_VALUE}|IN \( {_VALUE}( , {_VALUE})* \)")
# Beside these, an AND may not join two conditions that must both hold. MySQL's `||` is an OR.
_HIDES_AND = ("BETWEEN", "CASE", "XOR", "|", "[", ":")
_AUTOCOMMIT_ONLY = {
    "postgresql": re.compile(
        r"(VACUUM|ALTER SYSTEM|DISCARD ALL|(COMMIT|ROLLBACK) PREPARED|(CREATE|DROP) (DATABASE|TABLESPACE)"
        r"|(CREATE|ALTER|DROP) SUBSCRIPTION|ALTER DATABASE \S+ SET TABLESPACE|CLUSTER( VERBOSE)?$"
        r"|(CREATE( UNIQUE)?|DROP) INDEX CONCURRENTLY|REINDEX .*\b(CONCURRENTLY|DATABASE|SYSTEM|SCHEMA)"
        r"|ALTER TABLE .* DETACH PARTITION \S+( \. \S+)? CONCURRENTLY)\b"
    ),
    "mysql": re.compile(r"(XA|SET (GLOBAL|PERSIST) GTID_\w+|SET (SESSION )?SQL_LOG_BIN)\b"),
    "sqlite": re.compile(
        r"(VACUUM|ATTACH|DETACH|PRAGMA (\S+ \. )?((JOURNAL_MODE|FOREIGN_KEYS|SYNCHRONOUS) .|WAL_CHECKPOINT\b))"
    ),
}
_COMMITS_IN_MYSQL = re.compile(
    r"((CREATE|DROP)(?! TEMPORARY| PREPARE)|ALTER|RENAME|TRUNCATE|GRANT|REVOKE|SET (PASSWORD|DEFAULT ROLE)|LOCK|UNLOCK"
    r"|ANALYZE|CHECK|OPTIMIZE|REPAIR|FLUSH|RESET|CACHE|LOAD INDEX|INSTALL|UNINSTALL|CHANGE|STOP"
    r"|START(?! TRANSACTION))\b"
)


def words_of(phrase: Phrase) -> tuple[str, ...]:
    """The verb, the kind of object, and its name if the statement has just one."""
    at = main_verb(phrase)
    words = [phrase[at]]
    if words[0] in ("SELECT", "VALUES", "SHOW", "EXPLAIN"):
        return tuple(words)
    at += 1
    while _FILLERS.fullmatch(phrase[at]) or (
        len(words) == 1 and words[0] not in CHANGES and _KINDS.fullmatch(phrase[at])
    ):
        words += [phrase[at]] * bool(_KINDS.fullmatch(phrase[at]))
        at += 1
    parts = []
    while phrase.is_name(at):
        token = phrase.tokens[at]
        is_folded = phrase.dialect != "mysql" and token.kind == "word"
        parts.append(token.text.lower() if is_folded else unquoted(token))
        at += 2
        if phrase[at - 1] != ".":
            break
    if parts and not _has_other_targets(phrase, words[0], at - 1):
        words.append(".".join(parts))
    return tuple(words)


def _has_other_targets(phrase: Phrase, verb: str, at: int) -> bool:
    rest = list(phrase.outermost(at))
    if verb == "UPDATE" and "SET" in rest:
        return bool({",", "JOIN", "STRAIGHT_JOIN"}.intersection(rest[: rest.index("SET")]))
    if verb == "DELETE" and phrase.dialect == "mysql":
        return bool({"FROM", "USING"}.intersection(rest))
    return verb in ("DROP", "TRUNCATE", "LOCK") and bool({",", "CASCADE"}.intersection(rest))


def spellings(phrase: Phrase, words: tuple[str, ...]) -> list[tuple[str, ...]]:
    """So that a `deny` rule for a table also catches it with its schema, or in a list of tables."""
    if len(words) > 1 and words[-1] not in ("TABLE", "VIEW", "INDEX", "SCHEMA"):
        return [(*words[:-1], words[-1].rpartition(".")[2])] if "." in words[-1] else []
    return [(*words, *(unquoted(token) for token in phrase.tokens[1:100] if token.kind in ("word", "name")))]


def inner_changes(phrase: Phrase) -> list[Phrase]:
    """The statements in its `WITH` clauses that change rows."""
    return [
        Phrase(phrase.tokens[at : phrase.past(at - 1) - 1], phrase.dialect)
        for at, word in enumerate(phrase.keys)
        if word in CHANGES and phrase[at - 1] == "(" and phrase[at - 2] in ("AS", "MATERIALIZED")
    ]


def lacks_where(phrase: Phrase) -> bool:
    at = main_verb(phrase)
    return phrase[at] in ("UPDATE", "DELETE") and "WHERE" not in phrase.outermost(at)


def may_change_every_row(phrase: Phrase) -> bool:
    """Whether it has no WHERE, or one that does not depend on the row, such as `1 = 1` or `id = 7 OR true`."""
    at = main_verb(phrase)
    if phrase[at] not in ("UPDATE", "DELETE"):
        return False
    return not _filters(phrase, _clause(phrase, "WHERE"))


def conditions(phrase: Phrase) -> frozenset[str]:
    """What limits the rows of an UPDATE or DELETE. `id = 1` and `id IN (2, 3)` are one condition."""
    if phrase[main_verb(phrase)] not in ("UPDATE", "DELETE"):
        return frozenset()
    limit = _clause(phrase, "LIMIT")
    return _conditions(phrase, _clause(phrase, "WHERE")).union(
        [f"LIMIT {_text(phrase, limit)}"] if limit else []
    )


def _conditions(phrase: Phrase, span: range) -> frozenset[str]:
    if len(_split(phrase, span, *_HIDES_AND)) > 1:
        return frozenset([_text(phrase, span)])
    if len(parts := _split(phrase, span, "OR")) > 1:
        first, *others = (_conditions(phrase, part) for part in parts)
        if all(other == first for other in others):
            return first
        return first.intersection(*others) | {_text(phrase, span)}
    if len(parts := _split(phrase, span, "AND")) > 1:
        return frozenset().union(*(_conditions(phrase, part) for part in parts))
    if (
        phrase[span.start] == "("
        and phrase.past(span.start) == span.stop
        and phrase[span.start + 1] not in _QUERIES
    ):
        return _conditions(phrase, span[1:-1])
    column = _split(phrase, span, "=", "IN")[0]
    is_column = all(phrase[at] == "." if index % 2 else phrase.is_name(at) for index, at in enumerate(column))
    if column and is_column and _EQUALS_VALUES.fullmatch(" ".join(phrase.keys[column.stop : span.stop])):
        return frozenset([f"{unquoted(phrase.tokens[column[-1]]).lower()} ="])
    return frozenset([_text(phrase, span)])


def _clause(phrase: Phrase, keyword: str) -> range:
    """The tokens of the main statement's WHERE or LIMIT, after that word."""
    _, *found = _split(phrase, range(main_verb(phrase), len(phrase.keys)), keyword)
    return _split(phrase, found[0], "RETURNING", "ORDER", "LIMIT")[0] if found else range(0)


def _text(phrase: Phrase, span: range) -> str:
    return " ".join(phrase[at] if phrase.tokens[at].kind == "word" else phrase.tokens[at].text for at in span)


def _filters(phrase: Phrase, span: range) -> bool:
    if len(parts := _split(phrase, span, "OR")) > 1:
        return all(_filters(phrase, part) for part in parts)
    if len(parts := _split(phrase, span, "AND")) > 1:
        return any(_filters(phrase, part) for part in parts)
    if phrase[span.start] == "(" and phrase.past(span.start) == span.stop:
        return _filters(phrase, span[1:-1])
    sides = [[unquoted(phrase.tokens[at]).lower() for at in side] for side in _split(phrase, span, "=")]
    if len(sides) == 2 and sides[0] == sides[1]:
        return False
    return any(phrase.is_name(at) and phrase[at] not in _NOT_COLUMNS and phrase[at + 1] != "(" for at in span)


def _split(phrase: Phrase, span: range, *separators: str) -> list[range]:
    """Cuts a span of tokens at the separators that are outside parentheses."""
    parts, start, at = [], span.start, span.start
    while at < span.stop:
        if phrase[at] in separators:
            parts.append(range(start, at))
            start = at + 1
        at = phrase.past(at)
    return [*parts, range(start, span.stop)]


def variant(phrase: Phrase, words: tuple[str, ...], statement: str) -> Hashable:
    """What an offered grant requires of a statement, beside its `words`. None if they name no object."""
    if len(words) < 2 or _KINDS.fullmatch(words[-1]):
        return None
    if words[0] not in ("INSERT", "UPDATE", "DELETE"):
        # `ALTER TABLE orders` may add a column or drop one.
        return statement
    rest = list(phrase.outermost(main_verb(phrase) + 2))
    if words[0] != "INSERT" and ("FROM" in rest or "USING" in rest):
        # Its conditions may be on the other table.
        return statement
    # An upsert, or SQLite's OR REPLACE, overwrites rows that the verb alone would leave.
    return "UPDATE" in phrase.keys, phrase.has("OR", "REPLACE")


def is_autocommit_only(phrase: Phrase) -> bool:
    return bool(_AUTOCOMMIT_ONLY[phrase.dialect].match(" ".join(phrase.keys[:40])))


def commits_implicitly(phrase: Phrase) -> bool:
    start = " ".join(key for key in phrase.keys[:4] if key != "<executable>")
    return phrase.dialect == "mysql" and bool(_COMMITS_IN_MYSQL.match(start))
