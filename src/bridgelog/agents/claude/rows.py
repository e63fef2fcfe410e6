"""The parts of a transcript's row that are read. The rest, which is most of it, is checked but never built."""

from typing import Annotated, Any

import msgspec

from bridgelog.telemetry.ingest.reader import Row

_Tokens = Annotated[int, msgspec.Meta(ge=0, lt=10**12)] | None
NO_JSON = msgspec.Raw(b"null")


class _Part(msgspec.Struct, omit_defaults=True, gc=False):
    pass


class Block(_Part):
    type: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    is_error: bool | None = None
    # Left as JSON: only an error's content and a prompt's text are looked at.
    content: msgspec.Raw = NO_JSON
    text: msgspec.Raw = NO_JSON


class _CacheCreation(_Part):
    ephemeral_1h_input_tokens: _Tokens = None


class Usage(_Part):
    input_tokens: _Tokens = None
    cache_creation_input_tokens: _Tokens = None
    cache_read_input_tokens: _Tokens = None
    output_tokens: _Tokens = None
    cache_creation: _CacheCreation | None = None


class Message(_Part):
    id: str | None = None
    role: str | None = None
    model: str | None = None
    content: str | list[Block] | None = None
    stop_reason: str | None = None
    usage: Usage | None = None


class Entry(_Part, rename="camel"):
    is_sidechain: bool | None = None
    request_id: str | None = None
    prompt_id: str | None = None
    message: Message | None = None
    type: str | None = None
    uuid: str | None = None
    timestamp: Any = None
    cwd: str | None = None
    session_id: str | None = None
    version: Any = None
    subtype: str | None = None
    turn_prompt_id: str | None = None
    agent_id: str | None = None
    attribution_agent: str | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    permission_decision: Any = None
    tool_denial_kind: Any = None
    cost_usd: Any = msgspec.field(default=None, name="costUSD")
    duration_ms: Any = None
    retry_in_ms: Any = None
    error: Any = None


_decoder = msgspec.json.Decoder(Entry, strict=False)
parse_rows = _decoder.decode_lines


def type_of(row: Row) -> object:
    """Tools that trim transcripts may keep only the message's role."""
    if "type" in row:
        return row["type"]
    return row["message"].get("role") if isinstance(row.get("message"), dict) else None


def parse_row(line: bytes) -> Entry:
    try:
        return _decoder.decode(line)
    except msgspec.ValidationError:
        # A record of an unknown type may use these names for anything.
        if type_of(msgspec.json.decode(line)) in ("user", "assistant"):
            raise
        return Entry()
