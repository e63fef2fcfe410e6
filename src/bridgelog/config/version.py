"""The format version of `config.toml`, which can be checked without loading the model."""

import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from bridgelog.core.errors import NewerHomeError
from bridgelog.host.files import read_text

FORMAT_VERSION = 1


def refuse_newer_config(path: Path) -> None:
    with suppress(OSError, ValueError, RecursionError):
        if is_newer(tomllib.loads(read_text(path))):
            raise NewerHomeError(path)


def is_newer(data: Mapping[str, Any]) -> bool:
    return isinstance(version := data.get("version"), int) and version > FORMAT_VERSION
