"""Ranks the writes of one call, so that the card for `mkdir a && rm -r b` leads with `rm`. It decides no verdict."""

import re

from bridgelog.core.actions import Action

# What the classifiers say of a write, and its gravity. The first that matches counts.
_WORDINGS = (
    (0, re.compile(r"(?i)\b(creates (folders|a file)|deletes empty folders|variable)\b")),
    (
        4,
        re.compile(
            r"(?i)\b(deletes?|destroys|drops?|truncates?|removes?|takes the machine down|cuts or pads)\b"
        ),
    ),
    (
        3,
        re.compile(
            r"(?i)\b(stops|restarts|signals|firewall|accounts|detaches|discard|drain|replaces?|over any)\b"
        ),
    ),
    (2, re.compile(r"(?i)\b(edits|writes to|changes (who|rows|the)|update|alter|installs)\b")),
)
_UNKNOWN = 1
GRAVEST = max(level for level, _ in _WORDINGS)


def gravity(action: Action) -> int:
    return next((level for level, wording in _WORDINGS if wording.search(action.why)), _UNKNOWN)
