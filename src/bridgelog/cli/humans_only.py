"""Keeps an agent from running the human's commands by accident. It is no wall: see docs/security.md."""

from bridgelog.agents.registry import running_agent
from bridgelog.core.errors import BridgelogError
from bridgelog.host import environment
from bridgelog.host.home import Home

# A new command is the human's until it is listed here.
_OPEN_TO_AGENTS = frozenset(
    {
        "compare",
        "demo",
        "doctor",
        "env",
        "explain",
        "hook",
        "insights",
        "journal",
        "list",
        "mask",
        "mcp",
        "serve",
        "start",
        "stats",
        "status",
        "watch",
    }
)


def refuse_agents(command: str | None) -> None:
    if command not in _OPEN_TO_AGENTS and (found := running_agent()):
        agent, variable = found
        raise BridgelogError(
            f"`bridgelog {command}` is for the human, and {variable} is set, which shows that {agent} is running "
            "it. An agent must not approve its own calls, change its own guards or use a saved credential. "
            "Ask the user to run it in a terminal of their own."
        )


def record_environment(home: Home) -> None:
    """Saves this shell's environment for the daemon, unless the shell is an agent's."""
    if not running_agent():
        environment.record(home)
