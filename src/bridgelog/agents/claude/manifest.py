"""Claude Code's manifest."""

import os

from bridgelog.core.manifest import Manifest


def _folder() -> str:
    return os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")


MANIFEST = Manifest(
    name="claude",
    title="Claude Code",
    agent_tool="claude-code",
    folder=_folder,
    mcp_clients=("claude-code",),
    shell_variables=("CLAUDECODE",),
    session_variable="CLAUDE_CODE_SESSION_ID",
    call_id_key="claudecode/toolUseId",
    file_tools={"read": "Read", "search": "Grep", "find": "Glob"},
    turn_end_events=("Stop", "StopFailure", "SubagentStop", "SessionEnd"),
    setup="bridgelog.agents.claude.setup:ClaudeSetup",
    hook_reader="bridgelog.agents.claude.hooks:read_hook",
    otlp_reader="bridgelog.agents.claude.otlp:ClaudeOtlp",
    transcript_reader="bridgelog.agents.claude.transcript:ClaudeTranscript",
)
