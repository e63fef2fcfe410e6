"""What `bridgelog setup` registers beside the server, and what `doctor` says of it."""

import json
import subprocess
import sys
import tomllib
from urllib.parse import unquote

import pytest

from tests.agents.test_doctor import examine
from tests.support.http import http_client
from tests.support.sshd import free_port
from tests.telemetry.intake import JSON, hook_event, logs, model_request, totals

SECRET = "my-collectors-key"
OWN_HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "my-linter"}]}
OWN_COLLECTORS = {
    "claude": (
        ".claude/settings.json",
        '{\n  "env": {\n    "OTEL_EXPORTER_OTLP_ENDPOINT": "https://otel.example.test",\n'
        f'    "OTEL_EXPORTER_OTLP_HEADERS": "key={SECRET}"\n  }}\n}}\n',
    ),
    "codex": (
        ".codex/config.toml",
        "[otel]\nlog_user_prompt = true # mine\nexporter = { otlp-grpc = { endpoint = 'https://otel.example.test', "
        f'headers = {{ key = "{SECRET}" }} }} }}\n\n[features]\napps = false\n',
    ),
    "gemini": (
        ".gemini/settings.json",
        '{"telemetry": {"enabled": true, "otlpEndpoint": "https://otel.example.test", '
        f'"otlpHeaders": {{"key": "{SECRET}"}}}}}}',
    ),
}


def write(bridge, name, text):
    (path := bridge.user_home / name).parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def as_a_cli_would(bridge, argv, event=""):
    bare = {"HOME": str(bridge.user_home)}
    done = subprocess.run(argv, input=event, env=bare, capture_output=True, text=True, timeout=30)
    return done.returncode, done.stdout + done.stderr


def test_claudes_hooks_and_telemetry_reach_the_ledger_also_after_a_restart(bridge, tmp_path):
    (real := tmp_path / "dotfile").write_text(before := json.dumps({"hooks": {"PreToolUse": [OWN_HOOK]}}))
    (link := bridge.user_home / ".claude/settings.json").parent.mkdir()
    link.symlink_to(real)
    del bridge.env["BRIDGELOG_PORT"]
    bridge.run("start", "--port", free_port())
    report = bridge.run("setup", "claude", "--json").stdout
    settings = json.loads(real.read_text())
    name, value = settings["env"]["OTEL_EXPORTER_OTLP_HEADERS"].split("=")
    assert unquote(value).split()[1] not in report
    assert not {"WorktreeCreate", "WorktreeRemove"} & settings["hooks"].keys()
    assert settings["hooks"]["PreToolUse"][0] == OWN_HOOK
    command = settings["hooks"]["PostToolUse"][0]["hooks"][0]["command"]

    bridge.run("stop")
    for each in (command, command.replace(sys.executable, "/uninstalled/python")):
        assert as_a_cli_would(bridge, ["/bin/sh", "-c", each], hook_event("lost")) == (0, "")
    bridge.run("start")
    assert as_a_cli_would(bridge, ["/bin/sh", "-c", command], hook_event("one")) == (0, "")
    url = settings["env"]["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/v1/logs"
    headers = {name: unquote(value), **JSON}
    with http_client() as exporter:
        exporter.post(url, json=logs(model_request("one")), headers=headers).raise_for_status()
    row = totals(bridge, "one")
    assert (row["tool_calls"], row["requests"]) == (1, 1)
    findings = examine(bridge, 0)
    assert "Last delivered: hooks 2" in findings["claude hooks"]["detail"]
    assert "traces never" in findings["claude telemetry"]["detail"]

    bridge.run("setup", "claude", "--steer")
    own, ours = json.loads(real.read_text())["hooks"]["PreToolUse"]
    assert own == OWN_HOOK
    assert "--steer" in ours["hooks"][0]["command"]
    assert "async" not in ours["hooks"][0]
    bridge.run("setup", "claude", "--undo")
    assert link.is_symlink()
    assert real.read_text() == before


def test_both_of_codexs_notifiers_run_and_doctor_explains_trust(bridge, tmp_path):
    heard = tmp_path / "heard.json"
    before = f"notify = [ '/bin/sh', '-c',\n  'printf %s \"$1\" > {heard}', 'mine' ] # bell\n"
    path = write(bridge, ".codex/config.toml", before)
    bridge.run("setup", "codex")
    assert not bridge.json("setup", "codex")["changed"]
    bridge.run("start")
    turn = {"thread-id": "t", "turn-id": "1", "client": "codex_exec", "input-messages": ["it's $HOME"]}
    event = json.dumps({"type": "agent-turn-complete", **turn})
    assert as_a_cli_would(bridge, [*tomllib.loads(path.read_text())["notify"], event]) == (0, "")
    assert heard.read_text() == event
    assert totals(bridge, "t")["prompts"] == 1
    assert "Hooks need review" in examine(bridge, 0)["codex hooks"]["fix"]
    bridge.run("setup", "codex", "--undo")
    assert path.read_text() == before


@pytest.mark.parametrize("cli", OWN_COLLECTORS)
def test_the_users_collector_stays_until_it_is_taken_and_undo_brings_it_back(bridge, cli):
    path = write(bridge, *OWN_COLLECTORS[cli])
    assert "--take-telemetry" in bridge.run("setup", cli).stderr
    assert "otel.example.test" in path.read_text()
    assert "blt_" not in path.read_text()
    taken = bridge.run("setup", cli, "--take-telemetry", "--json").stdout
    assert "blt_" in path.read_text()
    assert SECRET not in path.read_text() + taken
    assert SECRET not in bridge.run("setup", cli, "--undo", "--json").stdout
    assert path.read_text() == OWN_COLLECTORS[cli][1]


def test_doctor_names_a_collector_in_the_environment_and_a_broken_certificate(bridge):
    own = {"OTEL_EXPORTER_OTLP_ENDPOINT": "https://otel.example.test"}
    assert "in your environment" in bridge.json("setup", "claude", env=own)["own_collector"]
    assert "env" not in json.loads((bridge.user_home / ".claude/settings.json").read_text())
    (bridge.home / "config.toml").write_text(
        f'[listen]\nurl = "https://bridge.example.test"\naddress = "127.0.0.1:{free_port()}"\n'
        f'certificate = "{bridge.project}/gone.pem"\nkey = "{bridge.project}/gone.key"\n'
    )
    findings = examine(bridge, 1, **own)
    assert "--take-telemetry" in findings["claude telemetry"]["fix"]
    assert "gone.pem" in findings["listen"]["detail"]
