"""Whether two sets of rollouts differ by more than noise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from firegoat_ci.gates.statistics import fisher_p, wilson
from firegoat_ci.gates.tally import deciding_rollouts
from firegoat_ci.records.run import Change, LaneResult, Series

Metric = Literal["time_s", "cost_usd", "errors", "interruptions"]
METRICS: tuple[Metric, ...] = ("time_s", "cost_usd", "errors", "interruptions")

PASS_RATE_LEVEL = 0.05
# Four metrics are tested at once, so each gets a stricter level than the pass rate.
METRIC_LEVEL = 0.01
FEWEST_VALUES = 3
SMALLEST_RELATIVE_CHANGE = 0.1
# A script's time hardly varies within a run, so a busier machine would always look significant.
SMALLEST_TIME_CHANGE_S = 1.0


class Sums(NamedTuple):
    """All that is kept of one metric's known values. Sums of several runs add up."""

    size: int
    total: float
    squares: float

    @property
    def mean(self) -> float:
        return self.total / self.size

    @property
    def variance(self) -> float:
        return max(self.squares - self.total * self.mean, 0) / (self.size - 1)


@dataclass(frozen=True)
class Sample:
    """Some graded rollouts of one lane. A metric that none of them knows is absent."""

    graded: int
    passed: int
    metrics: Mapping[Metric, Sums]

    @classmethod
    def of(cls, lane: LaneResult) -> "Sample":
        graded = [r for r in deciding_rollouts(lane.rollouts) if r.status == "completed" and r.outcome]
        metrics = {}
        for metric in METRICS:
            if values := [v for r in graded if (v := getattr(r.metrics, metric)) is not None]:
                metrics[metric] = Sums(len(values), sum(values), sum(v * v for v in values))
        return cls(len(graded), sum(r.outcome == "succeeded" for r in graded), metrics)

    @classmethod
    def pool(cls, samples: Sequence["Sample"]) -> "Sample":
        metrics = {}
        for metric in METRICS:
            if known := [sample.metrics[metric] for sample in samples if metric in sample.metrics]:
                metrics[metric] = Sums(*map(sum, zip(*known, strict=True)))
        return cls(sum(s.graded for s in samples), sum(s.passed for s in samples), metrics)

    @property
    def pass_rate(self) -> float | None:
        return self.passed / self.graded if self.graded else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return wilson(self.passed, self.graded) if self.graded else None

    def mean(self, metric: Metric) -> float | None:
        return self.metrics[metric].mean if metric in self.metrics else None

    def series(self) -> Series:
        return Series(graded=self.graded, passed=self.passed, **{m: self.mean(m) for m in METRICS})


def waiting(lane: LaneResult) -> int:
    """Rollouts that wait for a person. Failures need no review, so until then the rate leans towards them."""
    return sum(r.status == "completed" and not r.outcome for r in deciding_rollouts(lane.rollouts))


def changes(before: Sample, after: Sample) -> list[Change]:
    """Each measure that both sides know, the pass rate first."""
    if before.pass_rate is None or after.pass_rate is None:
        return []
    real = fisher_p(before.passed, before.graded, after.passed, after.graded) < PASS_RATE_LEVEL
    found = [Change(measure="pass_rate", before=before.pass_rate, after=after.pass_rate, significant=real)]
    for metric in METRICS:
        if (old := before.metrics.get(metric)) and (new := after.metrics.get(metric)):
            real = _differ(metric, old, new)
            found.append(Change(measure=metric, before=old.mean, after=new.mean, significant=real))
    return found


def _differ(metric: Metric, a: Sums, b: Sums) -> bool:
    """Welch's test, on changes large enough to matter."""
    gap = abs(a.mean - b.mean)
    smallest = max(SMALLEST_RELATIVE_CHANGE * a.mean, SMALLEST_TIME_CHANGE_S if metric == "time_s" else 0)
    if min(a.size, b.size) < FEWEST_VALUES or gap <= smallest:
        return False
    # A few equal counts do not show that there is no spread: assume a tenth of a Poisson count's.
    floor = (a.total + b.total) / (a.size + b.size) / 10 if metric in ("errors", "interruptions") else 0
    error_a, error_b = max(a.variance, floor) / a.size, max(b.variance, floor) / b.size
    if not error_a + error_b:
        return True
    freedom = (error_a + error_b) ** 2 / (error_a**2 / (a.size - 1) + error_b**2 / (b.size - 1))
    return student_p(gap / math.sqrt(error_a + error_b), max(int(freedom), 1)) < METRIC_LEVEL


def student_p(t: float, freedom: int) -> float:
    """The two-sided tail of Student's distribution, by its finite series for whole degrees of freedom."""
    angle = math.atan(t / math.sqrt(freedom))
    odd = freedom % 2
    term, series = math.cos(angle) ** odd, 0.0
    for k in range(1 + odd, freedom, 2):
        series += term
        term *= math.cos(angle) ** 2 * k / (k + 1)
    inside = math.sin(angle) * series
    return 1 - (2 / math.pi * (angle + inside) if odd else inside)
