"""The agent CLIs whose telemetry Bridgelog reads."""

from bridgelog.agents.claude.reader import ClaudeReader
from bridgelog.agents.codex.reader import CodexReader
from bridgelog.agents.gemini.reader import GeminiReader
from bridgelog.telemetry.ingest.reader import Reader

READERS: tuple[type[Reader], ...] = (ClaudeReader, CodexReader, GeminiReader)
