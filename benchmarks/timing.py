"""Interleaved timing, and the tables that report it."""

import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    verdict: str = ""

    def markdown(self) -> str:
        rule = "|---|" + "--:|" * (len(self.header) - 1)
        header, *rows = (f"| {' | '.join(row)} |" for row in (self.header, *self.rows))
        return "\n".join([header, rule, *rows, *(["", self.verdict] if self.verdict else [])])


@dataclass(frozen=True)
class Timing:
    milliseconds: Sequence[float]

    @property
    def median(self) -> float:
        return statistics.median(self.milliseconds)

    @property
    def p95(self) -> float:
        return statistics.quantiles(self.milliseconds, n=20)[-1]


def interleave(
    contenders: Mapping[str, Callable[[], object]],
    *,
    rounds: int,
    warm_up: int,
    tidy: Callable[[], object] = lambda: None,
) -> dict[str, Timing]:
    """Runs each contender once a round, in a shuffled order, so that noise on the machine hits all alike.

    `tidy` runs after each one, off the clock.
    """
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    shuffler = random.Random(0)
    for _ in range(warm_up + rounds):
        for name in shuffler.sample(list(contenders), len(contenders)):
            start = time.perf_counter()
            contenders[name]()
            samples[name].append((time.perf_counter() - start) * 1000)
            tidy()
    return {name: Timing(times[warm_up:]) for name, times in samples.items()}


def compare(title: str, timings: Mapping[str, Timing], *, baseline: str, verdict: str = "") -> Table:
    rows = [
        [name, f"{timing.median:.1f}", f"{timing.p95:.1f}", f"{timing.median / timings[baseline].median:.2f}"]
        for name, timing in timings.items()
    ]
    return Table([title, "Median ms", "p95 ms", "Ratio"], rows, verdict)


def judge(target: str, is_met: bool) -> str:
    return f"Target: {target}. {'Met' if is_met else 'MISSED'}."
