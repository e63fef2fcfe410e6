"""Codex's OpenTelemetry. It names threads, and a subagent's thread is not its session."""

from collections.abc import Iterator

from msgspec.structs import replace

from bridgelog.agents.codex import events, tools
from bridgelog.agents.reading import amount, count, measures_of, succeeded
from bridgelog.telemetry.failures import error_class
from bridgelog.telemetry.hashing import Hasher
from bridgelog.telemetry.ingest.otlp.records import Attributes, LogRecord, Point, Span
from bridgelog.telemetry.ingest.reader import OtlpReader
from bridgelog.telemetry.labels import label
from bridgelog.telemetry.observations import Measure, Observation, Quantity

_LOG_COUNTS = ("input_token_count", "cached_token_count", "cache_write_token_count", "output_token_count")
_SPAN_COUNTS = tuple(
    f"gen_ai.usage.{name}_tokens" for name in ("input", "cache_read.input", "cache_write.input", "output")
)
_QUANTITIES: dict[str, Quantity] = {
    "input": "input_tokens",
    "cached_input": "cache_read_tokens",
    "cache_write_input": "cache_write_tokens",
    "output": "output_tokens",
}
_KEPT_LOGS = frozenset(
    f"codex.{name}"
    for name in (
        "conversation_starts", "user_prompt", "api_request", "websocket_request", "tool_decision",
        "tool_result", "skill_invocation", "turn_ttft",
    )
)  # fmt: skip
_TOKEN_METRIC = "codex.turn.token_usage"
_KEPT_METRICS = (
    _TOKEN_METRIC,
    "codex.tool.call",
    "codex.mcp.call",
    "codex.api_request",
    "codex.thread.started",
)
_TURN_SPAN, _MCP_SPAN, _REQUEST_SPAN = "session_task.turn", "mcp.tools.call", "handle_responses"


class CodexOtlp(OtlpReader):
    namespace = "codex."

    def sends_as(self, service: str) -> bool:
        # The name is the front end's: codex_exec, codex_cli_rs, codex_vscode, Codex Desktop.
        return service.lower().startswith("codex")

    def keeps(self, record: LogRecord | Span | Point) -> str | None:
        said = record.attributes
        if isinstance(record, Point):
            return record.name if record.name.startswith(_KEPT_METRICS) else None
        if isinstance(record, LogRecord):
            name = record.event_name
            tells = name.startswith("codex.") and (_LOG_COUNTS[0] in said or "error.message" in said)
            return name if tells or name in _KEPT_LOGS else None
        known = record.name in {_TURN_SPAN, _MCP_SPAN} or _is_request(record) or _is_dispatch(record)
        return record.name if known else None

    def log(self, record: LogRecord) -> Iterator[Observation]:
        said = record.attributes
        thread = said.get("conversation.id") or said.get("sender_thread_id") or ""
        at, occurrence = record.at_ns / 1e9, str(record.at_ns)
        seen = Observation(
            events.AGENT_TOOL, "session_start", thread, "log", thread, at, model=said.get("model")
        )
        seen.turn, seen.trace_id = said.get("turn.id"), record.trace_id or None
        match record.event_name:
            case "codex.conversation_starts" if thread:
                yield seen
            case "codex.user_prompt":
                yield events.prompt(seen, thread, occurrence)
            case "codex.sse_event" | "codex.websocket_event" if _LOG_COUNTS[0] in said:
                request = events.request("log", thread, at, occurrence, _usage(said, _LOG_COUNTS))
                yield replace(request, model=seen.model)
            case "codex.api_request" | "codex.websocket_request" if thread:
                yield from _request_error(seen, said, occurrence)
            case "codex.sse_event" if said.get("event.kind") == "response.completed":
                # A broken stream is logged under its own kind too. This is the one record for each attempt.
                yield from _request_error(seen, said, occurrence)
            case "codex.tool_decision" if str(said["decision"]).lower().startswith(("denied", "abort")):
                yield replace(_call(seen, said), part="decision", outcome="denied")
            case "codex.tool_result":
                yield from _result(self.hasher, seen, said)
            case "codex.skill_invocation":
                yield events.skill(seen, said["skill.name"])
            case "codex.agent_communication" if said.get("kind") == "spawn":
                yield events.subagent(replace(seen, started_at=at), said["receiver_thread_id"])

    def span(self, span: Span) -> Iterator[Observation]:
        said, start, end = span.attributes, span.start_ns / 1e9, span.end_ns / 1e9
        if _is_request(span):
            # It covers only the last event of the stream, and its trace is all that ties it to a session.
            request = events.request("span", span.trace_id, end, span.span_id, _usage(said, _SPAN_COUNTS))
            yield replace(request, trace_id=span.trace_id, span_id=span.span_id)
            return
        if not self.keeps(span):
            return
        thread = said.get("conversation.id") or said["thread.id"]
        seen = Observation(events.AGENT_TOOL, "stop", "", "span", thread, end, started_at=start, ended_at=end)
        seen.turn, seen.trace_id, seen.span_id = said.get("turn.id"), span.trace_id, span.span_id
        if span.name == _TURN_SPAN:
            yield replace(seen, key=said["turn.id"], model=said.get("model"), session_alias=span.trace_id)
        elif span.name == _MCP_SPAN:
            call = tools.mcp_call(seen, said["tool.call_id"], said["mcp.server.name"], said["tool.name"])
            call.part, call.outcome = "server", "ok"
            if span.failed or said.get("codex.mcp.call.outcome", "ok") != "ok":
                call.outcome = "failed"
            yield call
        elif said["tool_name"] not in tools.WRAPPERS:
            call = tools.call(seen, said["call_id"], said["tool_name"])
            if str(said.get("aborted")).lower() == "true":
                call.outcome, call.error_class, call.guessed = "failed", "interrupted", True
            else:
                call.returned = call.tool_type in {"bash", "mcp"}
            yield call

    def point(self, point: Point) -> Iterator[Measure]:
        said = point.attributes
        if point.name != _TOKEN_METRIC or not (quantity := _QUANTITIES.get(said["token_type"])):
            return
        yield from measures_of(point, self.hasher, events.AGENT_TOOL, None, quantity)


