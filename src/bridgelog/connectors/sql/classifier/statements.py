"""Splits SQL into statements and says what each would do."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Literal

from bridgelog.connectors.sql.classifier import changes
from bridgelog.connectors.sql.classifier.control import Control
from bridgelog.connectors.sql.classifier.queries import FunctionName, HiddenWrite, main_verb, unknown_call
from bridgelog.connectors.sql.classifier.secrets import Labels, labels_of
from bridgelog.connectors.sql.classifier.sources import WholeRows, source_names, whole_rows
from bridgelog.connectors.sql.classifier.tokens import Dialect, Phrase, Token, scan
from bridgelog.connectors.sql.classifier.verdicts import UNPARSED, drops_database, judge, mentions_drop
from bridgelog.core.actions import Action, Effect

__all__ = ["MAX_CHARACTERS", "Control", "Dialect", "Statement", "analyse"]

MAX_CHARACTERS = 2_000_000
_MAX_NESTING = 200
# Of text that is not parsed.
_MAX_TOKENS = 200_000
_DROPS_DATABASE = (Effect.FORBIDDEN, "sql.drop-database", "It drops a database.")
_ROW_CHANGES: dict[str, Literal["UPDATE", "DELETE"]] = {"UPDATE": "UPDATE", "DELETE": "DELETE"}
_ROUTINES = {"TRIGGER", "PROCEDURE", "FUNCTION", "EVENT"}
_NOT_ROUTINES = {"TABLE", "VIEW", "INDEX", "(", ";"}
_LONGEST_HEADER = 12
# MySQL's blocks that end in `END` and their own name, and what may stand before one.
_BLOCKS = {"IF", "LOOP", "WHILE", "REPEAT"}
_BEFORE_STATEMENT = {";", "ROW", "THEN", "ELSE", "DO", ":", "LOOP", "REPEAT", "BEGIN", ")"}


def split(tokens: Iterable[Token], dialect: Dialect) -> Iterator[Phrase]:
    script = Phrase([token for token in tokens if token.kind != "comment"], dialect)
    start = 0
    while start < len(script.keys):
        end = _end(script, start)
        if end > start:
            yield Phrase(script.tokens[start:end], dialect)
        start = end + 1


def _end(script: Phrase, at: int) -> int:
    has_body = _has_body(script, at)
    blocks: list[str] = []
    in_comment = False
    while (word := script[at]) and (word != ";" or blocks or in_comment):
        if word == "<executable>" or (word, script[at + 1]) == ("*", "/"):
            in_comment = word != "*"
        elif has_body and script[at - 1] not in (".", "@"):
            _follow_blocks(script, at, blocks)
        at = script.past(at) if script.dialect == "postgresql" or has_body else at + 1
    return at


def _has_body(script: Phrase, start: int) -> bool:
    if script[start] not in ("CREATE", "ALTER"):
        return script.keys[start : start + 3] == ["BEGIN", "NOT", "ATOMIC"]
    for at in range(start, start + _LONGEST_HEADER):
        if script[at] in _ROUTINES | _NOT_ROUTINES and script[at - 1] != "CURRENT_USER":
            return script[at] in _ROUTINES
    return False


def _follow_blocks(script: Phrase, at: int, blocks: list[str]) -> None:
    before, word, after = script[at - 1], script[at], script[at + 1]
    if word == "END" and blocks:
        # `end` is also a common name for a column.
        if blocks[-1] in ("CASE", after) or (
            blocks[-1] == "BEGIN" and before in (";", "BEGIN", "ATOMIC") and after not in _BLOCKS
        ):
            blocks.pop()
    elif word == "BEGIN":
        if after == "ATOMIC" if script.dialect == "postgresql" else after not in (",", "=", ";", "FROM"):
            blocks.append(word)
    elif script.dialect == "mysql" and before != "END":
        is_function = after == "(" and script[script.past(at + 1)] in (";", "END", "ELSE", "WHEN", "")
        if word == "CASE" or (word in _BLOCKS and before in _BEFORE_STATEMENT and not is_function):
            blocks.append(word)


@dataclass(frozen=True, slots=True)
class Statement:
    # As written, without the semicolon and the comments around it.
    text: str
    dialect: Dialect
    action: Action
    control: Control | None = None
    # PostgreSQL: the highest `$n`. Others: the span in `text` of each `?`.
    placeholders: int | tuple[tuple[int, int], ...] = ()
    autocommit_only: bool = False
    commits_implicitly: bool = False
    # Set only when a plain `EXPLAIN` of the statement would be a read.
    changes_rows: Literal["UPDATE", "DELETE"] | None = None
    lacks_where: bool = False
    # Set for a write that has the action `as_read` instead if the catalogue shows that these only read.
    functions: frozenset[FunctionName] = frozenset()
    as_read: Action | None = None
    # What its result may be made from. None if that is unknown, and then all of it is masked.
    source_names: frozenset[str] | None = None
    whole_rows: WholeRows | None = None
    labels: Labels = field(default_factory=Labels)


def analyse(sql: str, dialect: Dialect) -> list[Statement]:
    """Splits SQL into classified statements. It never raises: text that it cannot parse is one write."""
    if len(sql) > MAX_CHARACTERS:
        return [_unparsed(sql, dialect, f"The SQL is longer than {MAX_CHARACTERS:,} characters.")]
    if "\0" in sql:
        return [_unparsed(sql, dialect, "The SQL holds a NUL character.")]
    try:
        tokens = scan(sql, dialect, int(sql.startswith("\ufeff")))
        return list(_with_settings(_statement(sql, phrase) for phrase in split(tokens, dialect)))
    except Exception:
        # A guard that crashes must not let the call through.
        return [_unparsed(sql, dialect, UNPARSED.why)]


def _with_settings(statements: Iterable[Statement]) -> Iterator[Statement]:
    """Adds the preceding `SET` and `USE` statements to each action's variant.

    After one of those a name may mean another table, which an offered grant must not cover.
    """
    settings = hashlib.sha256()
    any_set = False
    for each in statements:
        action = each.action
        if any_set and action.variant is not None:
            yield replace(each, action=replace(action, variant=(action.variant, settings.digest())))
        else:
            yield each
        if action.words[:1] in (("SET",), ("USE",)) or "set_config" in each.text.lower():
            any_set = True
            settings.update(each.text.encode(errors="replace"))


def _unparsed(sql: str, dialect: Dialect, why: str) -> Statement:
    action = (
        Action(*_DROPS_DATABASE) if mentions_drop(sql, dialect) else Action(Effect.WRITE, "sql.unparsed", why)
    )
    statement = Statement(sql, dialect, action, placeholders=0 if dialect == "postgresql" else ())
    # It may yet be approved and return rows. Text that is long because of a literal has few tokens.
    tokens = list(islice((token for token in scan(sql, dialect) if token.kind != "comment"), _MAX_TOKENS))
    if len(tokens) == _MAX_TOKENS:
        return statement
    phrase = Phrase(tokens, dialect)
    return replace(
        statement, source_names=source_names(phrase), whole_rows=whole_rows(phrase), labels=labels_of(phrase)
    )


def _statement(sql: str, phrase: Phrase) -> Statement:
    start = phrase.tokens[0].start
    text = sql[start : phrase.tokens[-1].end]
    if _is_too_deep(phrase):
        return _unparsed(text, phrase.dialect, f"The SQL has more than {_MAX_NESTING} levels of parentheses.")
    control, finding = judge(phrase)
    is_parsed = not finding or finding.rule not in ("unparsed", "executable-comment")
    inner = changes.inner_changes(phrase) if finding and is_parsed else []
    rows = _ROW_CHANGES.get(phrase[main_verb(phrase)]) if is_parsed else None
    marks = [token for token in phrase.tokens if token.kind == "parameter"]
    functions = finding.functions if finding and not control and phrase[0] != "SET" else frozenset()
    return Statement(
        text,
        phrase.dialect,
        _action(phrase, finding, inner, is_parsed),
        control,
        max((int(mark.text[1:]) for mark in marks), default=0)
        if phrase.dialect == "postgresql"
        else tuple((mark.start - start, mark.end - start) for mark in marks if mark.text[0] == "?"),
        changes.is_autocommit_only(phrase),
        bool(finding) and changes.commits_implicitly(phrase),
        rows if rows and not unknown_call(phrase) else None,
        any(map(changes.lacks_where, [phrase, *inner])),
        functions,
        _action(phrase, None, [], is_parsed) if functions else None,
        source_names(phrase),
        whole_rows(phrase),
        labels_of(phrase),
    )


def _is_too_deep(phrase: Phrase) -> bool:
    depth = 0
    return any((depth := depth + (key == "(") - (key == ")")) > _MAX_NESTING for key in phrase.keys)


def _action(phrase: Phrase, finding: HiddenWrite | None, inner: list[Phrase], is_parsed: bool) -> Action:
    words = changes.words_of(phrase) if is_parsed else ()
    if not finding:
        return Action(Effect.READ, "sql.read", f"`{words[0]}` only reads.", words)
    if drops_database(phrase):
        return Action(*_DROPS_DATABASE, words)
    aliases = [changes.words_of(each) for each in inner]
    if not is_parsed or words[0] in ("EXPLAIN", "ANALYZE"):
        verbs = [at for at, key in enumerate(phrase.keys) if key in changes.GRAVE_VERBS]
        aliases += [changes.words_of(phrase.after(at)) for at in verbs[:8]]
    elif words[0] in changes.GRAVE_VERBS:
        aliases += changes.spellings(phrase, words)
    # A rule for the outer statement says nothing of the writes inside it.
    if inner or words[:1] in (("SELECT",), ("VALUES",), ("EXPLAIN",), ("SHOW",)):
        words, aliases = (), [words, *aliases]
    statement = " ".join(token.text for token in phrase.tokens)
    return Action(
        Effect.WRITE,
        f"sql.{finding.rule}",
        finding.why,
        words,
        tuple(aliases),
        variant=changes.variant(phrase, words, statement),
        conditions=changes.conditions(phrase),
        grantable=not any(map(changes.may_change_every_row, [phrase, *inner])),
        statement=statement,
    )


def without_literals(sql: str, dialect: Dialect) -> str:
    """Replaces each string and number with `?`, and removes comments and whatever follows an unclosed quote."""
    parts: list[str] = []
    end = 0
    for token in scan(sql, dialect):
        if token.kind == "comment":
            continue
        if parts and token.start > end:
            parts.append(" ")
        if token.kind == "executable":
            # The server may skip it as a comment, and then its end cannot be told from its tokens.
            return "".join([*parts, "?"])
        parts.append("?" if _may_be_value(token, dialect) else token.text)
        end = token.end
    return "".join(parts)


def _may_be_value(token: Token, dialect: Dialect) -> bool:
    # SQLite takes "text" as a string when no column has that name.
    return (
        token.kind in ("string", "number", "broken")
        or token.text[0].isdigit()
        or (dialect == "sqlite" and token.text[0] == '"')
    )
