"""Judging a stored run again, as a new run."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from firegoat_ci.definitions.default_checks import DEFAULT_CHECKS
from firegoat_ci.definitions.hashing import data_hash
from firegoat_ci.definitions.plan import Check, HumanCheck, JudgeCheck, Lane, Plan, RequestCheck, ToolCheck
from firegoat_ci.errors import UsageError
from firegoat_ci.evals.bench import Bench, left_out, without
from firegoat_ci.evals.planning import variant_id
from firegoat_ci.evals.review import apply_review
from firegoat_ci.evals.score import EVENT, beyond_a_trace
from firegoat_ci.judge.evidence import Evidence, result_of
from firegoat_ci.judge.request_check import request_check, went_unread
from firegoat_ci.records.rollout import Artifacts, CheckResult, Rollout, Usage
from firegoat_ci.records.run import LaneResult, Run
from firegoat_ci.store.results import RunFolder
from firegoat_ci.store.reviews import Review, load_reviews, save_reviews


@dataclass(frozen=True, kw_only=True)
class _Recorded(Check):
    """A check that is known only by its stored result."""

    kind = "tool"  # any kind whose pass grading takes as it is: it was vetted when it was stored
    result: CheckResult


async def regrade(
    old: RunFolder,
    plan: Plan,
    out: Path,
    *,
    skip: Collection[str] = (),
    environ: Mapping[str, str] = os.environ,
) -> tuple[Run, RunFolder]:
    """Lanes that the plan has get its checks. The others get the checks that they were graded with."""
    before, rollouts = old.load(), old.rollouts()
    lanes = {lane.id: lane for lane in before.lanes}
    current = _current_lanes(before, plan)
    changed = {lane.id: _changed_checks(lane, current.get(lane.id)) for lane in before.lanes}
    checks = {
        rollout.id: current[rollout.lane].checks if rollout.lane in current else _as_recorded(rollout)
        for rollout in rollouts
        if rollout.lane in lanes and _can_be_graded(rollout)
    }
    if not checks:
        raise UsageError(
            f"No rollout of {before.id} got as far as its checks, so there is nothing to regrade."
        )
    checks = dict(zip(checks, without(skip, list(checks.values())), strict=True))
    bench = Bench(plan, out, environ)
    bench.prepare(check for own in checks.values() for check in own)
    bare = before.source.event == EVENT

    async def grade_one(stored: Rollout) -> None:
        artifacts = bench.redactor.artifacts(old.artifacts(stored.id))
        # This run paid for no agent. The metrics keep what the agent cost.
        rollout = stored.model_copy(update={"agent_usage": Usage(), "judge_usage": Usage()}, deep=True)
        reviews = []
        if own := checks.get(stored.id):
            rollout.fault = rollout.failure_reason = None
            rollout.recommendations = []
            alike = [result for result in stored.checks if result.slug not in changed[stored.lane]]
            decided = {c.slug: result for c in own if (result := _known(c, alike, artifacts, bare=bare))}
            evidence = Evidence(lanes[stored.lane].task, artifacts, stored.ending or "finished", bare=bare)
            await bench.grade(rollout, own, evidence, decided)
            reviews = _carry_over(load_reviews(old, stored.id), rollout, artifacts)
        bench.folder.add(bench.redactor.rollout(rollout), artifacts)
        if reviews:
            save_reviews(bench.folder, rollout.id, reviews)

    run = before.model_copy(
        update={
            "regraded_from": before.id,
            "digest": bench.folder.path.name,
            "baselines": {},
            "lanes": [_new_series(lane, bench.folder) for lane in before.lanes],
            "notes": [
                f"Regraded from {before.id}: no agent ran.",
                *left_out(skip),
                *_kept_checks(lanes, current),
            ],
        }
    )
    return await bench.work(run, [partial(grade_one, rollout) for rollout in rollouts])


def _current_lanes(run: Run, plan: Plan) -> dict[str, Lane]:
    # A rewritten end goal is in the results alone: the definitions still hold the parent's.
    defined = {
        variant_id(lane.id): lane for lane in plan.lanes if not (lane.competitor and lane.competitor.rewrite)
    }
    return {lane.id: now for lane in run.lanes if (now := defined.get(variant_id(lane.id)))}


def _changed_checks(then: LaneResult, now: Lane | None) -> set[str]:
    """With the same command, other `files` or `env` still make another check."""
    return {slug for slug, _ in now.check_digests.items() - then.check_digests.items()} if now else set()


def _can_be_graded(rollout: Rollout) -> bool:
    return bool(rollout.checks) and not rollout.retried_as


def _as_recorded(rollout: Rollout) -> list[Check]:
    checks: list[Check] = []
    for result in rollout.checks:
        slug, criterion, required = result.slug, result.criterion, result.required
        if result.kind == "judge":
            default = not required and slug in DEFAULT_CHECKS
            checks.append(JudgeCheck(slug=slug, criterion=criterion, required=required, default=default))
        else:
            checks.append(_Recorded(slug=slug, criterion=criterion, required=required, result=result))
    return checks


def _known(
    check: Check, stored: Sequence[CheckResult], artifacts: Artifacts, *, bare: bool
) -> CheckResult | None:
    """The result of a check that is not to be decided afresh."""
    if isinstance(check, JudgeCheck | ToolCheck | HumanCheck):
        return None
    if isinstance(check, _Recorded):
        return check.result.model_copy()
    if bare:
        return beyond_a_trace(check)
    if isinstance(check, RequestCheck) and (
        not went_unread(check, artifacts.network) or request_check(check, artifacts.network).result == "pass"
    ):
        return None
    for result in stored:
        # By slug too: checks with one command or collection can differ in their other keys.
        same = (result.slug, result.kind, result.criterion) == (check.slug, check.kind, check.criterion)
        if same and check.kind != "request":
            return result.model_copy(update={"required": check.required})
    why = "that host's traffic was not read" if check.kind == "request" else "its sandbox is gone"
    return result_of(check, "error", f"It is new or changed, and {why}. Only a new run can decide it.")


def _carry_over(reviews: Sequence[Review], rollout: Rollout, artifacts: Artifacts) -> list[Review]:
    """People's verdicts stand while the criterion is the same, and now measure the new judge."""
    results = {result.slug: result for result in rollout.checks}
    kept = []
    for review in {review.slug: review for review in reviews}.values():
        result = results.get(review.slug)
        if result is None or result.criterion != review.criterion:
            continue
        if result.kind == "judge":
            review.judged, review.judge_reason = result.result, result.reason
        elif result.kind in ("human", "browser"):
            review.judged = review.judge_reason = None
        else:
            continue
        apply_review(rollout, review, artifacts.trace)
        kept.append(review)
    return kept


def _new_series(lane: LaneResult, folder: RunFolder) -> LaneResult:
    """These are the old attempts, so they must never count again in the old lane's history."""
    fingerprint = data_hash([lane.fingerprint, folder.path.name])[: len(lane.fingerprint)]
    return lane.model_copy(update={"fingerprint": fingerprint})


def _kept_checks(lanes: Mapping[str, LaneResult], current: Mapping[str, object]) -> list[str]:
    kept = [lane for lane in lanes if lane not in current]
    return [f"Judged by their stored checks, not by the definitions: {', '.join(kept)}."] if kept else []
