"""Parses an UPDATE, DELETE or INSERT into its clauses.

Clauses are ranges of the statement's own tokens, so a query built from them has the user's text and parameters.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from bridgelog.connectors.sql.classifier.queries import hidden_write, main_verb
from bridgelog.connectors.sql.classifier.statements import Statement
from bridgelog.connectors.sql.classifier.tokens import Dialect, Phrase, scan, unquoted
from bridgelog.connectors.sql.session import Query

Verb = Literal["INSERT", "UPDATE", "DELETE"]
# A piece of a query: our own SQL, or a range of the statement's tokens.
Part = str | range

_NONE = range(0)
_VERBS: dict[str, Verb] = {"INSERT": "INSERT", "REPLACE": "INSERT", "UPDATE": "UPDATE", "DELETE": "DELETE"}
_MYSQL_MODIFIERS = ("LOW_PRIORITY", "HIGH_PRIORITY", "QUICK", "IGNORE")
_AFTER_SET = ("FROM", "WHERE", "RETURNING", "ORDER", "LIMIT", "ON")
_JOINS = {",", "JOIN", "INNER", "CROSS", "LEFT", "RIGHT", "NATURAL", "STRAIGHT_JOIN"}
_NOT_ALIASES = {
    *_JOINS,
    *("SET", "WHERE", "USING", "RETURNING", "ORDER", "LIMIT", "PARTITION", "INDEXED", "NOT"),
    *("USE", "FORCE", "IGNORE", "FOR"),
}
# Functions that only read, but give another answer, or take their time again, when they are evaluated twice.
_VOLATILE = {
    *("RANDOM", "RANDOM_NORMAL", "RAND", "RANDOMBLOB", "RANDOM_BYTES", "ARRAY_SAMPLE", "ARRAY_SHUFFLE"),
    *("UUID", "UUID_SHORT", "GEN_RANDOM_UUID", "UUID_GENERATE_V4", "UUIDV4", "UUIDV7", "NEXTVAL"),
    *("CLOCK_TIMESTAMP", "TIMEOFDAY", "SYSDATE", "SLEEP", "PG_SLEEP", "PG_SLEEP_FOR", "PG_SLEEP_UNTIL"),
}


@dataclass(frozen=True, slots=True)
class ColumnAssignment:
    """One column of a SET clause."""

    column: str
    # The table or alias before the column's name, which only MySQL allows.
    qualifier: str
    # None for DEFAULT, for an element or field of the column, and for `(a, b) = (SELECT …)`.
    value: range | None


@dataclass(slots=True)
class SqlWrite:
    """A statement that changes the rows of one table. Names are unquoted, and folded as PostgreSQL would."""

    verb: Verb
    statement: Statement
    phrase: Phrase
    params: list[Any]
    # Empty if the statement names none.
    schema: str = ""
    table: str = ""
    # How the statement's expressions refer to the table, as SQL: its alias, or else its name.
    alias: str = ""
    has_alias: bool = False
    # The WITH clause, with that word.
    common_tables: range = _NONE
    # UPDATE and DELETE: `FROM … WHERE … ORDER BY … LIMIT …`, which finds the rows.
    source: list[Part] = field(default_factory=list)
    # `source` joins other tables, so it may give one row several times.
    joins: bool = False
    assignments: list[ColumnAssignment] = field(default_factory=list)
    # INSERT: the columns that it lists, and either each row's expressions or the query that gives the rows.
    columns: list[str] = field(default_factory=list)
    values: list[list[range]] = field(default_factory=list)
    values_query: range = _NONE
    # IGNORE, OR IGNORE or DO NOTHING: it may change fewer rows than it finds.
    skips_conflicts: bool = False
    # An upsert, REPLACE or OR REPLACE: it may overwrite or delete rows that it does not name.
    overwrites: bool = False
    # The RETURNING clause, with that word. If it has none, an empty range at the place for one.
    returning: range = _NONE

    @property
    def dialect(self) -> Dialect:
        return self.statement.dialect

    def text(self, span: range) -> str:
        tokens = self.phrase.tokens
        return self.statement.text[tokens[span[0]].start : tokens[span[-1]].end] if span else ""

    def query(self, *parts: Part) -> Query:
        """Joins the parts with spaces, and binds the parameters that their ranges hold."""
        tokens = self.phrase.tokens
        marks = [at for at, key in enumerate(self.phrase.keys) if key == "<parameter>"] if self.params else []
        values = dict(zip(marks, self.params, strict=False))
        pieces, params, spans, length = [], [], [], 0
        for part in parts:
            if isinstance(part, range):
                for at in filter(lambda at: self.params and tokens[at].kind == "parameter", part):
                    shift = length - tokens[part[0]].start
                    spans.append((tokens[at].start + shift, tokens[at].end + shift))
                    params.append(values.get(at))
            pieces.append(part if isinstance(part, str) else self.text(part))
            length += len(pieces[-1]) + 1
        return Query(
            " ".join(pieces), self.params if spans and self.dialect == "postgresql" else params, spans
        )

    def select(self, *columns: Part, suffix: str = "") -> Query:
        """The SELECT of these columns over the rows that an UPDATE or DELETE would change."""
        return self.query(self.common_tables, "SELECT", *columns, *self.source, suffix)

    def only_reads(self, *spans: range) -> bool:
        """Whether the guard would pass these expressions as a read. DEFAULT passes, though no SELECT takes it."""
        return not any(_effect(self._phrase(span)) for span in spans)

    def is_repeatable(self, *spans: range) -> bool:
        """Whether these expressions only read, and give the same answer when the write evaluates them again."""
        keys = self.phrase.keys
        return self.only_reads(*spans) and not any(
            (keys[at] in _VOLATILE and self.phrase[at + 1] == "(") or keys[at] == "TABLESAMPLE"
            for span in spans
            for at in span
        )

    @property
    def finding(self) -> list[range]:
        """The clauses that decide which rows it changes. `select` is safe to run if these only read."""
        return [self.common_tables, *(part for part in self.source if isinstance(part, range))]

    def other_effect(self) -> str | None:
        """Why it may do more than change its rows and draw from sequences."""
        keys = self.phrase.keys
        # The other clauses' own words and parentheses would look like writes and calls.
        spans = [*self.finding, self.values_query, self.returning[1:]]
        spans += [span for row in self.values for span in row if len(span) > 1]
        if self.verb == "UPDATE":
            spans.append(_clauses(self.phrase, main_verb(self.phrase), "SET", *_AFTER_SET)["SET"])
        for span in spans:
            kept = [at for at in span if keys[at] != "NEXTVAL" and keys[at : at + 2] != ["NEXT", "VALUE"]]
            if why := _effect(Phrase([self.phrase.tokens[at] for at in kept], self.dialect)):
                return why
        return None

    def _phrase(self, span: range) -> Phrase:
        return Phrase(self.phrase.tokens[span.start : span.stop], self.dialect)


def _effect(phrase: Phrase) -> str | None:
    if phrase.has(":", "=") and phrase.dialect == "mysql":
        return "It assigns to a variable."
    finding = hidden_write(phrase)
    return finding.why if finding else None


class _Unsupported(Exception):
    pass


def parse_write(statement: Statement, query: Query) -> SqlWrite | None:
    """Returns None for any other statement, and for a form that is not understood, such as one with two targets."""
    if statement.action.rule != "sql.write":
        return None
    dialect = statement.dialect
    phrase = Phrase([token for token in scan(statement.text, dialect) if token.kind != "comment"], dialect)
    at = main_verb(phrase)
    if phrase[at] not in _VERBS or phrase[0] == "(" or phrase.has("WHERE", "CURRENT", "OF"):
        return None
    if dialect == "sqlite" and any(each.kind == "parameter" and each.text != "?" for each in phrase.tokens):
        return None
    write = SqlWrite(_VERBS[phrase[at]], statement, phrase, list(query.params), common_tables=range(at))
    try:
        parse = {"INSERT": _insert, "UPDATE": _update, "DELETE": _delete}[write.verb]
        parse(write, _modifiers(write, at))
    except _Unsupported:
        return None
    return write


def _modifiers(write: SqlWrite, at: int) -> int:
    phrase = write.phrase
    write.overwrites = phrase[at] == "REPLACE"
    at += 1
    if write.dialect == "sqlite" and phrase[at] == "OR":
        write.overwrites, write.skips_conflicts = phrase[at + 1] == "REPLACE", phrase[at + 1] == "IGNORE"
        return at + 2
    while write.dialect == "mysql" and phrase[at] in _MYSQL_MODIFIERS:
        write.skips_conflicts |= phrase[at] == "IGNORE"
        at += 1
    return at


def name_at(phrase: Phrase, at: int) -> str:
    """The name at this position, as the server reads it. The token must be a name."""
    if not phrase.is_name(at):
        raise _Unsupported
    token = phrase.tokens[at]
    if token.kind == "name":
        return unquoted(token).replace(token.text[0] * 2, token.text[0])
    # PostgreSQL folds only ASCII letters.
    return token.text.encode().lower().decode() if phrase.dialect == "postgresql" else token.text


def _target(write: SqlWrite, at: int) -> int:
    """Reads the table's name and alias, and returns the position after them."""
    phrase = write.phrase
    at += write.dialect == "postgresql" and phrase[at] == "ONLY"
    start = at
    if phrase[at + 1] == ".":
        write.schema = name_at(phrase, at)
        at += 2
    write.table, write.alias = name_at(phrase, at), write.text(range(start, at + 1))
    at += 1
    if phrase[at] == ".":
        raise _Unsupported
    if phrase[at] == "AS" or (
        write.verb != "INSERT" and phrase.is_name(at) and phrase[at] not in _NOT_ALIASES
    ):
        at += phrase[at] == "AS"
        name_at(phrase, at)
        write.alias, write.has_alias = phrase.tokens[at].text, True
        at += 1
    # In the SELECT, a common table of this name would be read instead.
    if any(
        phrase.is_name(each) and name_at(phrase, each).lower() == write.table.lower()
        for each in _outermost(phrase, write.common_tables)
    ):
        raise _Unsupported
    return at


