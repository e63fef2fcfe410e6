"""The result of one check."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class CheckResult:
    """A `note` is worth knowing and breaks nothing. Without a `fix`, a failure's `detail` says what to do."""

    check: str
    status: Literal["ok", "note", "fail"]
    detail: str
    fix: str | None = None
