"""Judges the text given to a database client: its SQL, and the client's own commands among it."""

import re
import sqlite3

from bridgelog.connectors.sql.classifier.statements import MAX_CHARACTERS, analyse
from bridgelog.connectors.sql.classifier.tokens import Dialect, Token, escaped_quotes, scan
from bridgelog.core.actions import Action, Effect

_PSQL_READS = re.compile(
    r"\\(?:(?:d[A-Za-z]{0,6}|l|list|z|sf|sv)\+?|x|a|t|timing|conninfo|pset|echo|q|quit|h|help|c|connect)"
    r'(?:[ \t]+(?:[\w.*?+-]|"[\w .*-]+")+)*+\s*|\\set ON_ERROR_STOP \w+\s*'
)
_PSQL_SENDS = re.compile(r"\\gx?\s*")
_SQLITE_READS = re.compile(
    r"\.(?:tables|schema|fullschema|indexes|indices|databases|dbinfo|dump|headers?|mode|width|timer|timeout|eqp|show"
    r"|stats|nullvalue|separator|print|bail|echo|version|help|quit|exit)(?:[ \t].*)?\s*"
)
_SQLITE_OTHER_ENDING = re.compile(r"^\s*(?:go\b|/\s*(?:$|--|/\*))", re.IGNORECASE | re.MULTILINE)
_REST_OF_LINE = re.compile(".*")
_READ = Action(Effect.READ, "sql.read", "The client's command only reads.")


def judge_script(text: str, dialect: Dialect) -> list[Action]:
    if len(text) > MAX_CHARACTERS:
        return _sql(text, dialect)
    return _sqlite(text) if dialect == "sqlite" else _with_backslash_commands(text, dialect)


def _sql(text: str, dialect: Dialect) -> list[Action]:
    actions = []
    for statement in analyse(text, dialect):
        actions.append(statement.action)
        # The client ends these at the end of the line, and takes the next line as a new command.
        if statement.action.words[:1] in (("USE",), ("HELP",)) and "\n" in statement.text:
            actions.append(_unclear("A `use` or `help` command runs on to another line."))
    return actions


def _unclear(why: str) -> Action:
    return Action(Effect.WRITE, "sql.client-syntax", why)


def _command(line: str, reads: bool) -> Action:
    why = f"The client's command `{line.strip()[:60]}` is not known to only read."
    return _READ if reads else Action(Effect.WRITE, "sql.client-command", why)


def _with_backslash_commands(text: str, dialect: Dialect) -> list[Action]:
    actions: list[Action] = []
    # A command in the middle of a statement does not end it, so the SQL around commands is joined.
    sql = []
    position = 0
    while position < len(text):
        start, position = position, len(text)
        for token in scan(text, dialect, start):
            if token.text == "\\":
                line = _REST_OF_LINE.findall(text, token.start, token.start + 500)[0]
                command = line if dialect == "postgresql" else line[:2]
                sends = command in (r"\g", r"\G") if dialect == "mysql" else _PSQL_SENDS.fullmatch(command)
                position = token.start + len(command)
                sql += [text[start : token.start], ";" if sends else " "]
                reads = dialect == "postgresql" and len(line) < 500 and _PSQL_READS.fullmatch(command)
                actions += [] if sends else [_command(command, bool(reads))]
                break
            if why := _ambiguity(token, text, dialect):
                actions.append(_unclear(why))
        else:
            sql.append(text[start:])
    return [*_sql("".join(sql), dialect), *dict.fromkeys(actions)]


def _ambiguity(token: Token, text: str, dialect: Dialect) -> str | None:
    if token.kind == "string" and escaped_quotes(token.text, dialect):
        return "Where a string with a backslash before a quote ends depends on the server's settings."
    if dialect == "postgresql":
        is_variable = token.text == ":" and re.match(r"""[^\W\d]|['"{]""", text[token.end : token.end + 1])
        return (
            "psql replaces a `:variable` with text that is known only when it runs." if is_variable else None
        )
    if token.kind in ("comment", "name") and (
        "\\" in token.text or (token.text.startswith("/*+") and re.search("[;'\"`#]|--", token.text))
    ):
        return "The client may find a command of its own inside a comment or a name."
    return None


def _sqlite(text: str) -> list[Action]:
    actions = []
    if _SQLITE_OTHER_ENDING.search(text):
        actions.append(_unclear("The client ends a statement at a line with only `go` or `/`."))
    parts = re.split(r"^(\..*)", text, flags=re.MULTILINE)
    for at, part in enumerate(parts):
        if at % 2:
            actions.append(_command(part, bool(_SQLITE_READS.fullmatch(part))))
            continue
        actions += _sql(part, "sqlite")
        if at < len(parts) - 1 and ("\0" in part or not sqlite3.complete_statement(f";{part}")):
            actions.append(_unclear("A line starts with a dot inside a statement."))
        if any(token.kind == "parameter" and "(" in token.text for token in scan(part, "sqlite")):
            actions.append(_unclear("The client and SQLite may end a parameter's name in different places."))
    return actions
