"""What a released version's `setup` registered still works, and `doctor` and `setup --undo` recognise it.

Each file of `setups/` holds a user's settings before and after that version ran `setup claude --steer`,
`setup codex` and `setup gemini`. Its paths and its port are placeholders.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.agent import DEADLINE
from tests.support.sshd import free_port

RELEASED = sorted((Path(__file__).parent / "setups").iterdir())
CLIS = ("claude", "codex", "gemini")


@pytest.fixture(params=RELEASED, ids=lambda path: path.stem)
def released(request, bridge):
    root, text = bridge.home.parent, request.param.read_text()
    for name, value in {"@ROOT@": root, "@PYTHON@": sys.executable, "@PORT@": free_port()}.items():
        text = text.replace(name, str(value))
    files = json.loads(text)
    for name, content in files["after"].items():
        (root / name).parent.mkdir(mode=0o700, exist_ok=True)
        (root / name).touch(0o600)
        (root / name).write_text(content)
    (key := bridge.home / "telemetry.key").touch(0o600)
    key.write_bytes(bytes.fromhex(files["telemetry_key"]))
    return files


def test_doctor_accepts_it_and_setup_has_nothing_to_change(bridge, released):
    checks = bridge.json("doctor", env={"PATH": "/nonexistent"})["checks"]
    status = {each["check"]: each["status"] for each in checks}
    for cli in CLIS:
        assert [status[cli + part] for part in ("", " handshake", " telemetry", " transcripts")] == ["ok"] * 4
        assert not bridge.json("setup", cli, *(["--steer"] if cli == "claude" else []))["changed"]


@pytest.mark.parametrize(
    ("settings", "event", "tool"),
    [
        (".claude/settings.json", "PreToolUse", "Bash"),
        (".codex/hooks.json", "PreToolUse", "Bash"),
        (".gemini/settings.json", "BeforeTool", "run_shell_command"),
    ],
)
def test_its_hook_commands_reach_the_journal(bridge, released, settings, event, tool):
    text = (bridge.user_home / settings).read_text().replace("// mine", "")
    [[handler]] = (group["hooks"] for group in json.loads(text)["hooks"][event])
    payload = {"session_id": "s", "hook_event_name": event, "tool_name": tool, "cwd": str(bridge.project)}
    payload["tool_input"] = {"command": "ssh 127.0.0.1 uptime"}
    bridge.run("start")
    options = {"env": {"HOME": str(bridge.user_home)}, "text": True, "timeout": DEADLINE}
    subprocess.run(handler["command"], shell=True, check=True, input=json.dumps(payload), **options)
    assert bridge.wait_for_call(lambda call: call["tool"])["connection"] == "127.0.0.1"


def test_undo_brings_back_the_users_own_files(bridge, released):
    for cli in CLIS:
        assert bridge.json("setup", cli, "--undo")["changed"]
    left = {str(path.relative_to(bridge.home.parent)): path for path in bridge.user_home.rglob("*")}
    assert {name: path.read_text() for name, path in left.items() if path.is_file()} == released["before"]
