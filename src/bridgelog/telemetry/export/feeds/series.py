"""Adds up the points of many sessions into a few cumulative series.

Merely dropping the session id would merge two sessions into one series that jumps between their totals. So each point
adds only its increase over the previous point of the same writer.
"""

import time
from bisect import bisect_left

import msgspec

from bridgelog.telemetry.export.feeds.feed import resource_of
from bridgelog.telemetry.export.metrics import OTHER, LabelLimits
from bridgelog.telemetry.export.registry import Export
from bridgelog.telemetry.ingest.otlp.records import MetricPoint
from bridgelog.telemetry.ledger.attribute_policy import POLICY, Use

_MOST_SERIES = 5000
_MOST_WRITERS = 20_000
_MOST_COUNTED = 2**63
# Prometheus keeps milliseconds, and refuses two values for one.
_STEP_NS = 1_000_000
_METRIC, _SERVICE = "__name__", "service.name"


class _Reading(msgspec.Struct, array_like=True):
    at_ns: int
    value: float
    count: int
    buckets: tuple[int, ...]


class Aggregates(msgspec.Struct):
    series: dict[str, MetricPoint] = {}
    # The last point of each cumulative series as it came, the stalest first.
    writers: dict[str, _Reading] = {}
    vocabulary: LabelLimits = msgspec.field(default_factory=LabelLimits)
    sent_ns: int = 0

    def add(self, point: MetricPoint, digest: str, agent_tool: str) -> None:
        counts = (point.count or 0, *point.buckets)
        if (
            not all(0 <= each < _MOST_COUNTED for each in counts)
            or (total := self._total(point, agent_tool)) is None
        ):
            return
        if not point.monotonic:
            if not point.cumulative:
                total.value += point.value
            elif point.at_ns >= total.at_ns:
                total.value, total.at_ns = point.value, point.at_ns
        elif point.value >= 0 and (increase := self._increase(point, digest)):
            total.value += increase.value
            if (
                total.count is not None
                and total.count + increase.count + sum(increase.buckets) < _MOST_COUNTED
            ):
                total.count += increase.count
                buckets = list(total.buckets)
                # Writers of two versions may have different bounds. A bucket goes where its upper one fits.
                for bound, count in zip((*point.bounds, float("inf")), increase.buckets, strict=True):
                    buckets[bisect_left(total.bounds, bound)] += count
                total.buckets = tuple(buckets)

    def points(self, export: Export) -> list[MetricPoint]:
        """Returns every series with the current time, since receivers refuse points from the past."""
        self.sent_ns = max(time.time_ns(), self.sent_ns + _STEP_NS)
        return [
            msgspec.structs.replace(
                total, resource=resource_of(export, total.resource[_SERVICE]), at_ns=self.sent_ns
            )
            for total in self.series.values()
        ]

    def _total(self, point: MetricPoint, agent_tool: str) -> MetricPoint | None:
        labels = {
            name: str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in point.attributes.items()
            if name in POLICY and POLICY[name].use is Use.METRIC_LABEL
        }
        own = {
            _METRIC: point.name,
            _SERVICE: str(point.resource.get(_SERVICE, agent_tool)),
            "agent_tool": agent_tool,
        }
        labels = self.vocabulary.fit(labels | own, _MOST_SERIES, own)
        key = msgspec.json.encode(labels).decode()
        if labels.pop(_METRIC) == OTHER:
            return None
        if key not in self.series:
            resource = {_SERVICE: labels.pop(_SERVICE)}
            total = MetricPoint(
                resource, dict(labels), point.name, time.time_ns(), 0, 0, True, point.unit, point.monotonic
            )
            if point.count is not None:
                total.count, total.bounds, total.buckets = 0, point.bounds, (0,) * (len(point.bounds) + 1)
            self.series[key] = total
        total = self.series[key]
        return (
            total
            if (total.monotonic, total.count is None) == (point.monotonic, point.count is None)
            else None
        )

    def _increase(self, point: MetricPoint, digest: str) -> _Reading | None:
        reading = _Reading(point.at_ns, point.value, point.count or 0, point.buckets or (point.count or 0,))
        if not point.cumulative:
            return reading
        writer = f"{digest} {point.start_ns}"
        last = self.writers.get(writer)
        if last and last.at_ns >= reading.at_ns:
            # A later point came first, and included this one.
            return None
        self.writers.pop(writer, None)
        self.writers[writer] = reading
        if len(self.writers) > _MOST_WRITERS:
            del self.writers[next(iter(self.writers))]
        if last is None or len(last.buckets) != len(reading.buckets):
            return reading
        buckets = tuple(now - before for now, before in zip(reading.buckets, last.buckets, strict=True))
        increase = _Reading(reading.at_ns, reading.value - last.value, reading.count - last.count, buckets)
        # A decrease means that the writer restarted without saying so.
        return reading if min(increase.value, increase.count, *buckets) < 0 else increase
