"""What a row of `stats` or a point of a series says about its events."""

import math
from dataclasses import dataclass, field

from typing_extensions import TypedDict

from bridgelog.telemetry.ledger.tally import COUNTERS, USAGE, Tally, histogram_of


class Figures(TypedDict):
    """Totals over a group of events. A null is unknown, which is not the same as zero."""

    sessions: int | None
    requests: int | None
    input_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    unpriced_requests: int
    prompts: int | None
    tool_calls: int | None
    failed: int | None
    denied: int | None
    unknown_outcomes: int
    p50_ms: float | None
    p95_ms: float | None
    tool_ms: float | None
    request_errors: int
    skill_activations: int
    subagents: int
    events: int


@dataclass(slots=True)
class Group:
    tally: Tally = field(default_factory=Tally)
    # Of the calls that were read one by one. The others are in the tally's histogram.
    durations: list[float] = field(default_factory=list)

    def figures(self, *, percentiles: bool = True) -> Figures:
        """Computes the totals. Percentiles are most of the work, so a caller may skip them."""
        count = dict(zip(COUNTERS, self.tally.counts, strict=True))
        only_metrics = 0 < count["events"] == count["from_metrics"]
        no_outcomes = only_metrics or 0 < count["tool_calls"] == count["unknown_outcomes"]
        p50, p95 = self._percentiles(0.5, 0.95) if percentiles else (None, None)
        tokens = {name: count[name] if count[f"with_{name}"] else None for name in USAGE}
        return {
            "sessions": self.tally.members.bit_count() or (None if only_metrics else 0),
            # Hooks and metrics do not see requests, so where there was work and none is known, there were some.
            "requests": count["requests"] or (None if count["events"] else 0),
            "input_tokens": tokens["input_tokens"],
            "cache_read_tokens": tokens["cache_read_tokens"],
            "cache_write_tokens": tokens["cache_write_tokens"],
            "output_tokens": tokens["output_tokens"],
            "cost_usd": count["nano_usd"] / 1e9 if count["with_cost"] else None,
            "unpriced_requests": count["unpriced_requests"],
            "prompts": None if only_metrics else count["prompts"],
            "tool_calls": None if only_metrics else count["tool_calls"],
            "failed": None if no_outcomes else count["failed"],
            "denied": None if no_outcomes else count["denied"],
            "unknown_outcomes": count["unknown_outcomes"],
            "p50_ms": p50,
            "p95_ms": p95,
            "tool_ms": count["tool_ms"] if self.tally.histogram or self.durations else None,
            "request_errors": count["request_errors"],
            "skill_activations": count["skill_activations"],
            "subagents": count["subagents"],
            "events": count["events"],
        }

    def _percentiles(self, *shares: float) -> list[float | None]:
        if self.tally.histogram:
            merged = Tally(histogram=self.tally.histogram + histogram_of(self.durations))
            return [merged.percentile(share) for share in shares]
        ordered = sorted(self.durations)
        return [ordered[math.ceil(share * len(ordered)) - 1] if ordered else None for share in shares]


FIGURES = tuple(Group().figures())
