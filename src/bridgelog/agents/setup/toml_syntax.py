"""Edits TOML, keeping its comments and layout.

To tomlkit a comment above a header is part of the table before it: a new table would come between the two,
and a removed one would take the comment along. So whole tables are added and removed as text.
"""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array, InlineTable, String

from bridgelog.agents.setup.document import Keys, Spelled, lookup, nest

_CLOSING = re.compile(r"""[]}]|"{3}|'{3}""")


@contextmanager
def _within_tomlkit() -> Iterator[None]:
    """Turns tomlkit's errors into `ValueError`. It refuses some valid TOML, such as a split list of tables."""
    try:
        yield
    except TOMLKitError as error:
        raise ValueError("tomlkit cannot follow it") from error


@dataclass(frozen=True, slots=True)
class TomlSyntax:
    name = "TOML"
    blank = ""

    def parse(self, text: str) -> Any:
        try:
            return tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            last_line = text.rstrip("\n").count("\n") + 1
            raise ValueError(str(error).replace("end of document", f"line {last_line}")) from error
        except RecursionError:
            raise ValueError("It is nested too deeply") from None

    @_within_tomlkit()
    def put(self, text: str, keys: Keys, value: Any) -> str:
        if isinstance(lookup(self.parse(text), keys), dict) and (bare := _remove_tables(text, keys)) != text:
            text = bare
        document = tomlkit.parse(text)
        present = lookup(document, keys)
        parents = [lookup(document, keys[:depth]) for depth in range(len(keys))]
        is_new_table = isinstance(value, dict) and present is None
        if is_new_table and not any(isinstance(parent, InlineTable) for parent in parents):
            return _append_table(text, keys, value)
        if present is None and len(keys) == 1:
            # An editor's `#:schema` line has to stay the first.
            start = text.find("\n") + 1 if text.startswith("#:") else 0
            return text[:start] + tomlkit.dumps({keys[0]: _inline(value)}) + text[start:]
        if isinstance(present, Array) and isinstance(value, list):
            value = _spliced(present, value)
        depth = max(depth for depth, parent in enumerate(parents) if parent is not None)
        parents[depth][keys[depth]] = _inline(nest(keys[depth + 1 :], value))
        return _ending_like(text, document.as_string())

    @_within_tomlkit()
    def spelling(self, text: str, keys: Keys) -> str | None:
        item = lookup(tomlkit.parse(text), keys)
        return item.as_string() if isinstance(item, InlineTable | String) else None

    @_within_tomlkit()
    def remove(self, text: str, keys: Keys) -> str:
        text = _remove_tables(text, keys)
        document = tomlkit.parse(text)
        # Inline tables and dotted keys have no header.
        if lookup(document, keys) is not None:
            del lookup(document, keys[:-1])[keys[-1]]
        return _ending_like(text, document.as_string())


def _ending_like(original: str, text: str) -> str:
    return text if original.endswith("\n") else text.removesuffix("\n")


def _spliced(present: Array, items: list[Any]) -> Any:
    """Returns the new list. If only its start changes, the rest keeps its formatting."""
    old, rest = present.unwrap(), present.as_string().removeprefix("[")
    shorter, longer = sorted((old, items), key=len)
    extra = len(longer) - len(shorter)
    if shorter and longer[extra:] == shorter:
        start = "".join(f"{tomlkit.item(item).as_string()}, " for item in longer[:extra])
        if longer is items:
            return tomlkit.array(f"[{start}{rest}")
        if rest.startswith(start):
            return tomlkit.array(f"[{rest.removeprefix(start)}")
    return items


def _inline(value: Any) -> Any:
    if isinstance(value, Spelled):
        return tomlkit.value(value)
    if type(value) is list:
        # tomlkit would give a list of tables headers, which then take the lines that follow them.
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(inner) for key, inner in value.items()})
    return table


def _append_table(text: str, keys: Keys, values: dict[str, Any]) -> str:
    body = tomlkit.dumps({key: _inline(value) for key, value in values.items()})
    table = f"[{tomlkit.key(keys).as_string()}]\n{body}"
    if not text:
        return table
    return f"{text}\n{table}" if text.endswith("\n") else f"{text}\n\n{table.rstrip()}"


def _remove_tables(text: str, keys: Keys) -> str:
    """Drops the tables at and below `keys`, each with the blank line above it. Comment lines stay."""
    kept: list[str] = []
    removing = False
    for statement, data in _statements(text if text.endswith("\n") else f"{text}\n"):
        if statement.lstrip().startswith("["):
            removing = lookup(data, keys) is not None
            if removing and kept and not kept[-1].strip():
                kept.pop()
        if not (removing and data):
            kept.append(statement)
    return _ending_like(text, "".join(kept))


def _statements(text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each header, assignment, comment and blank line: the fewest lines that are TOML by themselves."""
    statement = ""
    for line in re.findall(r".*\n", text):
        goes_on = bool(statement) and not _CLOSING.search(line)
        statement += line
        # Long instructions would be read again at each of their lines.
        if goes_on:
            continue
        with suppress(tomllib.TOMLDecodeError):
            yield statement, tomllib.loads(statement)
            statement = ""