def _outermost(phrase: Phrase, span: range) -> Iterator[int]:
    """The positions that are outside parentheses and brackets."""
    at, depth = span.start, 0
    while at < span.stop:
        depth += (phrase[at] == "[") - (phrase[at] == "]")
        if not depth:
            yield at
        at = phrase.past(at)


def split_at(phrase: Phrase, span: range, separator: str = ",") -> list[range]:
    cuts = [at for at in _outermost(phrase, span) if phrase[at] == separator]
    return [range(a + 1, b) for a, b in zip([span.start - 1, *cuts], [*cuts, span.stop], strict=True)]


def _inside(phrase: Phrase, at: int) -> range:
    return range(at + 1, phrase.past(at) - 1)


def _clauses(phrase: Phrase, start: int, *words: str) -> dict[str, range]:
    """The tokens after each of these words, up to the next of them. Those before the first are under ""."""
    found = {"": start - 1}
    for at in _outermost(phrase, range(start, len(phrase.keys))):
        word = phrase[at]
        is_other = phrase[at - 1] in (".", "DISTINCT", "FOR", "@") or (
            word == "ON" and phrase[at + 1] not in ("CONFLICT", "DUPLICATE")
        )
        if word in words and word not in found and not is_other:
            found[word] = at
    ends = [*list(found.values())[1:], len(phrase.keys)]
    return {word: range(at + 1, end) for (word, at), end in zip(found.items(), ends, strict=True)}


