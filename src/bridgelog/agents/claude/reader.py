"""Claude Code's telemetry."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from bridgelog.agents.claude import otlp
from bridgelog.agents.claude.hooks import Hook
from bridgelog.agents.claude.rows import type_of
from bridgelog.agents.claude.transcript import ClaudeTranscript
from bridgelog.agents.claude.values import AGENT_TOOL
from bridgelog.agents.values import text
from bridgelog.telemetry.ingest.otlp.records import LogRecord, Point, Span
from bridgelog.telemetry.ingest.reader import Reader, Row
from bridgelog.telemetry.observations import Measure, Observation

# Bridgelog's own hooks alone cause several of these for each call.
_NOISE = ("hook", "plugin_loaded", "managed_settings_resolved", "retention_sweep")
_NAME = re.compile(r"[a-z0-9_.]+")
_LONGEST_NAME = 200


class ClaudeReader(Reader):
    name = "claude"
    agent_tool = AGENT_TOOL
    namespace = otlp.PREFIX
    transcript = ClaudeTranscript

    def hook(self, payload: Row, at: float) -> Iterable[Observation]:
        return Hook(payload, at, self.hasher).observations()

    def sends_as(self, service: str) -> bool:
        # The desktop app adds a suffix. The name ending in "hooks" is that of Bridgelog's own export.
        return service.startswith(AGENT_TOOL) and not service.endswith("-hooks")

    def log(self, record: LogRecord) -> Iterable[Observation]:
        return otlp.read_log(record, self.hasher)

    def span(self, span: Span) -> Iterable[Observation]:
        return otlp.read_span(span, self.hasher)

    def point(self, point: Point) -> Iterable[Measure]:
        return otlp.read_point(point, self.hasher)

    def keeps(self, record: LogRecord | Span | Point) -> str | None:
        name = record.event_name if isinstance(record, LogRecord) else record.name
        return _kept_as(name) if len(name) <= _LONGEST_NAME else None

    def bridge_call(self, meta: Mapping[str, Any]) -> tuple[str | None, str | None]:
        return text(meta.get("claudecode/toolUseId")), None

    def transcript_folders(self) -> list[Path]:
        if chosen := os.environ.get("CLAUDE_CONFIG_DIR"):
            return [Path(chosen, "projects")]
        # Some 1.0 versions wrote to the second.
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        return [Path.home() / ".claude" / "projects", config / "claude" / "projects"]

    def recognises(self, row: Row) -> bool:
        message = row.get("message")
        if type_of(row) not in ("user", "assistant") or not isinstance(message, dict):
            return "leafUuid" in row
        return "usage" in message or not row.keys().isdisjoint(("timestamp", "sessionId", "uuid"))


@lru_cache(maxsize=256)
def _kept_as(name: str) -> str | None:
    name = name.removeprefix(otlp.PREFIX)
    # A body that stands in for the event's name may be any text.
    return otlp.PREFIX + name if _NAME.fullmatch(name) and not name.startswith(_NOISE) else None
