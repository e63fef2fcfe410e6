"""Reads Gemini CLI's OpenTelemetry. Without `logPrompts`, a call's log has neither arguments nor an exit code."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from bridgelog.agents.gemini import events
from bridgelog.agents.gemini.events import note_reply
from bridgelog.agents.reader_helpers import amount, json_object, measures_of, note_exit, succeeded
from bridgelog.telemetry.ingest.classify import error_class
from bridgelog.telemetry.ingest.hashing import Hasher
from bridgelog.telemetry.ingest.otlp.records import Attributes, LogRecord, MetricPoint, Span
from bridgelog.telemetry.ingest.reader import OtlpReader
from bridgelog.telemetry.ledger.observations import Measure, Observation, Quantity

_QUANTITIES: dict[str, Quantity] = {
    "input": "input_tokens",
    "tool": "input_tokens",
    "cache": "cache_read_tokens",
    "output": "output_tokens",
    "thought": "output_tokens",
}
_KEPT = re.compile(
    r"gemini_cli\.(?:user_prompt|api_(?:request|response|error)|tool_call|chat_compression"
    r"|(?:agent|api\.request|tool\.call|token|session|lines|file\.operation)\.[a-z_.]+)"
    r"|gen_ai\.client\.(?:token\.usage|operation\.duration)|llm_call|tool_call|agent_call|schedule_tool_calls"
)
# A subagent's prompt id is its own id, `#` and a number. The main thread's has eight `#` or none.
_SUBAGENT_PROMPT = re.compile(r"([^#]+)#\d+")


class GeminiOtlp(OtlpReader):
    namespace = "gemini_cli."

    def sends_as(self, service: str) -> bool:
        return service == "gemini-cli"

    def keeps(self, record: LogRecord | Span | MetricPoint) -> str | None:
        name = record.event_name if isinstance(record, LogRecord) else record.name
        return name if _KEPT.fullmatch(name) else None

    def log(self, record: LogRecord) -> Iterator[Observation]:
        attributes = record.attributes
        if not self.keeps(record):
            return
        session, at = (
            attributes.get("session.id") or record.resource.get("session.id") or "",
            record.at_ns / 1e9,
        )
        base = Observation(
            events.AGENT_TOOL, "prompt", session, "log", session, at, model=attributes.get("model")
        )
        # Parallel calls can end in one millisecond.
        base.occurrence = self.hasher([record.at_ns, attributes])
        base.trace_id = record.trace_id or None
        if inside := _SUBAGENT_PROMPT.fullmatch(attributes.get("prompt_id") or ""):
            base.subagent = inside[1]
        else:
            base.turn = attributes.get("prompt_id")
        base.duration_ms = amount(attributes.get("duration_ms"))
        if base.duration_ms is not None:
            base.started_at, base.ended_at = at - base.duration_ms / 1000, at
        match record.event_name.removeprefix("gemini_cli."):
            case "user_prompt":
                yield base
            case "api_response":
                yield events.request(
                    base,
                    prompt=attributes.get("input_token_count"),
                    cached=attributes.get("cached_content_token_count"),
                    tool=attributes.get("tool_token_count"),
                    output=attributes.get("output_token_count"),
                    thoughts=attributes.get("thoughts_token_count"),
                )
            case "api_error":
                cause = error_class(attributes.get("error.message") or attributes.get("error"))
                limited = str(attributes.get("status_code")) == "429"
                yield _with_own_key(
                    replace(base, kind="request_error", error_class="rate_limit" if limited else cause)
                )
            case "tool_call":
                yield from events.with_activation(_call(self.hasher, base, attributes))
            case "agent.start":
                yield events.subagent(
                    replace(base, part="start", started_at=at),
                    attributes["agent_id"],
                    attributes["agent_name"],
                )
            case "agent.finish":
                base.part, base.outcome = (
                    "finish",
                    "ok" if attributes.get("terminate_reason") == "GOAL" else "failed",
                )
                yield events.subagent(base, attributes["agent_id"], attributes["agent_name"])
            case "chat_compression":
                yield _with_own_key(replace(base, kind="compaction"))

    def span(self, span: Span) -> Iterator[Observation]:
        """Reads tool calls only. A request's span has no token counts by which to pair it with other sources."""
        if span.name != "tool_call":
            return
        attributes, end = span.attributes, span.end_ns / 1e9
        base = Observation(events.AGENT_TOOL, "tool", "", "span", attributes["gen_ai.conversation.id"], end)
        base.occurrence = attributes.get("gen_ai.tool.call_id") or span.span_id
        base.started_at, base.ended_at = span.start_ns / 1e9, end
        base.trace_id, base.span_id = span.trace_id, span.span_id
        # The status is OK for a call that failed, too.
        yield events.call(base, attributes["gen_ai.tool.name"])

    def point(self, point: MetricPoint) -> Iterator[Measure]:
        attributes = point.attributes
        if point.name != "gemini_cli.token.usage" or not (quantity := _QUANTITIES.get(attributes["type"])):
            return
        session = attributes.get("session.id") or point.resource.get("session.id")
        yield from measures_of(point, self.hasher, events.AGENT_TOOL, session, quantity)


def _with_own_key(base: Observation) -> Observation:
    """Gives a unique key to an event that only a log reports, which needs no pairing."""
    return replace(base, key=f"{base.session}/{base.occurrence}", occurrence="")


def _call(hasher: Hasher, base: Observation, attributes: Attributes) -> Observation:
    call = events.call(base, attributes["function_name"], attributes.get("mcp_server_name"))
    arguments = json_object(attributes.get("function_args"))
    events.note_input(call, hasher, arguments)
    exit_code = (json_object(attributes.get("metadata")) or {}).get("exitCode")
    if attributes.get("decision") == "reject" or attributes.get("error_type") == "policy_violation":
        call.outcome = "denied"
    elif not succeeded(attributes.get("success")):
        events.note_error(call, attributes.get("error") or "")
        note_reply(call, arguments, attributes.get("error"))
    elif call.tool_type == "bash" and exit_code:
        note_exit(call, int(exit_code), None)
    else:
        call.outcome, call.guessed = "ok", call.tool_type == "bash"
    return call
