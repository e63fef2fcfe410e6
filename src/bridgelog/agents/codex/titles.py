"""The thread in which the terminal app has a conversation named.

No record of it names that conversation, but its notify quotes the prompt. So the thread becomes part of a name
made of that prompt, and the name becomes part of the session in which the prompt was typed.
"""

import re

from bridgelog.agents.codex.events import made_at
from bridgelog.telemetry.hashing import Hasher
from bridgelog.telemetry.observations import Observation

ROLE = "title"
_REQUEST = re.compile(r"Generate a concise, single-line task title .*?\n\nUser prompt:\n(.*)", re.DOTALL)
# The quote may be cut short.
_COMPARED_CHARACTERS = 100
# Tells apart the sessions that begin with the same words. The thread's turn follows the prompt's within seconds.
_PERIOD_SECONDS = 600


def quoted_prompt(message: object) -> str | None:
    found = _REQUEST.match(message) if isinstance(message, str) else None
    return found[1] if found else None


def meeting_name(hasher: Hasher, seen: Observation, prompt: object) -> str | None:
    if not isinstance(prompt, str) or (begun := made_at(seen.turn)) is None:
        return None
    return hasher([seen.folder, prompt.strip()[:_COMPARED_CHARACTERS], begun // _PERIOD_SECONDS])
