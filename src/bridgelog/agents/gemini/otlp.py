"""Gemini CLI's OpenTelemetry. Without `logPrompts`, a call's log has neither arguments nor an exit code."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from bridgelog.agents.gemini import events
from bridgelog.agents.gemini.events import note_reply
from bridgelog.agents.reading import amount, json_object, measures_of, note_exit, succeeded
from bridgelog.telemetry.failures import error_class
from bridgelog.telemetry.hashing import Hasher
from bridgelog.telemetry.ingest.otlp.records import Attributes, LogRecord, Point, Span
from bridgelog.telemetry.ingest.reader import OtlpReader
from bridgelog.telemetry.observations import Measure, Observation, Quantity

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

    def keeps(self, record: LogRecord | Span | Point) -> str | None:
        name = record.event_name if isinstance(record, LogRecord) else record.name
        return name if _KEPT.fullmatch(name) else None

    def log(self, record: LogRecord) -> Iterator[Observation]:
        said = record.attributes
        if not self.keeps(record):
            return
        session, at = said.get("session.id") or record.resource.get("session.id") or "", record.at_ns / 1e9
        seen = Observation(events.AGENT_TOOL, "prompt", session, "log", session, at, model=said.get("model"))
        # Parallel calls can end in one millisecond.
        seen.occurrence = self.hasher([record.at_ns, said])
        seen.trace_id = record.trace_id or None
        if inside := _SUBAGENT_PROMPT.fullmatch(said.get("prompt_id") or ""):
            seen.subagent = inside[1]
        else:
            seen.turn = said.get("prompt_id")
        seen.duration_ms = amount(said.get("duration_ms"))
        if seen.duration_ms is not None:
            seen.started_at, seen.ended_at = at - seen.duration_ms / 1000, at
        match record.event_name.removeprefix("gemini_cli."):
            case "user_prompt":
                yield seen
            case "api_response":
                yield events.request(
                    seen,
                    prompt=said.get("input_token_count"),
                    cached=said.get("cached_content_token_count"),
                    tool=said.get("tool_token_count"),
                    output=said.get("output_token_count"),
                    thoughts=said.get("thoughts_token_count"),
                )
            case "api_error":
                cause = error_class(said.get("error.message") or said.get("error"))
                limited = str(said.get("status_code")) == "429"
                yield _once(
                    replace(seen, kind="request_error", error_class="rate_limit" if limited else cause)
                )
            case "tool_call":
                yield from events.with_activation(_call(self.hasher, seen, said))
            case "agent.start":
                yield events.subagent(
                    replace(seen, part="start", started_at=at), said["agent_id"], said["agent_name"]
                )
            case "agent.finish":
                seen.part, seen.outcome = (
                    "finish",
                    "ok" if said.get("terminate_reason") == "GOAL" else "failed",
                )
                yield events.subagent(seen, said["agent_id"], said["agent_name"])
            case "chat_compression":
                yield _once(replace(seen, kind="compaction"))

    def span(self, span: Span) -> Iterator[Observation]:
        """A request's span has no counts, by which it could be paired with the other sources' record of it."""
        if span.name != "tool_call":
            return
        said, end = span.attributes, span.end_ns / 1e9
        seen = Observation(events.AGENT_TOOL, "tool", "", "span", said["gen_ai.conversation.id"], end)
        seen.occurrence = said.get("gen_ai.tool.call_id") or span.span_id
        seen.started_at, seen.ended_at = span.start_ns / 1e9, end
        seen.trace_id, seen.span_id = span.trace_id, span.span_id
        # The status is OK for a call that failed, too.
        yield events.call(seen, said["gen_ai.tool.name"])

    def point(self, point: Point) -> Iterator[Measure]:
        said = point.attributes
        if point.name != "gemini_cli.token.usage" or not (quantity := _QUANTITIES.get(said["type"])):
            return
        session = said.get("session.id") or point.resource.get("session.id")
        yield from measures_of(point, self.hasher, events.AGENT_TOOL, session, quantity)


def _once(seen: Observation) -> Observation:
    """For an event that only a log reports, which needs no pairing."""
    return replace(seen, key=f"{seen.session}/{seen.occurrence}", occurrence="")


def _call(hasher: Hasher, seen: Observation, said: Attributes) -> Observation:
    call = events.call(seen, said["function_name"], said.get("mcp_server_name"))
    arguments = json_object(said.get("function_args"))
    events.note_input(call, hasher, arguments)
    exit_code = (json_object(said.get("metadata")) or {}).get("exitCode")
    if said.get("decision") == "reject" or said.get("error_type") == "policy_violation":
        call.outcome = "denied"
    elif not succeeded(said.get("success")):
        events.note_error(call, said.get("error") or "")
        note_reply(call, arguments, said.get("error"))
    elif call.tool_type == "bash" and exit_code:
        note_exit(call, int(exit_code), None)
    else:
        call.outcome, call.guessed = "ok", call.tool_type == "bash"
    return call
