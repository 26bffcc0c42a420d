"""Grading one rollout: every check gets a result, and the results give the outcome."""

from collections.abc import Iterable, Mapping, Sequence

from firegoat_ci.definitions.plan import BrowserCheck, Check, HumanCheck, JudgeCheck, RequestCheck, ToolCheck
from firegoat_ci.errors import Fault
from firegoat_ci.judge.cause import UNFINISHED, friction_in
from firegoat_ci.judge.evidence import Evidence, Judge, result_of
from firegoat_ci.judge.request_check import request_check, was_served
from firegoat_ci.judge.run_check import explained
from firegoat_ci.judge.score import conclude
from firegoat_ci.judge.tool_check import tool_check
from firegoat_ci.records.rollout import Artifacts, CheckResult, Rollout

__all__ = ["Judge", "grade", "needs_model"]


def needs_model(checks: Iterable[Check]) -> bool:
    return any(isinstance(check, JudgeCheck | BrowserCheck) for check in checks)


async def grade(
    rollout: Rollout,
    checks: Sequence[Check],
    evidence: Evidence,
    decided: Mapping[str, CheckResult],
    judge: Judge | None,
) -> None:
    """Fills in the rollout's report. `decided` holds, by slug, the results that are known already.

    Raises `Fault`, or `BudgetSpent`, only if the outcome hangs on a check that could not be decided.
    """
    results = {slug: explained(result, evidence.artifacts.trace) for slug, result in decided.items()}
    open_checks = [check for check in checks if check.slug not in results]
    judged = [check for check in open_checks if isinstance(check, JudgeCheck)]
    results |= {check.slug: _decide(check, evidence.artifacts) for check in open_checks}
    rollout.ending = evidence.ending
    rollout.friction = friction_in(evidence.artifacts)
    if judged and judge:
        from firegoat_ci.judge.checklist import Checklist

        checklist = Checklist(judged, evidence, judge)
        await checklist.judge()
        results |= checklist.results()
        rollout.recommendations = checklist.recommendations
        rollout.friction = checklist.friction or rollout.friction
    _refuse_vacuous_pass(checks, results, evidence)
    rollout.checks = [results[check.slug] for check in checks]
    conclude(rollout, evidence.artifacts.trace)
    broken = next((result for result in rollout.checks if result.required and result.result == "error"), None)
    if rollout.outcome is None and broken:
        if judge and needs_model(checks):
            judge.meter.check()
        raise Fault("judge", f"{broken.slug} was not decided. {broken.reason}", passing=False)


def _decide(check: Check, artifacts: Artifacts) -> CheckResult:
    match check:
        case RequestCheck():
            return request_check(check, artifacts.network)
        case ToolCheck():
            return tool_check(check, artifacts.trace)
        case HumanCheck():
            return result_of(check, "pending", "Waiting for a person: see `firegoat-ci review`.")
    return result_of(check, "error", "The check was not run.")


def _refuse_vacuous_pass(
    checks: Sequence[Check], results: dict[str, CheckResult], evidence: Evidence
) -> None:
    """An agent that was stopped passes only by a required check that shows something done."""
    goal = next((results[check.slug] for check in checks if check.required), None)
    if evidence.ending not in UNFINISHED or goal is None or goal.result != "pass":
        return
    if not any(check.required and _shows_work(check, evidence.artifacts) for check in checks):
        reason = f"Nothing shows that it had done the task when it was stopped.\n{goal.reason}"
        results[goal.slug] = goal.model_copy(update={"result": "fail", "reason": reason})


def _shows_work(check: Check, artifacts: Artifacts) -> bool:
    if isinstance(check, RequestCheck):
        return not check.never
    if check.kind not in ("run", "world"):
        return True
    # If the agent changed nothing, the check would have passed before it began.
    return bool(artifacts.diff.strip()) or any(
        exchange.phase == "agent"
        and exchange.route != "model"
        and exchange.method not in ("GET", "HEAD", "OPTIONS")
        and was_served(exchange)
        for exchange in artifacts.network
    )
