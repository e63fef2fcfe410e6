"""Codex's sources, as the ledger's facts."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from bridgelog.agents.codex import events, hooks, otlp
from bridgelog.agents.codex.folder import codex_folder
from bridgelog.agents.codex.rollout import RECORDS, Rollout, is_bare_header
from bridgelog.telemetry.ingest.otlp.records import LogRecord, Point, Span
from bridgelog.telemetry.ingest.reader import Reader, Row
from bridgelog.telemetry.observations import Measure, Observation


class CodexReader(Reader):
    name = "codex"
    agent_tool = events.AGENT_TOOL
    namespace = "codex."
    transcript = Rollout

    def hook(self, payload: Row, at: float) -> Iterable[Observation]:
        read = hooks.read_notify if payload.get("type") == "agent-turn-complete" else hooks.read_hook
        return read(self.hasher, payload, at)

    def sends_as(self, service: str) -> bool:
        # The name is the front end's: codex_exec, codex_cli_rs, codex_vscode, Codex Desktop.
        return service.lower().startswith("codex")

    def log(self, record: LogRecord) -> Iterable[Observation]:
        return otlp.read_log(self.hasher, record)

    def span(self, span: Span) -> Iterable[Observation]:
        return otlp.read_span(span)

    def point(self, point: Point) -> Iterable[Measure]:
        return otlp.read_point(self.hasher, point)

    def keeps(self, record: LogRecord | Span | Point) -> str | None:
        return otlp.kept_name(record)

    def bridge_call(self, meta: Mapping[str, Any]) -> tuple[str | None, str | None]:
        return meta.get("callId"), meta.get("sessionId") or meta.get("threadId")

    def transcript_folders(self) -> list[Path]:
        return [codex_folder() / "sessions", codex_folder() / "archived_sessions"]

    def recognises(self, row: Row) -> bool:
        if isinstance(row.get("payload"), dict):
            return row.get("type") in RECORDS
        return is_bare_header(row)
