"""Builds Codex's observations that have no id in every source, with keys on which the sources agree."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from bridgelog.agents.codex.manifest import MANIFEST
from bridgelog.agents.reader_helpers import count
from bridgelog.telemetry.ledger.cleaning import label
from bridgelog.telemetry.ledger.observations import Observation, Source

AGENT_TOOL = MANIFEST.agent_tool
# As a rollout names them. Input includes the cache, and output includes reasoning.
COUNTS = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens")
DEFAULT_ROLE = "default"
_UUID_7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7", re.IGNORECASE)


def request(
    source: Source, session: str, at: float, occurrence: str, usage: Mapping[str, Any]
) -> Observation:
    """Builds a request. Its token counts are the key, since a span has nothing else, not even the thread."""
    whole, read, written, output = (count(usage.get(name)) or 0 for name in COUNTS)
    return Observation(
        AGENT_TOOL,
        "request",
        f"{whole}/{read}/{output}",
        source,
        session,
        at,
        occurrence=occurrence,
        ended_at=at,
        input_tokens=max(whole - read - written, 0),
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=output,
    )


def prompt(base: Observation, thread: str, occurrence: str) -> Observation:
    """Builds a prompt, keyed by its thread: a log has no turn id, and one turn can take several prompts."""
    return replace(base, kind="prompt", key=thread, occurrence=occurrence)


def skill(base: Observation, name: str) -> Observation:
    """Builds a skill's activation. Naming a skill and then reading its file in one turn count once."""
    return replace(base, kind="skill", key=f"{base.turn or base.session}/{label(name)}", skill=name)


def subagent(base: Observation, thread: str, role: str | None = None) -> Observation:
    return replace(
        base,
        kind="subagent",
        key=thread,
        subagent=thread,
        subagent_type=role,
        session_alias=thread,
        turn=None,
    )


def uuid_time(identifier: object) -> float | None:
    """Returns the time in the id of a thread or a turn, which is a UUID of version 7."""
    found = _UUID_7.match(identifier) if isinstance(identifier, str) else None
    return int(found[1] + found[2], 16) / 1000 if found else None
