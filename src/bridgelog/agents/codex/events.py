"""The keys under which Codex's sources meet, for the events that have no id in all of them."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from bridgelog.agents.codex.manifest import MANIFEST
from bridgelog.agents.reading import count
from bridgelog.telemetry.labels import label
from bridgelog.telemetry.observations import Observation, Source

AGENT_TOOL = MANIFEST.agent_tool
# As a rollout names them. Input includes the cache, and output includes reasoning.
COUNTS = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens")
DEFAULT_ROLE = "default"
_UUID_7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7", re.IGNORECASE)


def request(
    source: Source, session: str, at: float, occurrence: str, usage: Mapping[str, Any]
) -> Observation:
    """The counts are the key: a span has nothing else, not even the thread."""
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


def prompt(seen: Observation, thread: str, occurrence: str) -> Observation:
    """A log has no turn id, and one turn can take several prompts."""
    return replace(seen, kind="prompt", key=thread, occurrence=occurrence)


def skill(seen: Observation, name: str) -> Observation:
    """Naming a skill and then reading its file, in one turn, is one activation."""
    return replace(seen, kind="skill", key=f"{seen.turn or seen.session}/{label(name)}", skill=name)


def subagent(seen: Observation, thread: str, role: str | None = None) -> Observation:
    return replace(
        seen,
        kind="subagent",
        key=thread,
        subagent=thread,
        subagent_type=role,
        session_alias=thread,
        turn=None,
    )


def made_at(identifier: object) -> float | None:
    """The ids of threads and turns are UUIDs of version 7, which begin with their time."""
    found = _UUID_7.match(identifier) if isinstance(identifier, str) else None
    return int(found[1] + found[2], 16) / 1000 if found else None
