"""Keeps an event from counting twice where one source has its id and another, in an older version, has not."""

from bridgelog.telemetry.labels import label
from bridgelog.telemetry.observations import Observation

# Such an event without an id is provisional, and has a `common_key`.
IDENTIFIABLE = frozenset({"prompt", "stop", "skill", "tool", "subagent"})


def common_key(event: Observation) -> str:
    """What a session's events of one kind share, and its calls of one tool. Logs may withhold an MCP tool's name."""
    if event.kind != "tool":
        return event.session
    return f"{event.session}:{'mcp' if event.tool_type == 'mcp' else label(event.tool)}"


def overruling(identified: Observation) -> Observation:
    """Says that this source has the events of that common key, with their ids."""
    return Observation(
        identified.agent_tool,
        identified.kind,
        common_key(identified),
        identified.source,
        identified.session,
        identified.at,
        weak=True,
        overrules=True,
    )


def fingerprint(request: Observation) -> str:
    """Stands in for a request id, which gateways may not give. A session's context seldom has one size twice."""
    read, written = request.cache_read_tokens or 0, request.cache_write_tokens or 0
    return f"{request.session}:{request.input_tokens or 0}:{read}:{written}"
