"""Gemini CLI's sources, as the ledger's facts."""

from collections.abc import Iterable, Mapping
from glob import glob
from pathlib import Path
from typing import Any

from bridgelog.agents.gemini import events, hooks, otlp
from bridgelog.agents.gemini.chat import Chat
from bridgelog.agents.gemini.folder import gemini_folder
from bridgelog.telemetry.ingest.otlp.records import LogRecord, Point, Span
from bridgelog.telemetry.ingest.reader import Reader, Row
from bridgelog.telemetry.observations import Measure, Observation


class GeminiReader(Reader):
    name = "gemini"
    agent_tool = events.AGENT_TOOL
    namespace = "gemini_cli."
    transcript = Chat

    def hook(self, payload: Row, at: float) -> Iterable[Observation]:
        return hooks.read_hook(self.hasher, payload, at)

    def sends_as(self, service: str) -> bool:
        return service == "gemini-cli"

    def log(self, record: LogRecord) -> Iterable[Observation]:
        return otlp.read_log(self.hasher, record)

    def span(self, span: Span) -> Iterable[Observation]:
        return otlp.read_span(span)

    def point(self, point: Point) -> Iterable[Measure]:
        return otlp.read_point(self.hasher, point)

    def keeps(self, record: LogRecord | Span | Point) -> str | None:
        return otlp.kept_name(record)

    def bridge_call(self, meta: Mapping[str, Any]) -> tuple[str | None, str | None]:
        """Its `_meta` has only a progress token."""
        return None, None

    def transcript_folders(self) -> list[Path]:
        # The rest of `tmp` holds tool output and checkpoints.
        return sorted(gemini_folder().glob("tmp/*/chats"))

    def followed_folders(self) -> list[Path]:
        return [gemini_folder() / "tmp"]

    @classmethod
    def transcripts_of(cls, payload: Row) -> list[Path]:
        """No hook names a subagent's chat, which lies in a folder of the session's beside the main one."""
        named = super().transcripts_of(payload)
        folders = [chat.parent / str(payload.get("session_id")) for chat in named]
        return named + [folder / name for folder in folders for name in glob("*.jsonl", root_dir=folder)]

    def recognises(self, row: Row) -> bool:
        if "type" in row:
            return bool(row["type"] == "gemini" and not row.keys().isdisjoint(("tokens", "toolCalls")))
        return "sessionId" in row and ("projectHash" in row or "messages" in row or "startTime" in row)