def _is_request(span: Span) -> bool:
    return span.name == _REQUEST_SPAN and _SPAN_COUNTS[0] in span.attributes


def _is_dispatch(span: Span) -> bool:
    said = span.attributes
    return "call_id" in said and "conversation.id" in said and span.name == said.get("tool_name")


def _usage(said: Attributes, names: tuple[str, ...]) -> Attributes:
    return {count: said.get(name) for count, name in zip(events.COUNTS, names, strict=True)}


def _request_error(seen: Observation, said: Attributes, occurrence: str) -> Iterator[Observation]:
    status, message = count(said.get("http.response.status_code")) or 0, said.get("error.message")
    if message or status >= 400:
        yield replace(
            seen,
            kind="request_error",
            key=f"{seen.session}/{occurrence}",
            error_class="rate_limit" if status == 429 else error_class(message),
            attempts=(count(said.get("attempt")) or 0) + 1,
            duration_ms=amount(said.get("duration_ms")),
            ended_at=seen.at,
        )


def _call(seen: Observation, said: Attributes) -> Observation:
    call_id = said.get("call_id") or f"{seen.session}/{seen.at}/{label(said['tool_name'])}"
    return tools.call(seen, call_id, said["tool_name"], said.get("tool_namespace"))


def _result(hasher: Hasher, seen: Observation, said: Attributes) -> Iterator[Observation]:
    output, arguments = said.get("output") or "", said.get("arguments") or ""
    went_well = succeeded(said.get("success"))
    if said["tool_name"] in tools.WRAPPERS and said.get("tool_namespace") in {None, "", "functions"}:
        if not went_well:
            scripted = tools.scripted_call(seen, hasher, said["call_id"], arguments)
            yield from filter(None, [tools.blocked_in_script(scripted, output)])
        return
    call = _call(seen, said)
    if call.tool_type != "mcp" and (server := said.get("mcp_server")):
        call = tools.mcp_call(seen, call.key, server, said["tool_name"].removeprefix(f"{server}__"))
    call.ended_at, call.duration_ms = seen.at, amount(said.get("duration_ms"))
    tools.note_input(call, hasher, arguments)
    tools.note_output(call, output, succeeded=went_well)
    yield call
