"""What a run found, worked out once for every report: causes of failure, reach and warnings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from firegoat_ci.gates.tally import deciding_rollouts
from firegoat_ci.records.rollout import CheckResult, Citation, Rollout
from firegoat_ci.records.run import LaneResult, Run
from firegoat_ci.report import wording
from firegoat_ci.store.insights_match import Groups
from firegoat_ci.text import count, one_line


@dataclass
class Cause:
    """Rollouts that did not pass for one reason. The first of them stands for all."""

    text: str
    check: CheckResult | None  # the required check that failed; none for ungraded rollouts
    example: Rollout
    lanes: Counter[str] = field(default_factory=Counter)  # rollouts, by lane id

    @property
    def graded(self) -> bool:
        return self.example.outcome is not None

    @property
    def size(self) -> int:
        return self.lanes.total()

    @property
    def evidence(self) -> Citation | None:
        return self.check.citations[0] if self.check and self.check.citations else None

    @property
    def turn(self) -> int | None:
        if self.evidence:
            return self.evidence.turn
        return self.check.turns[0] if self.check and self.check.turns else None


def failed_check(rollout: Rollout) -> CheckResult | None:
    return next((check for check in rollout.checks if check.required and check.result == "fail"), None)


def cause_of(rollout: Rollout) -> str:
    """One line, empty for a pass."""
    if rollout.outcome == "succeeded":
        return ""
    if rollout.status == "completed" and not rollout.outcome:
        return "Waiting for a person's review."
    check = failed_check(rollout)
    said = rollout.failure_reason or rollout.cause or (check and check.reason.partition("\n")[0])
    return one_line(said or rollout.outcome or rollout.status, 300)


def causes(lanes: Iterable[LaneResult]) -> list[Cause]:
    """The commonest first."""
    found: list[Cause] = []
    groups: defaultdict[tuple[str, str], Groups[int]] = defaultdict(Groups)
    for lane in lanes:
        for rollout in deciding_rollouts(lane.rollouts):
            if not (text := cause_of(rollout)):
                continue
            check = failed_check(rollout) if rollout.outcome else None
            index = groups[rollout.status, check.slug if check else ""].place(len(found), text)
            if index == len(found):
                found.append(Cause(text, check, rollout))
            found[index].lanes[lane.id] += 1
    return sorted(found, key=lambda cause: -cause.size)


def main_cause(lane: LaneResult) -> Cause | None:
    """What best explains the verdict: failures for a failed lane, missing grades for an undecided one."""
    return next((cause for cause in causes([lane]) if cause.graded == (lane.verdict == "failed")), None)


@dataclass(frozen=True)
class Reach:
    """Whether the thing under test was really used."""

    name: str  # a mapped host or a package
    target: str | None
    text: str
    reached: bool


def reach(run: Run) -> list[Reach]:
    ours = [lane for lane in run.lanes if not lane.competitor]
    graded = count(sum(lane.graded for lane in ours), "rollout")
    in_setup = {name for lane in ours for rollout in lane.rollouts for name in rollout.reached_in_setup}

    def line(name: str, target: str | None, verb: str) -> Reach:
        number = sum(lane.reached.get(name, 0) for lane in ours)
        who = f"{'set-up, and by ' * (name in in_setup)}{number:,} of {graded}"
        return Reach(name, target, f"{verb} by {who}", number > 0 or name in in_setup)

    previews = [
        line(preview.host, preview.target, "preview reached")
        if preview.target
        else Reach(preview.host, None, "no preview applied, so production was tested", True)
        for preview in run.previews
    ]
    return previews + [line(name, None, "this build was fetched") for name in run.packages]


def missing_baselines(run: Run) -> Iterator[str]:
    """A line for each reason, which names its lanes unless it holds for all."""
    lanes: defaultdict[str | None, list[str]] = defaultdict(list)
    for lane, baseline in run.baselines.items():
        if not baseline.series:
            lanes[baseline.missing_because].append(f"`{lane}`")
    for why, names in lanes.items():
        who = "" if len(names) == len(run.lanes) else f" for {wording.some_lanes(names)}"
        yield f"No baseline{who}: {why}"


def warnings(run: Run) -> list[str]:
    rollouts = run.all_rollouts()
    seen = Counter(one_line(text, 300) for rollout in rollouts for text in dict.fromkeys(rollout.warnings))
    lines = [f"{text} ({count(number, 'rollout')})" for text, number in seen.most_common(5)]
    if len(seen) > 5:
        lines.append(f"Rollouts have {count(len(seen) - 5, 'more warning')}.")
    for lane in run.lanes:
        if misses := sum(rollout.world_misses for rollout in lane.rollouts):
            asked = count(sum(rollout.world_requests for rollout in lane.rollouts), "request")
            lines.append(f"{lane.id}: the world {lane.world} had no answer for {misses:,} of {asked}.")
    return lines


def recommendations(run: Run) -> list[tuple[str, int]]:
    """Titles, with the number of rollouts behind each, the commonest first."""
    groups: Groups[str] = Groups()
    seen: Counter[str] = Counter()
    for rollout in (r for lane in run.lanes if not lane.competitor for r in lane.rollouts):
        titles = [groups.place(item.title, item.title, item.detail) for item in rollout.recommendations]
        seen.update(dict.fromkeys(titles, 1))
    return seen.most_common()
