"""The agent CLIs that Bridgelog knows."""

from bridgelog.agents.claude.setup import Claude
from bridgelog.agents.codex.setup import Codex
from bridgelog.agents.contract import AgentCli
from bridgelog.agents.gemini.setup import Gemini

AGENT_CLIS: dict[str, type[AgentCli]] = {cli.name: cli for cli in (Claude, Codex, Gemini)}
