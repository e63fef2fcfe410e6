"""Validates a call's statements as a whole, and assigns its parameters to them."""

import re
from collections.abc import Sequence
from typing import Any

from bridgelog.connectors.sql.classifier.statements import MAX_CHARACTERS, Statement
from bridgelog.connectors.sql.classifier.tokens import scan
from bridgelog.connectors.sql.session import Query
from bridgelog.core.calls import CallFailure, Cause

_TOGETHER = (
    "No transaction or setting carries over from one call to another. "
    "Send the statements together in one call, such as `BEGIN; UPDATE …; SELECT …; ROLLBACK`."
)
_OUTLASTS_CALL = re.compile(r"(?is)prepare\s+transaction\b|xa\s+prepare\b")
_CHAINS = re.compile(r"(?is)(commit|rollback|end|abort)\b.*and\s+chain")
_MOST_UNUSED = 32
_CLIENT_COMMAND = re.compile(r"\A\\[a-z]|\\[Gg]\Z")


def check_length(sql: str) -> None:
    """Rejects a script that is too long to be split into statements, since a server takes only one at a time."""
    if len(sql) > MAX_CHARACTERS and ";" in sql.rstrip("; \t\r\n"):
        raise _rejected(
            f"The SQL has {len(sql):,} characters, and the limit for a script is {MAX_CHARACTERS:,}. "
            "Send it in several calls, or pass long values in `params`."
        )


def check_client_commands(statements: Sequence[Statement]) -> None:
    """Rejects backslash commands. No server takes one, so nobody should be asked to approve it."""
    for each in statements:
        if each.action.rule == "sql.unparsed" and _CLIENT_COMMAND.search(each.text):
            raise _rejected(
                "Backslash commands belong to the psql and mysql clients. Send plain SQL, or use db_schema."
            )


def check_transactions(statements: Sequence[Statement]) -> None:
    if not statements:
        raise _rejected("The SQL holds no statement.")
    if all(statement.control for statement in statements):
        raise _rejected(f"The call only controls a transaction or the session. {_TOGETHER}")
    is_open = has_work = committed_early = False
    for statement in statements:
        if _CHAINS.match(statement.text):
            raise _rejected(
                "AND CHAIN is not supported. Write `COMMIT; BEGIN` or `ROLLBACK; BEGIN`, name any isolation "
                "level again, and end the last transaction in the same call."
            )
        if _OUTLASTS_CALL.match(statement.text) or (statement.control == "begin" and is_open):
            raise _rejected(f"The call leaves a transaction open. {_TOGETHER}")
        if statement.control == "begin":
            is_open, committed_early = True, False
        elif statement.control in ("commit", "rollback"):
            if not (is_open or has_work):
                raise _rejected(f"Its {statement.control.upper()} has no transaction to end. {_TOGETHER}")
            if statement.control == "rollback" and committed_early:
                raise _rejected(
                    "A statement before the ROLLBACK commits by itself here, so it would not be undone."
                )
            is_open = has_work = committed_early = False
        elif not statement.control:
            has_work = True
            committed_early |= statement.commits_implicitly or (statement.autocommit_only and not is_open)
    if is_open:
        raise _rejected(f"The call leaves a transaction open. {_TOGETHER}")


def bind(statements: Sequence[Statement], params: Sequence[Any], max_rows: int) -> list[Query]:
    """Makes a `Query` of each statement. `$n` counts across the whole call, and each `?` takes the next parameter."""
    queries, used = [], 0
    for statement in statements:
        marks = statement.placeholders
        if isinstance(marks, int):
            # In a function's body or a PREPARE, `$1` is not ours to fill.
            count = marks if params else 0
            queries.append(
                _numbered(statement, params, max_rows)
                if 0 < count <= len(params)
                else Query(statement.text, max_rows=max_rows)
            )
            used = max(used, count)
        else:
            queries.append(Query(statement.text, params[used : used + len(marks)], marks, max_rows))
            used += len(marks)
    is_postgres = statements[0].dialect == "postgresql"
    if used != len(params):
        raise _rejected(
            f"The SQL has placeholders for {used} values, and `params` has {len(params)}. "
            f"Placeholders here are written {'$1, $2' if is_postgres else '?'}."
        )
    # libpq would cut the text there, and run or store the rest as if it were whole.
    texts = [*(query.sql for query in queries), *(params if is_postgres else ())]
    if any(isinstance(text, str) and "\0" in text for text in texts):
        raise _rejected("The SQL or a parameter holds a NUL character.")
    return queries


def _numbered(statement: Statement, params: Sequence[Any], max_rows: int) -> Query:
    """A PostgreSQL statement with the parameters that it needs.

    The server wants every value up to the highest `$n`, so a statement far into a script is renumbered from `$1`.
    Others keep their numbers, which the server's errors quote.
    """
    text = statement.text
    marks = [token for token in scan(text, "postgresql") if token.kind == "parameter"]
    numbers = sorted({int(mark.text[1:]) for mark in marks})
    if numbers[0] and numbers[-1] - len(numbers) > _MOST_UNUSED:
        renumbered = {old: new for new, old in enumerate(numbers, 1)}
        parts, end = [], 0
        for mark in marks:
            # Padded, so that the spans and the positions in errors stay right.
            parts += [text[end : mark.start], f"${renumbered[int(mark.text[1:])]}".ljust(len(mark.text))]
            end = mark.end
        text, params = "".join([*parts, text[end:]]), [params[number - 1] for number in numbers]
    return Query(text, params[: numbers[-1]], [(mark.start, mark.end) for mark in marks], max_rows)


def _rejected(why: str) -> CallFailure:
    return CallFailure(Cause.BAD_ARGUMENTS, f"Nothing ran. {why}")
