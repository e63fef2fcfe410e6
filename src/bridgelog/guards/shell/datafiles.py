"""Reads the data files under `data/`, including the descriptions of what common commands change."""

import fnmatch
import re
import tomllib
from functools import cache
from importlib.resources import files
from itertools import product
from typing import Any


def read_table(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "data" / name).read_text(encoding="utf-8"))


def names_in(folder: str) -> list[str]:
    entries = (files(__package__) / "data" / folder).iterdir()
    return sorted(f"{folder}/{entry.name}" for entry in entries if entry.name.endswith(".toml"))


def any_of(globs: str, flags: int = 0) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs.split())), flags)


def describe(phrase: str, otherwise: str = "") -> str:
    """Returns a sentence on what `phrase` changes. It is a program, with the subcommand or option that writes."""
    if effect := _effects().get(phrase):
        return f"`{phrase}` {effect}."
    return otherwise or f"`{phrase}` can change something."


@cache
def _effects() -> dict[str, str]:
    return {
        " ".join(words): effect
        for effect, phrases in read_table("effects.toml").items()
        for phrase in phrases.split(",")
        for words in product(*(word.split("|") for word in phrase.split()))
    }
