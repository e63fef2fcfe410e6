"""What a call's record has in addition when the call is a write."""

from dataclasses import dataclass
from typing import NotRequired

from typing_extensions import TypedDict


class RowChangeJson(TypedDict):
    before: dict[str, str | int | bool | None] | None
    """Null for an inserted row."""
    after: dict[str, str | int | bool | None] | None
    """Null for a deleted row."""
    table: NotRequired[str]


class EffectJson(TypedDict):
    summary: str
    rows: NotRequired[int]
    exact: NotRequired[bool]
    """Whether `rows`, `files` and `bytes` are exact."""
    sample: NotRequired[list[RowChangeJson]]
    diff: NotRequired[str]
    """A unified diff. A line that starts with a backslash is a note, such as that the rest is left out."""
    files: NotRequired[int]
    bytes: NotRequired[int]
    details: NotRequired[dict[str, str]]
    """Labelled lines, such as cascades and triggers."""


@dataclass(slots=True)
class Change:
    """Its text is masked before it is put here."""

    effect: EffectJson
    # Whether the job reported `effect`. If not, it is what was expected beforehand.
    effect_observed: bool = False
    # Whether an effect had a text that only the human's card may show.
    has_secret_text: bool = False
    ran_at: float | None = None
    # False while it is known to have changed nothing.
    ran: bool = False
    denied_by: str | None = None
    denial_reason: str | None = None
    # The id of the change that this one undoes.
    undoes: str | None = None
    # Where the connection led when the undo data was saved.
    destination: str | None = None
    undoable: bool = False
    undo_reason: str = ""
