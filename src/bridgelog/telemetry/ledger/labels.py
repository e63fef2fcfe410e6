"""Checks the names that a source supplies, since a model can put anything where a skill's or a tool's name belongs."""

import re
from functools import lru_cache

_NAME = re.compile(r"[\w.:/@+\[\]()<>-]+(?: [\w.:/+()-]+){0,3}")
_EMAIL_ADDRESS = re.compile(r"@[\w.-]+\.[A-Za-z]")
_LONGEST = 120


def label(value: object) -> str | None:
    """Returns a plausible name as it is, "other" for any other text, and None for what is not text."""
    if not isinstance(value, str) or not value:
        return None
    return _checked(value) if len(value) <= _LONGEST else "other"


@lru_cache(maxsize=4096)
def _checked(name: str) -> str:
    return name if _NAME.fullmatch(name) and not _EMAIL_ADDRESS.search(name) else "other"
