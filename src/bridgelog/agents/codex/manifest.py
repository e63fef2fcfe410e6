"""Codex's manifest."""

import os

from bridgelog.core.manifest import Manifest


def _folder() -> str:
    return os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")


# It has no `file_tools`: Codex reads files through the shell.
MANIFEST = Manifest(
    name="codex",
    title="Codex",
    agent_tool="codex-cli",
    folder=_folder,
    mcp_clients=("codex-mcp-client",),
    shell_variables=("CODEX_THREAD_ID", "CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED"),
    call_id_key="callId",
    session_keys=("sessionId", "threadId"),
    # The second is that of `notify`.
    session_fields=("session_id", "thread-id"),
    turn_end_events=("Stop", "SubagentStop", "SessionEnd"),
    setup="bridgelog.agents.codex.setup:CodexSetup",
    hook_reader="bridgelog.agents.codex.hooks:read_hook",
    otlp_reader="bridgelog.agents.codex.otlp:CodexOtlp",
    transcript_reader="bridgelog.agents.codex.transcript:CodexTranscript",
)
