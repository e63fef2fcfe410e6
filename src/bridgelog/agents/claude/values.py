"""What all of Claude Code's sources share: its name, and which prompts are the human's."""

from bridgelog.agents.claude.manifest import MANIFEST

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
