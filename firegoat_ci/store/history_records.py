"""What the history keeps. Counts and sums only: no trace, network log or diff."""

from collections import Counter
from datetime import UTC, datetime
from typing import Literal

from pydantic import AwareDatetime, Field

from firegoat_ci.gates.comparison import Metric, Sample, Sums, waiting
from firegoat_ci.gates.tally import deciding_rollouts
from firegoat_ci.records.base import Record, now
from firegoat_ci.records.rollout import END_GOAL
from firegoat_ci.records.run import Cadence, Gate, LaneResult, Run, Source, Verdict
from firegoat_ci.text import one_line

HISTORY_VERSION = 1
# The `aside` of a run that has no other.
INTERRUPTED = "was interrupted"

CardStatus = Literal["open", "accepted", "dismissed", "fixed"]


class Stored(Record):
    format_version: int = HISTORY_VERSION


class PastLane(Record):
    id: str
    name: str
    prompt: str
    scenario: str | None = None
    competitor: str | None = None
    harness: str
    model: str | None = None
    world: str | None = None
    task: str
    fingerprint: str
    cadence: Cadence
    gate: Gate
    planned: int
    verdict: Verdict
    reason: str
    graded: int
    passed: int
    waiting: int = 0  # for a person
    stopped_early: bool = False
    metrics: dict[Metric, Sums] = Field(default_factory=dict)
    checks: dict[str, tuple[int, int]] = Field(default_factory=dict)  # passed and decided, by slug

    @classmethod
    def of(cls, lane: LaneResult) -> "PastLane":
        done = [rollout for rollout in deciding_rollouts(lane.rollouts) if rollout.status == "completed"]
        results = [(check.slug, check.result) for rollout in done for check in rollout.checks]
        passes = Counter(slug for slug, result in results if result == "pass")
        decided = Counter(slug for slug, result in results if result in ("pass", "fail"))
        return cls(
            **lane.model_dump(include=set(cls.model_fields) - {"task"}),
            task=one_line(lane.task, 600),
            waiting=waiting(lane),
            metrics=dict(Sample.of(lane).metrics),
            checks={slug: (passes[slug], number) for slug, number in decided.items()},
        )

    @property
    def sample(self) -> Sample:
        return Sample(self.graded, self.passed, self.metrics)

    @property
    def goal_sample(self) -> Sample:
        """Counts the end goal alone, which is all that a competitor is held to."""
        passed, decided = self.checks.get(END_GOAL, (self.passed, self.graded))
        return Sample(decided, passed, self.metrics)


class PastRun(Stored):
    id: str
    started_at: AwareDatetime
    verdict: Verdict
    source: Source = Field(default_factory=Source)
    release: str | None = None
    judge_model: str | None = None
    cost_usd: float | None = None
    # Why it does not speak for the default branch, such as "tested the branch fix-docs".
    aside: str | None = None
    lanes: list[PastLane]

    @classmethod
    def of(cls, run: Run, aside: str | None) -> "PastRun":
        kept = run.model_dump(include=set(cls.model_fields) - {"lanes", "release"})
        # A shard's verdict is not the release's, and a regrade does not rewrite what was decided then.
        release = None if is_repeat(run) else run.release
        return cls(**kept, release=release, aside=aside, lanes=[PastLane.of(lane) for lane in run.lanes])

    @property
    def tested_default(self) -> bool:
        """Its verdict is the default branch's, even if it was cut short and so is no baseline."""
        return self.aside in (None, INTERRUPTED)

    @property
    def models(self) -> list[str]:
        return sorted({lane.model for lane in self.lanes if lane.model})

    @property
    def worlds(self) -> list[str]:
        return sorted({lane.world for lane in self.lanes if lane.world})

    def unfit(self, lane: PastLane) -> str | None:
        """Why the lane is neither a baseline nor a point of a trend."""
        if self.aside:
            return self.aside
        if lane.stopped_early:
            return "stopped early"
        if lane.waiting:
            return "waits for review"
        return None if lane.graded else "graded nothing"

    def settles(self, lane: PastLane) -> bool:
        """The lane needs no other run in this period of its cadence."""
        whole = lane.verdict != "insufficient" or lane.graded + lane.waiting == lane.planned
        return whole and not self.aside


def is_repeat(run: Run) -> bool:
    """Its rollouts are also those of another run."""
    return bool(run.regraded_from or (run.shard and run.shard[1] > 1))


class Sighting(Record):
    """One rollout's recommendation."""

    title: str
    detail: str
    lane: str
    rollout: str
    turns: list[int] = Field(default_factory=list)


class Advice(Stored):
    """A run's recommendations, kept apart so that finding a baseline need not read them."""

    run: str
    started_at: AwareDatetime
    url: str | None = None
    aside: str | None = None
    sightings: list[Sighting]

    @classmethod
    def of(cls, run: Run, aside: str | None) -> "Advice":
        sightings = [
            Sighting(
                title=one_line(item.title),
                detail=one_line(item.detail, 600),
                lane=lane.id,
                rollout=rollout.id,
                turns=item.turns,
            )
            for lane in run.lanes
            if not lane.competitor and not is_repeat(run)
            for rollout in lane.rollouts
            for item in rollout.recommendations
            if item.title.strip()
        ]
        return cls(
            run=run.id, started_at=run.started_at, url=run.source.url, aside=aside, sightings=sightings
        )


class CardEdit(Stored):
    """What a person did to a card. Null leaves a field as it is."""

    card: str
    at: AwareDatetime = Field(default_factory=now)
    by: str
    # The card as it then read, so that it keeps its id and status whichever runs come and go.
    title: str
    detail: str = ""
    wordings: list[str] = Field(default_factory=list)
    own: bool = False
    status: CardStatus | None = None
    assignee: str | None = None  # empty to unassign
    comment: str | None = None


def stamp(moment: datetime) -> str:
    """Sorts by time, and starts with the month."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H%M%S")
