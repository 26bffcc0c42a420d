"""Two runs, or our lanes against their competitors', with a plain word on what each gap means."""

from dataclasses import dataclass, replace

from firegoat_ci.gates.comparison import Sample, changes, waiting
from firegoat_ci.gates.tally import tally_lane
from firegoat_ci.records.run import Change, LaneResult, Run
from firegoat_ci.report import wording
from firegoat_ci.store.baseline import subject
from firegoat_ci.text import count, one_line


@dataclass(frozen=True)
class Side:
    label: str
    lane: LaneResult


@dataclass(frozen=True)
class Pair:
    title: str
    a: Side
    b: Side
    changes: list[Change]  # from a to b; empty where they cannot be compared
    statement: str


def statement(a_name: str, a: Sample, b_name: str, b: Sample) -> str:
    """Whether the pass rates differ."""
    if a.pass_rate is None or b.pass_rate is None:
        return f"Nothing to compare: {b_name if a.graded else a_name} has no graded rollout."
    if not changes(a, b)[0].significant:
        if a.pass_rate == b.pass_rate:
            return "No difference in pass rate was seen."
        gap = abs(a.pass_rate - b.pass_rate) * 100
        return f"Too close to call: with {a.graded} and {b.graded} rollouts, {gap:.0f} points may be noise."
    ahead, behind = (a_name, b_name) if a.pass_rate > b.pass_rate else (b_name, a_name)
    return f"{ahead} passes more often than {behind}, by more than noise."


def _pair(title: str, a: Side, b: Side, obstacle: str | None = None) -> Pair:
    if not obstacle and (unreviewed := waiting(a.lane) + waiting(b.lane)):
        obstacle = f"a person has yet to review {count(unreviewed, 'rollout')}."
    if obstacle:
        return Pair(title, a, b, [], f"Not compared: {obstacle}")
    first, second = Sample.of(a.lane), Sample.of(b.lane)
    found = changes(first, second)
    said = statement(a.label, first, b.label, second)
    if real := [wording.change_text(change) for change in found[1:] if change.significant]:
        said += f" More than noise from {a.label} to {b.label}: {', '.join(real)}."
    if a.lane.stopped_early or b.lane.stopped_early:
        said += " A lane that stopped early has a skewed rate, so run with --no-early-stop to be sure."
    return Pair(title, a, b, found, said)


def between_runs(a: Run, b: Run) -> tuple[list[Pair], list[str]]:
    """The pairs, and a line for each lane that has no partner."""
    pairs, alone = [], []
    left = {lane.id: lane for lane in b.lanes}
    for lane in a.lanes:
        same = (x for x in left.values() if (subject(x), x.fingerprint) == (subject(lane), lane.fingerprint))
        if not (other := next(same, left.get(lane.id))):
            alone.append(f"{lane.id} is only in A.")
            continue
        del left[other.id]
        if (a.regraded_from or b.regraded_from) and (said := _graded_twice(lane, other)):
            pairs.append(Pair(other.id, Side("A", lane), Side("B", other), [], said))
            continue
        alike = _alike(lane, other, same_judge=a.judge_model == b.judge_model)
        obstacle = None if alike else "the task, set-up, checks or judge differ between the runs."
        pairs.append(_pair(other.id, Side("A", lane), Side("B", other), obstacle))
    return pairs, alone + [f"{lane} is only in B." for lane in left]


def _graded_twice(a: LaneResult, b: LaneResult) -> str | None:
    """Null unless they hold the same attempts. No test for noise applies to those."""
    before, after = ({(r.id, r.started_at): r.outcome or "ungraded" for r in x.rollouts} for x in (a, b))
    if not before or before.keys() != after.keys():
        return None
    moved = [f"{key[0]} ({old} → {after[key]})" for key, old in before.items() if old != after[key]]
    same = f"The same {count(len(before), 'rollout')}, graded twice"
    if not moved:
        return f"{same}: no outcome changed."
    return f"{same}: {count(len(moved), 'outcome')} changed. {one_line(', '.join(moved), 600)}"


def _alike(a: LaneResult, b: LaneResult, *, same_judge: bool) -> bool:
    # Another agent or world at the same task is what people run twice to compare.
    same_test = same_judge and a.task == b.task and (_required(a) == _required(b) or not a.graded * b.graded)
    return a.fingerprint == b.fingerprint or (same_test and _setting(a) != _setting(b))


def _required(lane: LaneResult) -> set[tuple[str, str]]:
    return {(check.slug, check.criterion) for r in lane.rollouts for check in r.checks if check.required}


def _setting(lane: LaneResult) -> tuple[str, str | None, str | None]:
    return lane.harness, lane.model, lane.world


def within_run(run: Run) -> list[Pair]:
    """Each competitor against our lane with the same agent, then each further agent against the first."""
    pairs = []
    ours = [lane for lane in run.lanes if not lane.competitor]
    for lane in run.lanes:
        if lane.competitor:
            peers = (x for x in ours if subject(x) == (lane.prompt, None, None))
            if base := next((x for x in peers if _setting(x)[:2] == _setting(lane)[:2]), None):
                pairs.append(_against_competitor(base, Side(lane.competitor, lane)))
        elif (base := next(x for x in ours if subject(x) == subject(lane))) is not lane:
            pairs.append(_pair(base.name, Side(base.id, base), Side(lane.id, lane)))
    return pairs


def _against_competitor(ours: LaneResult, theirs: Side) -> Pair:
    """A competitor gets none of our own checks, so both are held to the end goal alone."""
    met = [
        r.model_copy(update={"outcome": "succeeded"}) if r.outcome == "check_failed" else r
        for r in ours.rollouts
    ]
    by_goal = tally_lane(ours, met).model_copy(update={"stopped_early": ours.stopped_early})
    pair = _pair(ours.name, Side(ours.id, by_goal), theirs)
    return (
        pair if by_goal.passed == ours.passed else replace(pair, title=f"{ours.name}, by the end goal alone")
    )
