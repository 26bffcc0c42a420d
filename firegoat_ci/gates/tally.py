"""Rollouts to verdicts. One pure function serves early stopping, merge, resume, review and regrade."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

from firegoat_ci.gates.statistics import wilson
from firegoat_ci.records.rollout import Rollout
from firegoat_ci.records.run import Gate, LaneResult, Run, Verdict
from firegoat_ci.text import count, one_line

# How `Run.interrupted` starts when a merge lacks a shard. Such a run never passes, even on review.
LOST_SHARDS = "Lost shard"

_PROGRESS = {"pending": 0, "running": 1, "cancelled": 2, "failed": 2, "completed": 3}


def tally(run: Run, rollouts: Iterable[Rollout]) -> Run:
    """A copy of the run with its lanes, verdict and cost worked out from these rollouts."""
    by_lane = defaultdict(list)
    for rollout in rollouts:
        by_lane[rollout.lane].append(rollout)
    lanes = [tally_lane(lane, by_lane[lane.id]) for lane in run.lanes]
    if run.shard and not run.early_stop:
        for lane in lanes:
            lane.stopped_early = False  # its other slots are other shards'
    costs = [u.cost_usd for lane in lanes for r in lane.rollouts for u in (r.agent_usage, r.judge_usage)]
    cost = None if None in costs else sum(filter(None, costs), 0.0)
    verdict = run_verdict(lanes)
    if verdict == "passed" and (run.interrupted or "").startswith(LOST_SHARDS):
        verdict = "insufficient"
    return run.model_copy(update={"lanes": lanes, "verdict": verdict, "cost_usd": cost})


def gate_slots(gate: Gate, planned: int) -> int:
    """What `passes_needed` is out of. Slots beyond the planned rollouts stay open."""
    return max(planned, gate.min_rollouts)


def run_verdict(lanes: Sequence[LaneResult]) -> Verdict:
    verdicts = {lane.verdict for lane in lanes if lane.gate.blocking}
    if not verdicts:
        return "passed" if not lanes or any(lane.graded for lane in lanes) else "insufficient"
    return "failed" if "failed" in verdicts else "insufficient" if "insufficient" in verdicts else "passed"


def tally_lane(lane: LaneResult, rollouts: Iterable[Rollout]) -> LaneResult:
    """A copy of the lane with its counts and verdict. Rollouts of other lanes are ignored."""
    own = _distinct(r for r in rollouts if r.lane == lane.id and 0 <= r.slot < lane.planned)
    slots = deciding_rollouts(own)
    graded = [r for r in slots if r.status == "completed" and r.outcome]
    ungraded = [r for r in slots if r.status in ("failed", "cancelled") or _waits_for_a_person(r)]
    passed = sum(r.outcome == "succeeded" for r in graded)
    reached = Counter(name for r in graded if r.reached for name in set(r.reached))
    result = lane.model_copy(
        update={
            "rollouts": own,
            "graded": len(graded),
            "passed": passed,
            "ungraded": len(ungraded),
            "pass_rate": passed / len(graded) if graded else None,
            "interval": wilson(passed, len(graded)) if graded else None,
            "reached": dict.fromkeys(lane.must_reach, 0) | dict(sorted(reached.items())),
        }
    )
    result.verdict = _verdict(result)
    result.reason = _reason(result, graded, ungraded)
    tried = sum(r.status != "pending" for r in slots)
    result.stopped_early = result.verdict != "insufficient" and tried < lane.planned
    return result


def keep_count(lane: LaneResult, rollout: Rollout) -> LaneResult:
    """As `tally_lane` with one more rollout, for a run in progress. It may change `lane` itself.

    A slot's first result costs no pass over the others, unless it changes the verdict. Until then only the
    counts and the verdict are current.
    """
    lane.rollouts.append(rollout)
    if rollout.attempt == 1 and rollout.status == "completed" and rollout.outcome:
        lane.graded += 1
        lane.passed += rollout.outcome == "succeeded"
        lane.reached |= {name: lane.reached.get(name, 0) + 1 for name in rollout.reached}
        if _verdict(lane) == lane.verdict:
            return lane
    return tally_lane(lane, lane.rollouts)


def deciding_rollouts(rollouts: Iterable[Rollout]) -> list[Rollout]:
    """One for each slot of a lane: the first that was completed, else the latest try.

    So running a slot again can fill a gap, but can never replace a result.
    """
    slots: dict[int, Rollout] = {}
    for rollout in sorted(rollouts, key=_place):
        if rollout.slot not in slots or slots[rollout.slot].status != "completed":
            slots[rollout.slot] = rollout
    return list(slots.values())


def _place(rollout: Rollout) -> tuple[int, datetime, int, str]:
    return rollout.slot, rollout.started_at, rollout.attempt, rollout.id


def _distinct(rollouts: Iterable[Rollout]) -> list[Rollout]:
    by_id: dict[str, Rollout] = {}
    for rollout in rollouts:
        known = by_id.setdefault(rollout.id, rollout)
        if known is not rollout:
            by_id[rollout.id] = max(known, rollout, key=_authority)
    return sorted(by_id.values(), key=_place)


def _authority(copy: Rollout) -> tuple[int, bool, bool]:
    """Of two copies of one rollout, the one further along counts, and then the worse."""
    return _PROGRESS[copy.status], copy.outcome is not None, copy.outcome != "succeeded"


def _waits_for_a_person(rollout: Rollout) -> bool:
    return rollout.status == "completed" and rollout.outcome is None


def _unreached(lane: LaneResult) -> list[str]:
    return [name for name in lane.must_reach if not lane.reached[name]]


def _verdict(lane: LaneResult) -> Verdict:
    if lane.passed + gate_slots(lane.gate, lane.planned) - lane.graded < lane.gate.passes_needed:
        return "failed"
    cleared = lane.passed >= lane.gate.passes_needed and lane.graded >= max(lane.gate.min_rollouts, 1)
    return "passed" if cleared and not _unreached(lane) else "insufficient"


def _reason(lane: LaneResult, graded: list[Rollout], ungraded: list[Rollout]) -> str:
    score = f"{lane.passed:,} of {lane.graded:,} passed" if graded else "Nothing was graded"
    needs = f"the gate needs {lane.gate.passes_needed:,} of {gate_slots(lane.gate, lane.planned):,}"
    if lane.verdict == "passed":
        return f"{score}; {needs}."
    if lane.verdict == "failed":
        causes = [r.cause for r in graded if r.cause and r.outcome != "succeeded"]
        return f"{score}; {needs}. {_commonest(causes)}".strip()
    if graded and (unreached := _unreached(lane)):
        in_setup = any(name in rollout.reached_in_setup for rollout in graded for name in unreached)
        advice = " Set-up does not count: leave that to the agent, or drop it from must-reach." * in_setup
        return (
            f"{score}, but no graded rollout reached {' or '.join(unreached)} (must-reach), "
            f"so it went untested.{advice}"
        )
    if lane.passed >= lane.gate.passes_needed or lane.planned < lane.gate.min_rollouts:
        needs = f"the gate needs {count(lane.gate.min_rollouts, 'graded rollout')}"
    broken = [r for r in ungraded if not _waits_for_a_person(r)]
    gaps = {
        "waiting for review": len(ungraded) - len(broken),
        "not run": lane.planned - lane.graded - lane.ungraded,
        "ungraded": len(broken),
    }
    missing = ", ".join(f"{number:,} {what}" for what, number in gaps.items() if number)
    why = _commonest([r.failure_reason for r in broken if r.failure_reason])
    return f"{score}; {needs} ({missing}). {why}".strip() if missing else f"{score}; {needs}."


def _commonest(causes: list[str]) -> str:
    return one_line(Counter(causes).most_common(1)[0][0]) if causes else ""
