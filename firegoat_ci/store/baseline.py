"""Finding each lane's baseline: the default branch's recent rollouts with the same fingerprint."""

from dataclasses import dataclass, field
from datetime import timedelta

import orjson

from firegoat_ci.gates.comparison import Sample, changes, waiting
from firegoat_ci.records.run import Baseline, LaneResult, Run
from firegoat_ci.store.history_records import PastLane, PastRun

# Whole runs are taken, the newest first, until one of these is reached.
ENOUGH_ROLLOUTS = 50
MOST_RUNS = 10
OLDEST = timedelta(days=90)

Subject = tuple[str, str | None, str | None]


def subject(lane: LaneResult | PastLane) -> Subject:
    """A lane's id without its agent, which the id gains when a prompt gets a second one."""
    return lane.prompt, lane.scenario, lane.competitor


def is_enough(samples: list[Sample]) -> bool:
    return len(samples) >= MOST_RUNS or sum(sample.graded for sample in samples) >= ENOUGH_ROLLOUTS


@dataclass
class _Wanted:
    lane: LaneResult
    samples: list[Sample] = field(default_factory=list)
    unfit: str | None = None  # why the newest run of this fingerprint could not serve
    other: PastLane | None = None  # the newest of another fingerprint that could have

    def why_missing(self) -> str:
        if self.other:
            now, then = self.lane, self.other
            what = [
                name for name in ("harness", "model", "world") if getattr(now, name) != getattr(then, name)
            ]
            changed = " and ".join(what) or "task, set-up, checks or judge"
            return f"the {changed} changed since the default branch's last run, which starts a new series."
        if self.unfit:
            return f"the last run {self.unfit}."
        return f"the history has no run of this task from the last {OLDEST.days} days."


class Search:
    """Is offered past runs, the newest first, until it is `done`."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._wanted = [_Wanted(lane) for lane in run.lanes]
        self._open: dict[Subject, list[_Wanted]] = {}
        self._needles: set[bytes] = set()
        self._refresh()

    @property
    def done(self) -> bool:
        return not self._open

    def may_use(self, content: bytes) -> bool:
        """Spares parsing the files that hold none of the lanes."""
        return any(needle in content for needle in self._needles)

    def offer(self, past: PastRun) -> None:
        if past.id in (self._run.id, self._run.regraded_from) or past.started_at > self._run.started_at:
            return
        for lane in past.lanes:
            for wanted in self._open.get(subject(lane), ()):
                unfit = past.unfit(lane)
                if lane.fingerprint != wanted.lane.fingerprint:
                    if not unfit and not wanted.other and lane.id == wanted.lane.id:
                        wanted.other = lane
                elif unfit:
                    wanted.unfit = wanted.unfit or unfit
                else:
                    wanted.samples.append(lane.sample)
        self._refresh()

    def _refresh(self) -> None:
        self._open, self._needles = {}, set()
        for wanted in self._wanted:
            if not is_enough(wanted.samples):
                self._open.setdefault(subject(wanted.lane), []).append(wanted)
                explained = wanted.samples or wanted.other
                self._needles.add(orjson.dumps(wanted.lane.fingerprint if explained else wanted.lane.prompt))

    def results(self) -> dict[str, Baseline]:
        found = {}
        for wanted in self._wanted:
            if wanted.samples:
                before = Sample.pool(wanted.samples)
                moved = [] if waiting(wanted.lane) else changes(before, Sample.of(wanted.lane))
                baseline = Baseline(series=before.series(), changes=moved)
            else:
                baseline = Baseline(missing_because=wanted.why_missing())
            found[wanted.lane.id] = baseline
        return found
