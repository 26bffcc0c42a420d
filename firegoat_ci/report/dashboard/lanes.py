"""What the Prompts page, a lane's page and the badge show."""

import hashlib
import re
from dataclasses import dataclass
from datetime import date, timedelta

from firegoat_ci.gates.comparison import METRICS, Sample, changes
from firegoat_ci.gates.statistics import wilson
from firegoat_ci.records.run import Change
from firegoat_ci.report import wording
from firegoat_ci.report.dashboard.charts import Chart, metric_chart, rate_chart
from firegoat_ci.store.cadence import next_due
from firegoat_ci.store.history_series import Point, Timeline

MOST_RUNS = 100
# Longer than any cadence: a lane this far behind the newest run was removed or archived.
RETIRED_AFTER = timedelta(days=35)


@dataclass(frozen=True)
class Rate:
    passed: int
    graded: int

    @property
    def value(self) -> float | None:
        return self.passed / self.graded if self.graded else None

    @property
    def bounds(self) -> tuple[float, float] | None:
        return wilson(self.passed, self.graded) if self.graded else None


@dataclass(frozen=True)
class LaneCard:
    id: str
    href: str
    latest: Point
    newer_aside: str | None
    verdict: str  # or `ungated`
    recent: Sample  # of the current series
    recent_goal: Sample  # the same, by the end goal alone
    rate: Rate
    change: Change | None  # the latest pass rate against the ones before
    chart: Chart | None
    due: date | None
    retired: bool


@dataclass(frozen=True)
class MetricPanel:
    name: str
    value: str
    chart: Chart | None


@dataclass(frozen=True)
class RunRow:
    point: Point
    rate: Rate
    figures: list[str]
    starts_series: bool


@dataclass(frozen=True)
class LanePage:
    card: LaneCard
    metrics: list[MetricPanel]
    checks: dict[str, Rate]  # in the latest run
    runs: list[RunRow]
    older_runs: int


@dataclass(frozen=True)
class PromptsPage:
    lanes: list[LaneCard]  # the worst first
    retired: list[LaneCard]
    gated: int
    cleared: int
    rate: Rate  # of every lane's recent rollouts
    verdict: str | None  # the worst, of the default branch's gated lanes


def lane_href(lane_id: str) -> str:
    """Distinct for distinct ids, even where the file system ignores case."""
    slug = re.sub(r"[^a-z0-9]+", "-", lane_id.lower())[:60].strip("-")
    return f"lane-{slug}-{hashlib.sha256(lane_id.encode()).hexdigest()[:6]}.html"


def lane_cards(lines: list[Timeline]) -> list[LaneCard]:
    # A trial on another branch says nothing of what the default branch still runs.
    newest = max((x.latest.run.started_at for x in lines if x.latest.run.tested_default), default=None)
    return [_card(x, bool(newest and newest - x.latest.run.started_at > RETIRED_AFTER)) for x in lines]


def _card(line: Timeline, retired: bool) -> LaneCard:
    latest, recent = line.latest, line.recent()
    moved = [] if latest.unfit else changes(line.recent(before=latest), latest.lane.sample)
    settled = latest.run.settles(latest.lane)
    return LaneCard(
        id=line.id,
        href=lane_href(line.id),
        latest=latest,
        newer_aside=line.newer_aside,
        verdict=latest.lane.verdict if latest.lane.gate.blocking else "ungated",
        recent=recent,
        recent_goal=line.recent(goal_only=True),
        rate=Rate(recent.passed, recent.graded),
        change=moved[0] if moved else None,
        chart=rate_chart(line.trend),
        due=next_due(latest.lane.cadence, latest.run.started_at) if settled else None,
        retired=retired,
    )


def prompts_page(cards: list[LaneCard]) -> PromptsPage:
    order = ("failed", "insufficient", "passed", "ungated")
    ours = [card for card in cards if not card.latest.lane.competitor]
    current = sorted((card for card in ours if not card.retired), key=lambda card: order.index(card.verdict))
    gated = [card.verdict for card in current if card.verdict != "ungated" and card.latest.run.tested_default]
    return PromptsPage(
        lanes=current,
        retired=[card for card in ours if card.retired],
        gated=len(gated),
        cleared=gated.count("passed"),
        rate=Rate(sum(card.rate.passed for card in current), sum(card.rate.graded for card in current)),
        verdict=gated[0] if gated else None,
    )


def lane_page(line: Timeline, card: LaneCard) -> LanePage:
    older = [point.lane.fingerprint for point in line.trend[1:]]
    starts = {id(new) for new, old in zip(line.trend, older, strict=False) if new.lane.fingerprint != old}
    runs = [
        RunRow(
            point,
            Rate(point.lane.passed, point.lane.graded),
            [wording.figure(metric, point.lane.sample.mean(metric)) for metric in METRICS],
            id(point) in starts,
        )
        for point in line.points[:MOST_RUNS]
    ]
    metrics = [
        MetricPanel(wording.MEASURES[m], wording.figure(m, card.recent.mean(m)), metric_chart(line.trend, m))
        for m in METRICS
    ]
    checks = {slug: Rate(*counts) for slug, counts in card.latest.lane.checks.items()}
    return LanePage(card, metrics, checks, runs, len(line.points) - len(runs))
