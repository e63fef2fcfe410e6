"""Gemini CLI's manifest."""

import os

from bridgelog.core.manifest import Manifest


def _folder() -> str:
    return os.path.join(os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~"), ".gemini")


def _denial(reason: str) -> dict[str, object]:
    return {"decision": "deny", "reason": reason}


# It has no `call_id_key`: the `_meta` of its MCP calls holds only a progress token.
MANIFEST = Manifest(
    name="gemini",
    title="Gemini CLI",
    agent_tool="gemini-cli",
    folder=_folder,
    mcp_clients=("gemini-cli-mcp-client",),
    shell_variables=("GEMINI_CLI",),
    file_tools={"read": "read_file", "search": "grep_search", "find": "glob"},
    turn_end_events=("AfterAgent", "SessionEnd"),
    denial=_denial,
    setup="bridgelog.agents.gemini.setup:GeminiSetup",
    hook_reader="bridgelog.agents.gemini.hooks:read_hook",
    otlp_reader="bridgelog.agents.gemini.otlp:GeminiOtlp",
    transcript_reader="bridgelog.agents.gemini.transcript:GeminiTranscript",
)
