"""What a check found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class CheckResult:
    """A `note` is worth knowing and breaks nothing. Without a `fix`, a failure's `detail` has the way out."""

    check: str
    status: Literal["ok", "note", "fail"]
    detail: str
    fix: str | None = None
