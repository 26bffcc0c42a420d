"""Grading many rollouts that have no sandbox, into a new run."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path

from firegoat_ci.definitions.plan import Check, JudgeCheck, Plan, Secret
from firegoat_ci.errors import BudgetSpent, Fault, UsageError
from firegoat_ci.gates.tally import tally
from firegoat_ci.judge.evidence import Evidence, Judge
from firegoat_ci.judge.grading import grade
from firegoat_ci.models.budget import Budget
from firegoat_ci.models.client import Models
from firegoat_ci.models.prices import has_price
from firegoat_ci.records.base import now
from firegoat_ci.records.rollout import CheckResult, Rollout
from firegoat_ci.records.run import Run
from firegoat_ci.redaction import Redactor
from firegoat_ci.store.results import RunFolder, new_run_id

Job = Callable[[], Awaitable[None]]


def without(skip: Collection[str], checklists: Sequence[Sequence[Check]]) -> list[list[Check]]:
    slugs = dict.fromkeys(check.slug for checks in checklists for check in checks)
    if unknown := sorted(set(skip) - slugs.keys()):
        raise UsageError(f"There is no check {unknown[0]!r} to skip. The checks are: {', '.join(slugs)}.")
    kept = [[check for check in checks if check.slug not in skip] for checks in checklists]
    if not all(any(check.required for check in checks) for checks in kept):
        raise UsageError("With those checks skipped, no required check is left to decide an outcome.")
    return kept


def left_out(skip: Collection[str]) -> list[str]:
    """The note that every report carries."""
    return [f"Left out: {', '.join(sorted(set(skip)))}."] if skip else []


class Bench:
    """The plan gives the judge's model, the budget, the concurrency and what to redact."""

    def __init__(self, plan: Plan, out: Path, environ: Mapping[str, str]) -> None:
        self.folder = RunFolder(out / new_run_id())
        self._plan = plan
        self._models = Models(environ)
        self._budget = Budget(plan.budget_usd)
        self._judges = False
        # No secret is needed here, but those that are set are hidden.
        named = {
            value.name for lane in plan.lanes for value in lane.env.values() if isinstance(value, Secret)
        }
        secrets = {name: environ[name] for name in named if name in environ}
        self.redactor = Redactor({**secrets, **plan.secrets, **self._models.secrets}, plan.redact)

    def prepare(self, checks: Iterable[Check]) -> None:
        """Raises `UsageError`, before anything is spent, if the checks need a judge that cannot be had."""
        self._judges = any(isinstance(check, JudgeCheck) for check in checks)
        if not self._judges:
            return
        self._models.endpoint("anthropic")
        if self._plan.budget_usd is not None and not has_price(self._plan.judge_model):
            raise UsageError(
                f"{self._plan.judge_model} has no known price, so the budget cannot be enforced. "
                "Choose another judge, or pass `--budget none`."
            )

    async def grade(
        self,
        rollout: Rollout,
        checks: Sequence[Check],
        evidence: Evidence,
        decided: Mapping[str, CheckResult],
    ) -> None:
        judge = Judge(self._models, self._plan.judge_model, self._budget.meter(), self.redactor)
        rollout.judge_usage = judge.meter.usage
        try:
            await grade(rollout, checks, evidence, decided, judge)
            rollout.status = "completed"
        except Fault as fault:
            rollout.status, rollout.fault, rollout.failure_reason = "failed", fault.kind, fault.reason
        except BudgetSpent as spent:
            rollout.status, rollout.failure_reason = "cancelled", str(spent)

    async def work(self, run: Run, jobs: Sequence[Job]) -> tuple[Run, RunFolder]:
        """Each job adds a rollout to `folder`. Whatever stops them, `run.json` sums up what was done."""
        run.id, run.started_at, run.budget_usd = self.folder.path.name, now(), self._plan.budget_usd
        run.judge_model = self._plan.judge_model if self._judges else run.judge_model
        try:
            self.folder.save(tally(run, []))
        except OSError as error:
            raise UsageError(f"Cannot write in {self.folder.path.parent}: {error.strerror}.") from error
        waiting = iter(jobs)

        async def worker() -> None:
            for job in waiting:
                await job()

        workers = [asyncio.create_task(worker()) for _ in range(self._plan.concurrency)]
        try:
            await asyncio.gather(*workers)
        finally:
            for task in workers:
                task.cancel()
            await asyncio.wait(workers)
            await self._models.close()
            rollouts = self.folder.rollouts()
            if len(rollouts) < len(jobs):
                run.interrupted = "It was stopped before every rollout was graded."
            elif self._budget.exhausted and any(rollout.status == "cancelled" for rollout in rollouts):
                run.interrupted = f"The budget of ${self._plan.budget_usd:g} was spent."
            run.finished_at = now()
            run = tally(run, rollouts)
            self.folder.save(run)
        return run, self.folder
