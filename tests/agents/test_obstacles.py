"""The settings with which an agent CLI would skip what `setup` registered."""

import json

import pytest

from bridgelog.agents.setup.contract import setups
from bridgelog.agents.setup.exporter import UNKNOWN
from bridgelog.agents.setup.plan import Plan
from bridgelog.host.home import Home

COMMAND = "/usr/bin/python3 -m bridgelog hook codex"
# As Codex 0.177.3 wrote them at "Trust all and continue".
HASHES = {
    "pre_tool_use": "25856036d8f2cd4a433e126e09d1edbc564b3a953f5fc6f6cadf832896adf223",
    "session_end": "727b9e3217f0402ca9298d5754794fc661abaac4e1209b4697a3308f9d6009bf",
}


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path)})
    return lambda name: setups(Home(tmp_path / "home"))[name]


@pytest.mark.parametrize(
    ("command", "more", "obstacle"),
    [
        (COMMAND, "", None),
        (f"{COMMAND} --steer", "", "Hooks need review"),
        (COMMAND, "enabled = false", "Remove `enabled = false`"),
        (COMMAND, "[features]\ncodex_hooks = false", "Remove `codex_hooks = false`"),
        (COMMAND, "[features]\ncodex_hooks = false\nhooks = true", None),
    ],
)
def test_codex_runs_a_hook_only_as_it_was_trusted(cli, tmp_path, monkeypatch, command, more, obstacle):
    (folder := tmp_path.resolve() / "dotfiles").mkdir()
    (link := tmp_path / "codex").symlink_to(folder)
    monkeypatch.setenv("CODEX_HOME", str(link))
    hooks = {
        "PreToolUse": [{"hooks": [{"type": "command", "command": command, "async": True}]}],
        "SessionEnd": [{"hooks": [{"type": "command", "command": COMMAND}]}],
    }
    (folder / "hooks.json").write_text(json.dumps({"hooks": hooks}))
    states = [
        f'[hooks.state."{folder}/hooks.json:{event}:0:0"]\ntrusted_hash = "sha256:{digest}"'
        for event, digest in HASHES.items()
    ]
    (folder / "config.toml").write_text("\n".join([*states, more]))
    found = cli("codex").hook_obstacle()
    assert obstacle in found if obstacle else found is None


@pytest.mark.parametrize(("protocol", "is_rival"), [("grpc", True), ("http", False)])
def test_gemini_prefers_its_variables_to_the_protocol_in_its_settings(cli, monkeypatch, protocol, is_rival):
    monkeypatch.setenv("GEMINI_TELEMETRY_OTLP_PROTOCOL", protocol)
    assert bool(Plan(cli("gemini"), UNKNOWN).own_collector) == is_rival


@pytest.mark.parametrize(
    ("name", "variable", "value", "overrides"),
    [
        ("gemini", "GEMINI_TELEMETRY_ENABLED", "false", True),
        ("gemini", "GEMINI_TELEMETRY_ENABLED", "TRUE", True),
        ("gemini", "GEMINI_TELEMETRY_ENABLED", "true", False),
        ("gemini", "GEMINI_TELEMETRY_OTLP_HEADERS", '{"Authorization": "Bearer other"}', True),
        ("codex", "OTEL_EXPORTER_OTLP_LOGS_HEADERS", "a=b,authorization=Bearer%20other", True),
        ("codex", "OTEL_EXPORTER_OTLP_HEADERS", "x-team=shop", False),
        ("codex", "OTEL_EXPORTER_OTLP_HEADERS", UNKNOWN.variables["OTEL_EXPORTER_OTLP_HEADERS"], False),
        ("claude", "OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer other", False),
        ("claude", "OTEL_TRACES_SAMPLER", "parentbased_always_off", True),
        ("claude", "CLAUDE_CODE_SIMPLE", "1", True),
        ("claude", "CLAUDE_CODE_SIMPLE", "0", False),
    ],
)
def test_a_variable_that_wins_over_the_settings_is_found(cli, monkeypatch, name, variable, value, overrides):
    monkeypatch.setenv(variable, value)
    assert [each.variable for each in Plan(cli(name), UNKNOWN).overrides] == [variable] * overrides
