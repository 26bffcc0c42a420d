"""The history by lane: each one's results over time, cut into series of one fingerprint."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from firegoat_ci.gates.comparison import Sample
from firegoat_ci.store.baseline import OLDEST, Subject, is_enough, subject
from firegoat_ci.store.history_records import PastLane, PastRun


class Point(NamedTuple):
    run: PastRun
    lane: PastLane

    @property
    def unfit(self) -> str | None:
        return self.run.unfit(self.lane)


@dataclass
class Timeline:
    id: str
    points: list[Point] = field(default_factory=list)  # the newest first

    @cached_property
    def trend(self) -> list[Point]:
        """The points that count, the newest first."""
        return [point for point in self.points if not point.unfit]

    @cached_property
    def latest(self) -> Point:
        """The default branch's last word, even if it was cut short; failing that, any run's."""
        return next((point for point in self.points if point.run.tested_default), self.points[0])

    @property
    def newer_aside(self) -> str | None:
        """Why a run that came after `latest` is not the one shown."""
        return None if self.points[0] is self.latest else self.points[0].run.aside

    def recent(self, before: Point | None = None, *, goal_only: bool = False) -> Sample:
        """The current series' recent rollouts, chosen as a baseline's are."""
        anchor = before or self.latest
        samples: list[Sample] = []
        for run, lane in self.trend:
            age = anchor.run.started_at - run.started_at
            if is_enough(samples) or age > OLDEST:
                break
            earlier = not before or (run is not before.run and age.total_seconds() >= 0)
            if earlier and lane.fingerprint == anchor.lane.fingerprint:
                samples.append(lane.goal_sample if goal_only else lane.sample)
        return Sample.pool(samples)

    def series_numbers(self) -> dict[str, int]:
        """By fingerprint, from 1 for the oldest."""
        oldest_first = dict.fromkeys(point.lane.fingerprint for point in reversed(self.points))
        return {fingerprint: number for number, fingerprint in enumerate(oldest_first, 1)}


def timelines(newest_first: Iterable[PastRun]) -> list[Timeline]:
    """Each prompt's own lanes, then its scenarios, then its competitors."""
    found: dict[str, Timeline] = {}
    # A lane's id changes when its prompt gains or loses a second agent, and its past goes with it.
    newest_id: dict[tuple[Subject, str], str] = {}
    for run in newest_first:
        for lane in run.lanes:
            lane_id = newest_id.setdefault((subject(lane), lane.fingerprint), lane.id)
            found.setdefault(lane_id, Timeline(lane_id)).points.append(Point(run, lane))

    def place(line: Timeline) -> tuple[str, ...]:
        lane = line.latest.lane
        return lane.prompt, lane.competitor or "", lane.scenario or "", line.id

    return sorted(found.values(), key=place)
