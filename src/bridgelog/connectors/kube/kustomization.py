"""Finds the paths that a kustomization, or the config of one of its transformers, pulls in."""

from collections.abc import Iterator
from typing import Any

import yaml

from bridgelog.core.calls import CallFailure, Cause

FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")

PLUGIN_KEYS = ("generators", "transformers", "validators")
_PATH_KEYS = (
    *("resources", "bases", "components", "crds", "configurations", "patchesstrategicmerge"),
    *("files", "envs", "env", "path", "paths", "targetfilepath", *PLUGIN_KEYS),
)
_NESTING_KEYS = (
    "patches",
    "patchesjson6902",
    "replacements",
    "openapi",
    "configmapgenerator",
    "secretgenerator",
)


def references(text: str | bytes, name: str) -> Iterator[tuple[str, str]]:
    """Each path, after the key that it is under."""
    try:
        for document in yaml.safe_load_all(text):
            yield from _within(document, name)
    except (yaml.YAMLError, RecursionError, ValueError):
        raise CallFailure(Cause.BAD_ARGUMENTS, f"{name} is not valid YAML. Mend it first.") from None


def _within(node: Any, name: str) -> Iterator[tuple[str, str]]:
    for spelled, value in node.items() if isinstance(node, dict) else ():
        key = str(spelled).lower()
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict) and key in _NESTING_KEYS:
                yield from _within(item, name)
            elif not isinstance(item, str) or not item or key not in (*_PATH_KEYS, "patches"):
                continue
            elif "\n" not in item and not item.startswith("{"):
                yield key, item.split("=", 1)[-1] if key == "files" else item
            elif key in PLUGIN_KEYS:
                yield from references(item, name)
