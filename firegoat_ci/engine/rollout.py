"""One rollout: sandbox, set-up, agent, checks, record."""

import asyncio
import traceback
from dataclasses import dataclass

from firegoat_ci.definitions.plan import Lane
from firegoat_ci.engine.attempt import Attempt
from firegoat_ci.engine.hooks import hooks
from firegoat_ci.engine.live_checks import live_checks
from firegoat_ci.engine.resources import Resources
from firegoat_ci.engine.setup import LaneSetup
from firegoat_ci.engine.work import work
from firegoat_ci.errors import BudgetSpent, Fault
from firegoat_ci.judge.evidence import Evidence
from firegoat_ci.judge.grading import grade
from firegoat_ci.records.base import now
from firegoat_ci.records.rollout import Artifacts, Rollout
from firegoat_ci.sandbox import workspace
from firegoat_ci.sandbox.protocol import SandboxDied
from firegoat_ci.sandbox.supervised import SupervisedSandbox


@dataclass(frozen=True)
class Finished:
    rollout: Rollout
    artifacts: Artifacts
    worth_retrying: bool


async def run_rollout(resources: Resources, lane: Lane, setup: LaneSetup, rollout: Rollout) -> Finished:
    """Always gives a redacted record in a final state, also when it is cancelled."""
    attempt = Attempt(resources, lane, rollout)
    fault = None
    try:
        try:
            await _attempt(attempt, setup)
        finally:
            await attempt.close()
    except (asyncio.CancelledError, BudgetSpent) as stop:
        # A cancel during the clean-up does not undo a grade.
        if rollout.status != "completed":
            rollout.status, rollout.failure_reason = "cancelled", str(stop) or "The run was cancelled."
    except Exception as error:
        fault = _as_fault(error, attempt)
        rollout.status, rollout.fault, rollout.failure_reason = "failed", fault.kind, fault.reason
    if rollout.status != "completed":
        rollout.outcome = rollout.score = rollout.grade = rollout.cause = None
    rollout.finished_at = now()
    return Finished(*attempt.record(), worth_retrying=bool(fault and fault.passing))


async def _attempt(attempt: Attempt, setup: LaneSetup) -> None:
    lane = attempt.lane
    sandbox = await setup.sandbox(attempt)
    async with hooks(attempt):
        before = await _tree(sandbox) if lane.scaffold or lane.setup or lane.image else {}
        ending = await work(attempt, sandbox)
        attempt.artifacts.diff = await _diff(attempt, sandbox, before)
        decided = await live_checks(attempt, sandbox, setup)
        evidence = Evidence(attempt.redactor.text(lane.task), attempt.evidence(), ending, sandbox)
        await grade(attempt.rollout, lane.checks, evidence, decided, attempt.judge)
        if attempt.rollout.outcome != "succeeded":
            # The judge may have failed it for want of files that it could no longer read.
            await attempt.rule_out_engine(sandbox)
        attempt.rollout.status = "completed"


async def _tree(sandbox: SupervisedSandbox) -> workspace.Tree:
    try:
        return await workspace.read_tree(sandbox)
    except OSError as error:
        raise Fault(
            "setup", f"The workspace could not be read after set-up: {error}", passing=True
        ) from error


async def _diff(attempt: Attempt, sandbox: SupervisedSandbox, before: workspace.Tree) -> str:
    try:
        after = await workspace.read_tree(sandbox)
    except (OSError, SandboxDied):
        attempt.rollout.warnings.append("The workspace could not be read as the agent left it.")
        return ""
    return await asyncio.to_thread(workspace.diff, before, after) if before else workspace.diff(before, after)


def _as_fault(error: Exception, attempt: Attempt) -> Fault:
    if isinstance(error, Fault):
        return error
    if isinstance(error, SandboxDied):
        return Fault("engine", f"The sandbox ended before the agent began: {error}", passing=True)
    # A bug of ours must neither grade the agent nor lose the other rollouts.
    attempt.trace.add("system", "".join(traceback.format_exception(error)), phase="check")
    return Fault(
        "engine", f"Firegoat CI failed, which is a bug: {type(error).__name__}: {error}", passing=False
    )
