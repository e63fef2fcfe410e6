"""What Claude Code's readers share: which prompts are the human's, and the keys of events that lack an id."""

from bridgelog.agents.claude.manifest import MANIFEST
from bridgelog.telemetry.labels import label
from bridgelog.telemetry.observations import Observation

AGENT_TOOL = MANIFEST.agent_tool

# What Claude Code itself puts where the human's prompt goes.
_NOTIFICATIONS = ("<task-notification>", "<teammate-message")
_NOT_TYPED = (
    *_NOTIFICATIONS,
    "<command-name>",
    "<local-command-",
    "<bash-input>",
    "<bash-stdout>",
    "<bash-stderr>",
    "<user-memory-input>",
    "[Request interrupted by user",
    "This session is being continued from a previous conversation",
)


def is_notification(prompt: object) -> bool:
    """It begins a turn, and logs that withhold its words show it as a prompt."""
    return isinstance(prompt, str) and prompt.lstrip().startswith(_NOTIFICATIONS)


def is_typed(prompt: object) -> bool:
    """A prompt that the source withholds is taken for the human's."""
    return not (isinstance(prompt, str) and prompt.lstrip().startswith(_NOT_TYPED))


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
