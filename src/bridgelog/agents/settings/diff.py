"""Shows a change setting by setting. A diff of lines would show the neighbours, which may be API keys."""

import json
from collections.abc import Iterator
from typing import Any

from bridgelog.agents.collector import TOKEN
from bridgelog.agents.settings.document import Document
from bridgelog.agents.settings.syntax import Keys
from bridgelog.masking.marker import marker


def diff(document: Document, *, values: bool = True) -> str:
    """A removed setting shows without its value, and a list only its new items, for the same reason."""
    before, after = dict(_leaves(document.original)), dict(_leaves(document.data))
    lines = [f"--- {document.path if document.existed else '/dev/null'}", f"+++ {document.path}"]
    for keys in before | after:
        name, old, new = ".".join(keys), before.get(keys), after.get(keys)
        if old == new:
            continue
        if isinstance(old, list) and isinstance(new, list):
            lines += [f"-{name}[{index}]" for index, item in enumerate(old) if item not in new]
            lines += [
                f"+{name}[{index}] = {_shown(item)}" for index, item in enumerate(new) if item not in old
            ]
            continue
        if keys in before:
            lines.append(f"-{name}")
        if keys in after:
            lines.append(f"+{name} = {_shown(new)}")
    return "\n".join(line if values else line.partition(" = ")[0] for line in lines)


def _shown(value: Any) -> str:
    return TOKEN.sub(marker("token"), json.dumps(value, ensure_ascii=False))


def _leaves(table: dict[str, Any], above: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*above, key))
        else:
            yield (*above, key), value
