"""Diagnoses what took a session's time and what failed. These functions take its events in order of time."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from bridgelog.telemetry.queries.ranking import FAMILY_FIELDS
from bridgelog.telemetry.queries.timeline import Event, TimelineSpan, Turn

_FAMILIES_LISTED = 8
# Of the tools' time: one call with this much is the cause, and with none over the second it is a long tail.
_COSTLY_SHARE = 0.5
_SMALL_SHARE = 0.1
# A part is unhealthy with this many failures, if they are this share of what it did.
_FEWEST_FAILURES = 3
_UNHEALTHY_SHARE = 0.2


def family(call: Event) -> str:
    name = call[FAMILY_FIELDS.get(call["tool_type"], "tool")] or call["tool"] or "unknown"
    return f"{call['tool_type'] or 'tool'}:{name}"


def name_of(event: Event) -> str:
    if event["kind"] != "tool":
        return f"{event['kind']}:{event['model'] or 'unknown'}"
    return f"{family(event)}/{event['tool']}" if event["tool_type"] == "mcp" else family(event)


def milliseconds(span: TimelineSpan) -> int:
    return round((span.end - span.start) * 1000)


def model_retries(events: Sequence[Event]) -> int | None:
    """Counts failed attempts. A CLI may report one as an event, in the request's `attempts`, or both."""
    attempts = [each for each in events if each["kind"] in ("request", "request_error")]
    retries = 0
    unanswered: Counter[str | None] = Counter()
    for each in attempts:
        agent = each["subagent"]
        unanswered[agent] = max(unanswered[agent], (each["attempts"] or 1) - 1)
        if each["kind"] == "request":
            retries += unanswered.pop(agent)
        else:
            unanswered[agent] += 1
    return retries + unanswered.total() if attempts else None


def tool_retries(events: Sequence[Event]) -> list[Event]:
    """The calls that repeat one that failed, with no edit between that could have mended it."""
    failed: set[tuple[str, ...]] = set()
    repeats = []
    for call in events:
        if call["kind"] != "tool":
            continue
        same = (call["subagent"], call["mcp_server"], call["tool"], call["input_hash"])
        if same in failed:
            repeats.append(call)
        if call["outcome"] == "failed" and call["input_hash"]:
            failed.add(same)
        elif call["outcome"] == "ok" and call["edits"]:
            failed.clear()
        else:
            failed.discard(same)
    return repeats


def time_spent(turns: Sequence[Turn], parts: Mapping[str, Any]) -> dict[str, Any]:
    """Summarizes where the time went, by part and by tool family. `parts` is the turns' `split`."""
    spans = [span for turn in turns for span in turn.spans if span.part == "tools"]
    by_family: defaultdict[str, list[int]] = defaultdict(list)
    for span in spans:
        by_family[family(span.event)].append(milliseconds(span))
    families = sorted(by_family.items(), key=lambda item: -sum(item[1]))
    return {
        "time_went_to": _verdict(parts, spans),
        "time_ms": parts,
        "tool_time": [
            {"family": name, "calls": len(each), "ms": sum(each), "longest_ms": max(each)}
            for name, each in families[:_FAMILIES_LISTED]
        ],
        "families_left_out": len(families[_FAMILIES_LISTED:]),
    }


def _verdict(parts: Mapping[str, Any], calls: Sequence[TimelineSpan]) -> str:
    total = parts["total"]
    if not total:
        return "unknown: no source has timed this"
    part = max((name for name in parts if name != "total"), key=lambda name: parts[name] or 0)
    verdict = f"{part} ({(parts[part] or 0) / total:.0%})"
    if part != "tools" or not calls:
        return verdict
    longest = max(calls, key=milliseconds)
    ms, tools_ms = milliseconds(longest), parts["tools"] or 0
    if ms >= _COSTLY_SHARE * tools_ms:
        return f"{verdict}: one costly call, {name_of(longest.event)}, of {ms} ms"
    shape = "a long tail of" if ms <= _SMALL_SHARE * tools_ms else "spread over"
    return f"{verdict}: {shape} {len(calls)} calls, the longest of {ms} ms"


def health(events: Sequence[Event]) -> dict[str, Any]:
    """Rates the model, the tools and the orchestration.

    A call's first failure counts against the tools, and an unchanged repeat against the orchestration.
    """
    calls = [each for each in events if each["kind"] == "tool"]
    judged = [
        call
        for call in calls
        if call["outcome"] == "failed" or (call["outcome"] == "ok" and not call["guessed"])
    ]
    repeats = {call["seq"] for call in tool_retries(events) if call["outcome"] == "failed"}
    failures = [call for call in judged if call["outcome"] == "failed" and call["seq"] not in repeats]
    of_tools = [call for call in failures if call["tool_type"] != "agent"]
    subagents = len(failures) - len(of_tools)
    kinds = Counter(each["kind"] for each in events)
    retries = model_retries(events)
    errors = [each for each in events if each["kind"] == "request_error"]
    parts = {
        "model": _state(retries or 0, kinds["request"] + (retries or 0))
        | {"requests": kinds["request"] or None, "failed_attempts": retries, "errors": _classes(errors)},
        "tools": _state(len(of_tools), len(judged) - len(repeats))
        | {
            "calls_with_outcome": len(judged),
            "failed": len(of_tools),
            "failed_most": dict(Counter(map(family, of_tools)).most_common(3)),
            "errors": _classes(of_tools),
        },
        "orchestration": _state(len(repeats) + subagents, len(judged))
        | {
            "failed_again_unchanged": len(repeats),
            "failed_subagents": subagents,
            "denied": sum(call["outcome"] == "denied" for call in calls),
            "compactions": kinds["compaction"],
        },
    }
    return {"unhealthy": [name for name, part in parts.items() if part["state"] == "unhealthy"], **parts}


def _state(failures: int, total: int) -> dict[str, Any]:
    is_unhealthy = failures >= max(_FEWEST_FAILURES, _UNHEALTHY_SHARE * total)
    return {"state": "unhealthy" if is_unhealthy else "ok" if total else "unknown"}


def _classes(failures: Sequence[Event]) -> dict[str, int]:
    return dict(Counter(each["error_class"] or "other" for each in failures).most_common(3))
