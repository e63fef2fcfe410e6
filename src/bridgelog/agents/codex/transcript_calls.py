"""The tool calls in a rollout: what the model asked for, what it was told, and what Codex ran."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from bridgelog.agents.codex import events, tools
from bridgelog.agents.reader_helpers import json_object, note_exit, note_failure, text
from bridgelog.telemetry.ingest.hashing import Hasher
from bridgelog.telemetry.ingest.reader import Row
from bridgelog.telemetry.ledger.cleaning import label
from bridgelog.telemetry.ledger.observations import Observation

# Calls whose answer never came, as after a crash, would otherwise pile up in the saved state.
_MOST_OPEN_CALLS = 64
_SCRIPT_FIELDS = ("tool", "tool_type", "mcp_server", "bash_cli", "input_hash", "edits", "commits", "remote")
_UNNAMED_CALLS = {"local_shell_call": "local_shell", "tool_search_call": "tool_search"}


class Calls:
    def __init__(self, hasher: Hasher, open_calls: dict[str, Any]) -> None:
        self._hasher = hasher
        # An answer has only its call's id. This holds what is needed of the call to read it.
        self._open = open_calls

    def asked(self, base: Observation, item: Row) -> Iterator[Observation]:
        name = item.get("name") or _UNNAMED_CALLS[item["type"]]
        call_id, namespace = _id_of(item), item.get("namespace")
        given = item.get("arguments") or item.get("input") or item.get("action")
        if name in tools.WRAPPERS and namespace in {None, "functions"}:
            scripted = tools.scripted_call(base, self._hasher, call_id, given or "")
            self._remember(call_id, {"script": {field: getattr(scripted, field) for field in _SCRIPT_FIELDS}})
            return
        # Older versions name an MCP tool `server__tool`.
        if "__" in name and not namespace and not name.startswith(tools.MCP_PREFIX):
            name = tools.MCP_PREFIX + name
        self._remember(call_id, {"name": label(name), "namespace": label(namespace)})
        call = tools.call(base, call_id, name, namespace)
        call.part, call.started_at = "asked", base.at
        tools.note_input(call, self._hasher, given)
        yield call
        if call.tool_type == "bash" and isinstance(given, str) and "SKILL.md" in given:
            yield from _skills(base, json_object(given))

    def answered(self, base: Observation, item: Row) -> Iterator[Observation]:
        if not (asked := self._open.pop(call_id := _id_of(item), None)):
            return
        output = tools.text_of(item.get("output"))
        if "script" in asked:
            scripted = replace(base, kind="tool", key=call_id, **asked["script"])
            yield from filter(None, [tools.blocked_in_script(scripted, output)])
            return
        call = tools.call(base, call_id, asked["name"], asked["namespace"])
        call.part, call.ended_at = "answered", base.at
        tools.note_output(call, output)
        yield call

    def ran_command(self, base: Observation, call_id: str, item: Row) -> Iterator[Observation]:
        # The human's own `!command`, and input to a process that an earlier call started.
        if item.get("source") in {"user_shell", "unified_exec_interaction"}:
            return
        call = tools.call(base, call_id, tools.SHELL)
        tools.note_input(call, self._hasher, item)
        if item.get("status") == "declined":
            call.outcome = "denied"
        elif item.get("exit_code") is not None:
            note_exit(call, item["exit_code"], item.get("aggregated_output"))
        elif item.get("status") == "failed":
            note_failure(call, item.get("aggregated_output"))
        yield call
        yield from _skills(base, item)

    def ran_patch(self, base: Observation, call_id: str, item: Row) -> Observation:
        call = tools.call(base, call_id, tools.PATCH)
        if item.get("status") == "declined":
            call.outcome = "denied"
        elif item.get("success", item.get("status") != "failed"):
            call.outcome = "ok"
        else:
            note_failure(call, item.get("stderr"))
        return call

    def ran_mcp(self, base: Observation, call_id: str, item: Row) -> Observation:
        invocation, result = item.get("invocation", item), item.get("result") or {}
        call = tools.mcp_call(base, call_id, invocation["server"], invocation["tool"])
        tools.note_input(call, self._hasher, invocation.get("arguments") or {})
        error = result.get("Err") or (item.get("error") or {}).get("message")
        result = result.get("Ok") or result
        failed = error or result.get("isError") or item.get("status") == "failed"
        tools.note_output(call, (error or tools.text_of(result)) if failed else "", succeeded=not failed)
        return call

    def _remember(self, call_id: str, asked: Row) -> None:
        if len(self._open) >= _MOST_OPEN_CALLS:
            del self._open[next(iter(self._open))]
        self._open[call_id] = asked


def _id_of(item: Row) -> str:
    """Returns a call's id. It must be text, since it becomes a key of the saved state."""
    if not (call_id := text(item.get("call_id")) or text(item.get("id"))):
        raise ValueError("The call has no id")
    return call_id


def _skills(base: Observation, arguments: Row | None) -> Iterator[Observation]:
    for name in tools.skills_read(tools.command_of(arguments)):
        yield events.skill(replace(base, started_at=None, ended_at=None), name)
