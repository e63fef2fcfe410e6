"""The edits that `setup` makes to Codex's settings, and whether Codex trusts the hooks."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any

from bridgelog.agents.codex.manifest import MANIFEST
from bridgelog.agents.setup.contract import Override, Setup, sdk_overrides
from bridgelog.agents.setup.document import Document, Keys, SettingsFile, lookup
from bridgelog.agents.setup.edits import (
    SERVER_NAME,
    SIGNATURE,
    Collector,
    Default,
    Edit,
    HookEntries,
    ServerCommand,
    ServerEntry,
    hook_command,
    hook_handler,
)
from bridgelog.agents.setup.exporter import Exporter
from bridgelog.agents.setup.json_syntax import JsonSyntax
from bridgelog.agents.setup.toml_syntax import TomlSyntax
from bridgelog.host.home import Home

_NOTIFY = ("notify",)


@dataclass(frozen=True, slots=True)
class Notifier:
    """The edit that adds Bridgelog to `notify`.

    Codex runs only one program, so a shell goes in front of the user's and passes the event to both.
    """

    file: SettingsFile
    home: Home

    def apply(self, document: Document) -> None:
        script = (
            f'for event; do :; done; {hook_command(self.home, "codex")} "$event" >/dev/null 2>&1; '
            '[ $# -gt 1 ] || exit 0; exec "$@"'
        )
        ours = ["/bin/sh", "-c", script, "bridgelog-notify"]
        if document.items(_NOTIFY)[: len(ours)] != ours:
            self.undo(document, set())
            document.put(_NOTIFY, [*ours, *document.items(_NOTIFY)])

    def undo(self, document: Document, made: Set[Keys]) -> None:
        match document.get(_NOTIFY):
            case [_, "-c", str(script), _, *own] if SIGNATURE in script:
                document.put(_NOTIFY, own)


_TRUST_ADVICE = (
    "Codex runs a hook only once you have trusted it, and asks again when it changes. Start `codex` and accept "
    'at "Hooks need review". Until then `codex exec` skips the hooks without saying so.'
)
_STATE = ("hooks", "state")
_TIMEOUT_SECONDS = 600
_SHORT_TIMEOUT_SECONDS = {"session_end": 1, "interrupt": 1}


def trust_obstacle(config: Document, hooks: HookEntries) -> str | None:
    """Returns why Codex would skip a hook. It records trust in `config.toml`, by the hook's position and hash."""
    states = config.table(_STATE)
    for key, fingerprint in _fingerprints(hooks):
        if lookup(states, (key, "enabled")) is False:
            return (
                f'A hook is turned off. Remove `enabled = false` from [hooks.state."{key}"] in {config.path}.'
            )
        if lookup(states, (key, "trusted_hash")) != fingerprint:
            return _TRUST_ADVICE
    return None


def _fingerprints(hooks: HookEntries) -> Iterator[tuple[str, str]]:
    document = hooks.file.read()
    # Codex follows the links in CODEX_HOME, and none in its default folder.
    folder = document.path.parent.resolve() if os.environ.get("CODEX_HOME") else document.path.parent
    for event, number, position in hooks.places(document):
        label, group = re.sub("(?<=.)(?=[A-Z])", "_", event).lower(), document.items(("hooks", event))[number]
        yield f"{folder / document.path.name}:{label}:{number}:{position}", _hash(label, group, position)


def _hash(event: str, group: dict[str, Any], position: int) -> str:
    """Computes Codex's hash of a hook: its group with this handler alone, and the defaults filled in."""
    defaults = {"async": False, "timeout": _SHORT_TIMEOUT_SECONDS.get(event, _TIMEOUT_SECONDS)}
    identity = group | {"event_name": event, "hooks": [defaults | group["hooks"][position]]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"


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
    advice = (_TRUST_ADVICE,)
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
        return sdk_overrides(exporter, "OTEL_EXPORTER_OTLP_HEADERS", *by_signal)

    def hook_obstacle(self) -> str | None:
        config = _config().read()
        # The older name counts only without the newer.
        name = "hooks" if "hooks" in config.table(("features",)) else "codex_hooks"
        if config.get(("features", name)) is False:
            return f"Hooks are turned off. Remove `{name} = false` from [features] in {config.path}."
        return trust_obstacle(config, self.hooks())

    def obstacles(self) -> list[str]:
        entry = self.server_entry()
        if entry.file.read().get((*entry.keys, "enabled")) is False:
            return [f"Remove `enabled = false` from [mcp_servers.{SERVER_NAME}] in {entry.file.path}."]
        return []


def _config() -> SettingsFile:
    return SettingsFile(MANIFEST.path("config.toml"), TomlSyntax())
