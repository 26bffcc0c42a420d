"""Where things go in a chart, in percent of its width and height, so that it fits any screen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from firegoat_ci.gates.comparison import Metric
from firegoat_ci.gates.statistics import wilson
from firegoat_ci.report import wording
from firegoat_ci.store.history_series import Point

MOST_POINTS = 60


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    top: float  # the ends of its interval
    bottom: float
    verdict: str
    label: str


@dataclass(frozen=True)
class Stretch:
    """Dots of one series. No line joins two series, since unlike things are never compared."""

    dots: list[Dot]

    @property
    def line(self) -> str:
        return " ".join(f"{dot.x},{dot.y}" for dot in self.dots)

    @property
    def band(self) -> str:
        edge = [(dot.x, dot.top) for dot in self.dots] + [(dot.x, dot.bottom) for dot in self.dots[::-1]]
        return " ".join(f"{x},{y}" for x, y in edge)


@dataclass(frozen=True)
class Chart:
    description: str
    stretches: list[Stretch]
    ticks: list[tuple[float, str]]
    gate: float | None
    first: str
    last: str


def rate_chart(newest_first: Sequence[Point]) -> Chart | None:
    def measure(point: Point) -> tuple[float, float, float, str]:
        passed, graded = point.lane.passed, point.lane.graded
        low, high = wilson(passed, graded)
        return passed / graded, low, high, f"{passed}/{graded} passed ({wording.interval((low, high))})"

    if not newest_first:
        return None
    gate = newest_first[0].lane.gate
    ticks = [(0.0, "100%"), (50.0, "50%"), (100.0, "0%")]
    level = round(100 - gate.min_pass_rate * 100, 2) if gate.blocking else None
    return _chart("Pass rate", newest_first[:MOST_POINTS], measure, ticks, level)


def metric_chart(newest_first: Sequence[Point], metric: Metric) -> Chart | None:
    points = [point for point in newest_first[:MOST_POINTS] if metric in point.lane.metrics]
    if not points:
        return None
    top = max(point.lane.metrics[metric].mean for point in points) * 1.2 or 1

    def measure(point: Point) -> tuple[float, float, float, str]:
        mean = point.lane.metrics[metric].mean
        return mean / top, mean / top, mean / top, wording.figure(metric, mean)

    ticks = [(0.0, wording.figure(metric, top)), (100.0, "0")]
    return _chart(wording.MEASURES[metric].capitalize(), points, measure, ticks, None)


def _chart(
    name: str,
    newest_first: Sequence[Point],
    measure: Callable[[Point], tuple[float, float, float, str]],
    ticks: list[tuple[float, str]],
    gate: float | None,
) -> Chart:
    start, end = newest_first[-1].run.started_at, newest_first[0].run.started_at

    def dot(point: Point) -> Dot:
        *heights, label = measure(point)
        y, bottom, top = (round(100 - height * 100, 2) for height in heights)
        x = round(2 + 96 * (point.run.started_at - start) / (end - start), 2) if end > start else 50
        verdict = point.lane.verdict if gate is not None else "ungated"
        return Dot(x, y, top, bottom, verdict, f"{wording.day(point.run.started_at)}: {label}")

    series = groupby(reversed(newest_first), key=lambda point: point.lane.fingerprint)
    stretches = [Stretch([dot(point) for point in points]) for _, points in series]
    ends = f"from {stretches[0].dots[0].label} to {stretches[-1].dots[-1].label}"
    return Chart(f"{name} {ends}", stretches, ticks, gate, wording.day(start), wording.day(end))