def _find_rows(write: SqlWrite, tables: list[Part], clauses: dict[str, range]) -> None:
    write.source = ["FROM", *tables]
    for word in ("WHERE", "ORDER", "LIMIT"):
        if word in clauses:
            write.source.append(range(clauses[word].start - 1, clauses[word].stop))
    # In SQLite, RETURNING comes before ORDER BY and LIMIT.
    later = [clauses[word].start - 1 for word in ("ORDER", "LIMIT") if word in clauses]
    _find_returning(write, clauses, min(later, default=len(write.phrase.keys)))


def _find_returning(write: SqlWrite, clauses: dict[str, range], place: int) -> None:
    found = clauses.get("RETURNING")
    write.returning = range(place, place) if found is None else range(found.start - 1, found.stop)


def _assign(write: SqlWrite, clause: range) -> None:
    phrase = write.phrase
    for item in split_at(phrase, clause):
        left = split_at(phrase, item, "=")[0]
        value = range(left.stop + 1, item.stop)
        if not left or not value:
            raise _Unsupported
        pairs: list[tuple[range, range | None]] = [(left, value)]
        if phrase[left.start] == "(":
            names = split_at(phrase, _inside(phrase, left.start))
            opening = value.start + (phrase[value.start] == "ROW")
            is_list = phrase[opening] == "(" and phrase[opening + 1] not in ("SELECT", "WITH", "VALUES", "(")
            values = split_at(phrase, _inside(phrase, opening)) if is_list else []
            pairs = [
                (name, values[at] if len(values) == len(names) else None) for at, name in enumerate(names)
            ]
        for name, given in pairs:
            if not name:
                raise _Unsupported
            is_mysql = write.dialect == "mysql"
            is_whole = given and (is_mysql or len(name) == 1) and write.text(given).upper() != "DEFAULT"
            write.assignments.append(
                ColumnAssignment(
                    name_at(phrase, name[-1] if is_mysql else name[0]),
                    name_at(phrase, name[-3]) if is_mysql and len(name) > 2 else "",
                    given if is_whole else None,
                )
            )


