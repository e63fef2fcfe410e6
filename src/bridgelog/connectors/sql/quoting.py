"""Quotes a value for the place where it stands in SQL."""

from collections.abc import Mapping

from bridgelog.connectors.placeholders import Unquotable, is_inert, slots_in
from bridgelog.connectors.sql.classifier.tokens import Dialect, Token, scan


def in_sql(dialect: Dialect, sql: str, values: Mapping[str, str]) -> Mapping[str, str]:
    """A `Quoting`, given the dialect. A slot that stands by itself becomes a string."""
    return {
        slot: _in_token(dialect, token, slot, value)
        for token in scan(sql, dialect)
        for slot, value in slots_in(token.text, values).items()
    }


def _in_token(dialect: Dialect, token: Token, slot: str, value: str) -> str:
    if token.text == slot:
        return "'" + _escaped(value, "'", dialect == "mysql") + "'"
    quote = token.text[-1]
    if token.kind == "string" and quote == "$":
        return _in_dollar_quotes(token.text, slot, value)
    if token.kind in ("string", "name") and quote != "]":
        takes_escapes = token.text[0] in "eEuU" if dialect == "postgresql" else dialect == "mysql"
        return _escaped(value, quote, takes_escapes and token.kind == "string")
    if token.kind in ("comment", "broken") and is_inert(value):
        return value
    raise Unquotable(slot)


def _escaped(value: str, quote: str, takes_escapes: bool) -> str:
    # A doubled quote means the same whether or not the server takes backslash escapes.
    return (value.replace("\\", "\\\\") if takes_escapes else value).replace(quote, quote * 2)


def _in_dollar_quotes(string: str, slot: str, value: str) -> str:
    tag = string[: string.index("$", 1) + 1]
    body = string[len(tag) : -len(tag)]
    # It may be the body of a function or of `DO`, with strings of its own.
    inner = next(token for token in scan(body, "postgresql") if slot in token.text)
    if inner.kind == "string" or ";" in body or body.lstrip().lower().startswith("select"):
        value = _in_token("postgresql", inner, slot, value)
    if tag in (body.replace(slot, value) + tag)[:-1]:
        raise Unquotable(slot)
    return value
