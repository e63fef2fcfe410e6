"""Whether Codex will run a hook. It keeps the user's verdicts in `config.toml`, by the hook's place and content."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from typing import Any

from bridgelog.agents.hook_entries import HookEntries
from bridgelog.agents.settings.document import Document
from bridgelog.agents.settings.syntax import lookup

ADVICE = (
    "Codex runs a hook only once you have trusted it, and asks again when it changes. Start `codex` and accept "
    'at "Hooks need review". Until then `codex exec` skips the hooks without saying so.'
)
_STATE = ("hooks", "state")
_TIMEOUT_SECONDS = 600
_SHORT_TIMEOUT_SECONDS = {"session_end": 1, "interrupt": 1}


def trust_obstacle(config: Document, hooks: HookEntries) -> str | None:
    states = config.table(_STATE)
    for key, fingerprint in _fingerprints(hooks):
        if lookup(states, (key, "enabled")) is False:
            return (
                f'A hook is turned off. Remove `enabled = false` from [hooks.state."{key}"] in {config.path}.'
            )
        if lookup(states, (key, "trusted_hash")) != fingerprint:
            return ADVICE
    return None


def _fingerprints(hooks: HookEntries) -> Iterator[tuple[str, str]]:
    document = hooks.file.read()
    # Codex follows the links in CODEX_HOME, and none in its default folder.
    folder = document.path.parent.resolve() if os.environ.get("CODEX_HOME") else document.path.parent
    for event, number, position in hooks.places(document):
        label, group = re.sub("(?<=.)(?=[A-Z])", "_", event).lower(), document.items(("hooks", event))[number]
        yield f"{folder / document.path.name}:{label}:{number}:{position}", _hash(label, group, position)


def _hash(event: str, group: dict[str, Any], position: int) -> str:
    """Of the group with this handler alone, and its defaults filled in."""
    defaults = {"async": False, "timeout": _SHORT_TIMEOUT_SECONDS.get(event, _TIMEOUT_SECONDS)}
    identity = group | {"event_name": event, "hooks": [defaults | group["hooks"][position]]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"