def _own_name(write: SqlWrite, after_target: int) -> str:
    return name_at(write.phrase, after_target - 1)


def _update(write: SqlWrite, at: int) -> None:
    phrase = write.phrase
    end = _target(write, at)
    clauses = _clauses(phrase, at, "SET", *_AFTER_SET)
    if "SET" not in clauses or phrase[end] == "FOR":
        raise _Unsupported
    _assign(write, clauses["SET"])
    if any(each.qualifier not in ("", _own_name(write, end)) for each in write.assignments):
        raise _Unsupported
    others: list[Part] = [",", clauses["FROM"]] if "FROM" in clauses else []
    write.joins = bool(others) or any(phrase[each] in _JOINS for each in _outermost(phrase, clauses[""]))
    _find_rows(write, [clauses[""], *others], clauses)


def _delete(write: SqlWrite, at: int) -> None:
    phrase = write.phrase
    clauses = _clauses(phrase, at, "FROM", "WHERE", "RETURNING", "ORDER", "LIMIT")
    if not (tables := clauses.get("FROM")):
        raise _Unsupported
    end = _target(write, tables.start)
    if phrase[end] == "FOR":
        raise _Unsupported
    parts: list[Part] = [tables]
    if named := clauses[""]:
        # MySQL's `DELETE t FROM t JOIN …`.
        if len(named) != 1 or name_at(phrase, named.start) != _own_name(write, end):
            raise _Unsupported
        write.joins = True
    elif phrase[end] == "USING" and write.dialect == "postgresql":
        parts, write.joins = [range(tables.start, end), ",", range(end + 1, tables.stop)], True
    elif any(phrase[each] in (",", "USING") for each in _outermost(phrase, tables)):
        raise _Unsupported
    _find_rows(write, parts, clauses)


def _insert(write: SqlWrite, at: int) -> None:
    phrase = write.phrase
    at = _target(write, at + (phrase[at] == "INTO"))
    if phrase[at] == "(" and phrase[at + 1] not in ("SELECT", "WITH", "VALUES", "("):
        write.columns = [
            name_at(phrase, each.start) for each in split_at(phrase, _inside(phrase, at)) if each
        ]
        at = phrase.past(at)
    at += 3 * (phrase[at] == "OVERRIDING")
    clauses = _clauses(phrase, at, "ON", "RETURNING")
    _find_returning(write, clauses, len(phrase.keys))
    if "ON" in clauses:
        write.overwrites |= "UPDATE" in phrase.keys[clauses["ON"].start : clauses["ON"].stop]
        write.skips_conflicts = not write.overwrites
    body = clauses[""]
    rows = [row[phrase[row.start] == "ROW" :] for row in split_at(phrase, body[1:])] if body else []
    if phrase[at] == "DEFAULT":
        write.values = [[]]
    elif phrase[at] == "SET":
        _assign(write, body[1:])
        write.columns = [each.column for each in write.assignments]
        write.values = [[row[len(split_at(phrase, row, "=")[0]) + 1 :] for row in rows]]
    elif phrase[at] in ("VALUES", "VALUE") and all(
        phrase[row.start] == "(" and phrase.past(row.start) == row.stop for row in rows
    ):
        write.values = [
            [each for each in split_at(phrase, _inside(phrase, row.start)) if each] for row in rows
        ]
    elif phrase[at] in ("SELECT", "WITH", "TABLE", "VALUES", "("):
        write.values_query = body
    else:
        raise _Unsupported
