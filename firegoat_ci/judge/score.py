"""From a rollout's checks to its outcome, score and grade. docs/checks.md gives the formula."""

from collections.abc import Sequence
from typing import Literal

from firegoat_ci.judge.cause import cause_of
from firegoat_ci.records.rollout import END_GOAL, CheckResult, Outcome, Rollout
from firegoat_ci.records.trace import Trace

Group = Literal["goal", "required", "advice"]
WEIGHTS: dict[Group, int] = {"goal": 50, "required": 30, "advice": 20}
# A success scores at least 71, so no failure outranks one.
CEILINGS: dict[Outcome, int] = {"goal_not_met": 50, "check_failed": 69, "succeeded": 100}
GRADES = ((90, "A"), (80, "B"), (70, "C"), (60, "D"), (0, "F"))


def conclude(rollout: Rollout, trace: Trace | None = None) -> None:
    """Leaves no outcome while a required check is undecided and none has failed.

    With the trace, the cause can show the error of the agent's last command.
    """
    required = [check for check in rollout.checks if _group(check) != "advice"]
    failed = [check for check in required if check.result == "fail"]
    rollout.outcome = rollout.score = rollout.grade = rollout.cause = None
    if failed:
        first = min(failed, key=lambda check: check.slug != END_GOAL)
        rollout.outcome = "goal_not_met" if first.slug == END_GOAL else "check_failed"
        rollout.cause = cause_of(first, rollout.ending, trace)
    elif required and all(check.result == "pass" for check in required):
        rollout.outcome = "succeeded"
    else:
        return
    score = rollout.score = min(_score(rollout.checks), CEILINGS[rollout.outcome])
    rollout.grade = next(grade for floor, grade in GRADES if score >= floor)


def _group(check: CheckResult) -> Group:
    return "goal" if check.slug == END_GOAL else "required" if check.required else "advice"


def _score(checks: Sequence[CheckResult]) -> int:
    groups: dict[Group, list[bool]] = {}
    for check in checks:
        if check.result in ("pass", "fail"):
            groups.setdefault(_group(check), []).append(check.result == "pass")
    earned = sum(WEIGHTS[group] * sum(passes) / len(passes) for group, passes in groups.items())
    return round(100 * earned / sum(WEIGHTS[group] for group in groups))
