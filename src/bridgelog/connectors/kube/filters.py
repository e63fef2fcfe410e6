"""Takes Secrets' values out of kubectl's output as it streams. Text that is cut short is never shown."""

import json
import re
from typing import Protocol

import yaml

from bridgelog.connectors.kube.secrets import MASK, Redactor
from bridgelog.core.calls import CallFailure, Cause

_MOST_HELD = 128 * 1024 * 1024
# Up to its last bracket, or to the end of the line if it has none or `describe` cut it short.
_OBJECT = re.compile(r"(?:&?\{|\[\{|map\[)(?:.*\.\.\.$|.*[}\]]|.*)")
_VALUE_FIELD = re.compile(r"\b(?:data|stringData|value)\\*\"?:")
_DESCRIBED_TOKEN = re.compile(r"(token:\s+)(?!\d+ bytes$)\S")
_DESCRIBED_NEXT = re.compile(r"$|\S+:\s+\d+ bytes$")


class Filter(Protocol):
    def feed(self, text: str) -> str: ...

    def finish(self) -> str:
        """Returns the text that is still held back. Called only if kubectl ended by itself."""


class LineFilter:
    """Masks line by line: tables, `describe`, `diff` and errors, which quote whole objects and patches on one line."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._rest = ""
        self._in_token = False

    def feed(self, text: str) -> str:
        *lines, self._rest = _bounded(self._rest + text).split("\n")
        return "".join(f"{masked}\n" for masked in map(self._mask, lines) if masked is not None)

    def finish(self) -> str:
        return self._mask(self._rest) or ""

    def _mask(self, line: str) -> str | None:
        if self._in_token and not _DESCRIBED_NEXT.match(line):
            return None
        token = _DESCRIBED_TOKEN.match(line)
        self._in_token = bool(token)
        if token:
            return token[1] + MASK
        if _VALUE_FIELD.search(line):
            line = _OBJECT.sub(MASK, line)
        return self._redactor.text(line)


class Objects:
    """Masks JSON objects, and prints them as JSON or YAML. kubectl is asked for JSON, which shows where one ends."""

    def __init__(self, redactor: Redactor, *, as_yaml: bool) -> None:
        self._redactor = redactor
        self._as_yaml = as_yaml
        self._messages = LineFilter(redactor)
        self._rest = ""
        self._lines: list[str] = []
        self._size = 0
        self._separator = ""

    def feed(self, text: str) -> str:
        *lines, self._rest = _bounded(self._rest + text).split("\n")
        return "".join(map(self._take, lines))

    def finish(self) -> str:
        shown = self._take(self._rest) if self._rest else ""
        return shown + (f"{MASK}\n" if self._lines else "")

    def _take(self, line: str) -> str:
        if not self._lines and not line.startswith("{"):
            return self._messages.feed(f"{line}\n")
        self._lines.append(line)
        self._size += len(line)
        if self._size > _MOST_HELD:
            raise _too_large()
        if not (line.startswith(("{", "}")) and line.endswith("}")):
            return ""
        text, self._lines, self._size = "".join(self._lines), [], 0
        try:
            document = json.loads(text)
        except ValueError:
            return f"{MASK}\n"
        self._redactor.objects(document)
        if not self._as_yaml:
            return json.dumps(document, indent=4, ensure_ascii=False) + "\n"
        separator, self._separator = self._separator, "---\n"
        return separator + yaml.dump(document, Dumper=yaml.CSafeDumper, allow_unicode=True, sort_keys=False)


class Manifests:
    """Masks the output of `kustomize`, which prints only YAML."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._text = ""

    def feed(self, text: str) -> str:
        self._text = _bounded(self._text + text)
        return ""

    def finish(self) -> str:
        documents = map(self._redactor.manifests, self._text.split("\n---\n"))
        return "\n---\n".join(each.removesuffix("\n") for each in documents) + "\n" if self._text else ""


def _bounded(text: str) -> str:
    if len(text) > _MOST_HELD:
        raise _too_large()
    return text


def _too_large() -> CallFailure:
    return CallFailure(
        Cause.TARGET_ERROR, "The output is too large to mask, at over 128 MB. Narrow it with `-n` or `-l`."
    )
