"""The edits that `setup` makes to Gemini CLI's settings."""

import os
from collections.abc import Iterator

from bridgelog.agents.gemini.manifest import MANIFEST
from bridgelog.agents.setup.contract import Override, Setup, if_set, sdk_overrides
from bridgelog.agents.setup.document import Keys, SettingsFile
from bridgelog.agents.setup.edits import (
    SERVER_NAME,
    Collector,
    Default,
    HookEntries,
    ServerCommand,
    ServerEntry,
    hook_handler,
)
from bridgelog.agents.setup.exporter import Exporter
from bridgelog.agents.setup.json_syntax import JsonSyntax

_EVENTS = (
    "SessionStart",
    "SessionEnd",
    "BeforeAgent",
    "AfterAgent",
    "BeforeTool",
    "AfterTool",
    "Notification",
)
_VARIABLES = ("GEMINI_TELEMETRY_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT", "GEMINI_TELEMETRY_OUTFILE")
# These stand in the way only with another value.
_REQUIRED_VALUES = {"GEMINI_TELEMETRY_TARGET": "local", "GEMINI_TELEMETRY_OTLP_PROTOCOL": "http"}
# Any other value is false, also `TRUE` and the empty one.
_TRUE = "(?-i:1|true)"


class GeminiSetup(Setup):
    advice = (
        # Trust also lets a folder's own settings run programs, so it stays the user's decision.
        "It starts MCP servers only in folders that you trust. With `gemini -p`, `--skip-trust` trusts one.",
    )
    headless_advice = f"With `gemini -p`, add `--allowed-tools 'mcp_{SERVER_NAME}_*'`."

    def server_entry(self) -> ServerEntry:
        return ServerEntry(_file("settings.json"), "mcpServers", command=ServerCommand.of(self.home))

    def pre_approval(self) -> Default:
        entry = self.server_entry()
        return Default(entry.file, (*entry.keys, "trust"), True)

    def hooks(self, *, steer: bool = False) -> HookEntries:
        # Gemini CLI shows a hook's name while it runs, or else its whole command.
        handlers = {
            event: {"name": SERVER_NAME}
            | hook_handler(self.home, self.name, steer=steer and event == "BeforeTool")
            for event in _EVENTS
        }
        return HookEntries(_file("settings.json"), handlers)

    def collector(self, exporter: Exporter) -> Collector:
        settings = {
            "enabled": True,
            "target": "local",
            "otlpProtocol": "http",
            "otlpEndpoint": exporter.endpoint,
            "otlpHeaders": {"Authorization": exporter.authorization},
            "logPrompts": False,
            # It would add tools' input and output to the spans.
            "traces": None,
            "outfile": None,
        }
        values: dict[Keys, object] = {("telemetry", key): value for key, value in settings.items()}
        destination_keys = ("otlpEndpoint", "outfile", "enabled")
        variables = [
            *_VARIABLES,
            *(name for name, value in _REQUIRED_VALUES.items() if os.environ.get(name) != value),
        ]
        return Collector(
            _file("settings.json"), "telemetry", values, destination_keys, variables, variables_win=True
        )

    def overrides(self, exporter: Exporter | None) -> Iterator[Override]:
        if exporter is None:
            return
        yield from if_set("GEMINI_TELEMETRY_ENABLED", f"(?!{_TRUE}$).*", "turns off its logs")
        yield from if_set("OTEL_SDK_DISABLED", "true", "turns off its telemetry")
        for variable in ("GEMINI_TELEMETRY_LOG_PROMPTS", "GEMINI_TELEMETRY_TRACES_ENABLED"):
            yield from if_set(variable, _TRUE, "makes it send content, which Bridgelog drops")
        yield from sdk_overrides(exporter, "OTEL_EXPORTER_OTLP_HEADERS", "GEMINI_TELEMETRY_OTLP_HEADERS")

    def hook_obstacle(self) -> str | None:
        settings = _file("settings.json").read()
        if settings.get(("hooksConfig", "enabled")) is False:
            return f"Hooks are turned off. Remove `hooksConfig.enabled` from {settings.path}."
        if SERVER_NAME in settings.items(("hooksConfig", "disabled")):
            return f'Remove "{SERVER_NAME}" from `hooksConfig.disabled` in {settings.path}.'
        return None

    def obstacles(self) -> list[str]:
        settings = _file("settings.json").read()
        allowed, excluded = settings.get(("mcp", "allowed")), settings.get(("mcp", "excluded"))
        found = []
        if isinstance(allowed, list) and allowed and SERVER_NAME not in allowed:
            found.append(f'Add "{SERVER_NAME}" to `mcp.allowed` in {settings.path}.')
        if isinstance(excluded, list) and SERVER_NAME in excluded:
            found.append(f'Remove "{SERVER_NAME}" from `mcp.excluded` in {settings.path}.')
        if _file("mcp-server-enablement.json").read().get((SERVER_NAME, "enabled")) is False:
            found.append(f"Run `gemini mcp enable {SERVER_NAME}`.")
        return found


def _file(name: str) -> SettingsFile:
    return SettingsFile(MANIFEST.path(name), JsonSyntax(comments=True))
