"""The edits that `setup` makes to Codex's settings."""

from collections.abc import Iterator, Sequence
from typing import Any

from bridgelog.agents.codex import trust
from bridgelog.agents.codex.manifest import MANIFEST
from bridgelog.agents.codex.notifier import Notifier
from bridgelog.agents.collector import Collector
from bridgelog.agents.contract import Setup
from bridgelog.agents.exporter import Exporter
from bridgelog.agents.hook_entries import HookEntries, hook_handler
from bridgelog.agents.overrides import Override, of_the_sdk
from bridgelog.agents.server_entry import SERVER_NAME, ServerCommand, ServerEntry
from bridgelog.agents.settings.document import SettingsFile
from bridgelog.agents.settings.edits import Default, Edit
from bridgelog.agents.settings.json_syntax import JsonSyntax
from bridgelog.agents.settings.syntax import Keys
from bridgelog.agents.settings.toml_syntax import TomlSyntax

_DEFAULTS = {
    # Without it the first turn starts before the tools are there.
    "required": True,
    # The first agent of the day waits for the daemon to start.
    "startup_timeout_sec": 60,
    # Progress does not reset this limit, so it sits far above the default `wait` of 45 s.
    "tool_timeout_sec": 660,
}
_EVENTS = (
    *("SessionStart", "SessionEnd", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PermissionRequest"),
    *("SubagentStart", "SubagentStop", "Stop", "Interrupt", "PostCompact"),
)
_EXPORTERS = {"exporter": "logs", "trace_exporter": "traces", "metrics_exporter": "metrics"}


class CodexSetup(Setup):
    advice = (trust.ADVICE,)
    headless_advice = "`codex exec` cannot ask, so it refuses the tools that reach a target."

    def server_entry(self) -> ServerEntry:
        return ServerEntry(_config(), "mcp_servers", _DEFAULTS, command=ServerCommand.of(self.home))

    def pre_approval(self) -> Default:
        entry = self.server_entry()
        return Default(entry.file, (*entry.keys, "default_tools_approval_mode"), "approve")

    def hooks(self, *, steer: bool = False) -> HookEntries:
        # With SessionEnd in the background, Codex warns at each start.
        handlers = {
            event: hook_handler(
                self.home, self.name, steer=steer and event == "PreToolUse", background=event != "SessionEnd"
            )
            for event in _EVENTS
        }
        return HookEntries(SettingsFile(MANIFEST.path("hooks.json"), JsonSyntax()), handlers)

    def edits(self, *, steer: bool) -> Sequence[Edit]:
        return [*super().edits(steer=steer), Notifier(_config(), self.home)]

    def collector(self, exporter: Exporter) -> Collector:
        values: dict[Keys, Any] = {("otel", "log_user_prompt"): False}
        for key, signal in _EXPORTERS.items():
            place = {"endpoint": f"{exporter.endpoint}/v1/{signal}", "protocol": "binary"}
            values["otel", key] = {
                "otlp-http": {**place, "headers": {"Authorization": exporter.authorization}}
            }
        return Collector(_config(), "otel", values, tuple(_EXPORTERS))

    def overrides(self, exporter: Exporter | None) -> Iterator[Override]:
        by_signal = (f"OTEL_EXPORTER_OTLP_{signal.upper()}_HEADERS" for signal in _EXPORTERS.values())
        return of_the_sdk(exporter, "OTEL_EXPORTER_OTLP_HEADERS", *by_signal)

    def hook_obstacle(self) -> str | None:
        config = _config().read()
        # The older name counts only without the newer.
        name = "hooks" if "hooks" in config.table(("features",)) else "codex_hooks"
        if config.get(("features", name)) is False:
            return f"Hooks are turned off. Remove `{name} = false` from [features] in {config.path}."
        return trust.trust_obstacle(config, self.hooks())

    def obstacles(self) -> list[str]:
        entry = self.server_entry()
        if entry.file.read().get((*entry.keys, "enabled")) is False:
            return [f"Remove `enabled = false` from [mcp_servers.{SERVER_NAME}] in {entry.file.path}."]
        return []


def _config() -> SettingsFile:
    return SettingsFile(MANIFEST.path("config.toml"), TomlSyntax())
