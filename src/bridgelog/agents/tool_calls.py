"""What the ledger keeps of a tool call's input and of how the call ended."""

from typing import Any

import msgspec

from bridgelog.telemetry.commands import traits_of
from bridgelog.telemetry.failures import error_class
from bridgelog.telemetry.hashing import Hasher
from bridgelog.telemetry.observations import Observation


def json_object(text: Any) -> dict[str, Any] | None:
    """None for what is no such object: free-form input, or JSON that the CLI has cut or redacted."""
    if not text:
        return None
    try:
        value = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def note_command(call: Observation, hasher: Hasher, command: str) -> None:
    call.bash_cli, call.edits, call.commits, call.remote = traits_of(command)
    call.input_hash = hasher(command)


def note_failure(call: Observation, text: str | None, exit_code: int | None = None) -> None:
    call.outcome, call.error_class = "failed", error_class(text, exit_code)


def note_exit(call: Observation, exit_code: int, output: str | None) -> None:
    if exit_code:
        note_failure(call, output, exit_code)
    else:
        call.outcome = "ok"
