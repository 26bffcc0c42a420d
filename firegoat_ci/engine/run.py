"""A whole run, from a plan to a verdict on disk. Every front comes through here."""

import asyncio
import os
import resource
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import replace
from typing import Any

from firegoat_ci.definitions.plan import Plan
from firegoat_ci.engine.competitors import reworded
from firegoat_ci.engine.options import Listener, Observer, RunOptions
from firegoat_ci.engine.outline import outline
from firegoat_ci.engine.resources import gather_resources, said_if_slow
from firegoat_ci.engine.scheduler import Scheduler
from firegoat_ci.errors import BudgetSpent, FiregoatError, UsageError
from firegoat_ci.gates.tally import tally
from firegoat_ci.models.budget import Budget
from firegoat_ci.records.base import now
from firegoat_ci.records.run import Run
from firegoat_ci.redaction import Redactor
from firegoat_ci.store.results import RunFolder, new_run_id


async def execute(
    plan: Plan,
    options: RunOptions,
    listener: Listener | None = None,
    cancel: asyncio.Event | None = None,
    environ: Mapping[str, str] = os.environ,
    observers: Sequence[Observer] = (),
) -> tuple[Run, RunFolder]:
    """Setting `cancel` ends it with a partial run."""
    _allow_many_descriptors()
    run, folder = _begin(plan, options)
    # A resumed run has only what is left of the budget.
    spent = sum(u.cost_usd or 0 for r in run.all_rollouts() for u in (r.agent_usage, r.judge_usage))
    shards = run.shard[1] if run.shard else 1
    budget = Budget(None if plan.budget_usd is None else plan.budget_usd / shards, spent)
    run.budget_usd = budget.limit_usd
    heard = listener or Listener()

    async def roll_out() -> None:
        async with gather_resources(plan, options, run.id, budget, environ, observers, heard) as resources:
            lanes = [await reworded(lane, resources, folder) for lane in plan.lanes]
            resources.plan = replace(plan, lanes=tuple(lanes))
            for lane, result in zip(lanes, run.lanes, strict=True):
                result.task = resources.redactor.text(lane.task)
            run.sandbox, run.packages = resources.backend.name, resources.package_names
            if resources.backend.note:
                run.notes.append(resources.redactor.text(resources.backend.note))
            _save(run.model_copy(update={"interrupted": "It has not finished."}), folder)
            heard.started(run)
            await Scheduler(resources, run, folder, heard).run()

    if plan.lanes and not await _unless_cancelled(roll_out(), cancel or asyncio.Event(), heard):
        run.interrupted = "It was cancelled."
    elif budget.exhausted and any(
        lane.graded < lane.planned and not lane.stopped_early for lane in run.lanes
    ):
        run.interrupted = f"The budget of ${plan.budget_usd:g} was spent."
    final = tally(run, run.all_rollouts())
    final.finished_at = now()
    if final.cost_usd is not None:
        # Wording a competitor's task belongs to no rollout.
        final.cost_usd = max(final.cost_usd, budget.spent_usd)
    _save(final, folder)
    return final, folder


def _begin(plan: Plan, options: RunOptions) -> tuple[Run, RunFolder]:
    run = outline(plan, options, options.run_id or new_run_id(), Redactor(plan.secrets, plan.redact))
    if not options.resume:
        return tally(run, []), RunFolder(options.out / run.id)
    folder = RunFolder.find(options.resume, options.out)
    earlier = folder.load()
    if earlier.regraded_from:
        raise UsageError(f"Run {earlier.id} is a regrade. Resume its original, {earlier.regraded_from}.")
    if difference := _difference(earlier, run):
        raise UsageError(
            f"Run {earlier.id} cannot be resumed: {difference}. Run it just as then, or start a new run."
        )
    folder.remove_drafts()
    run.id, run.started_at, run.shard = earlier.id, earlier.started_at, earlier.shard
    run.source = run.source if run.source.commit else earlier.source
    return tally(run, folder.rollouts()), folder


def _difference(earlier: Run, run: Run) -> str | None:
    if earlier.digest != run.digest:
        return "its prompts, gates, variables or previews were not these"
    # Previews and packages count in the digest by name alone, so it cannot tell one build from the next.
    if earlier.builds != run.builds:
        return "its `packages` or the files of its url-map have changed"
    if earlier.source.commit and run.source.commit not in (None, earlier.source.commit):
        return f"it tested the commit {earlier.source.commit[:12]}, and this is another"
    if run.shard not in (None, earlier.shard):
        return f"it was not shard {'/'.join(map(str, run.shard or ()))}"
    return None


def _allow_many_descriptors() -> None:
    """Each connection of each sandbox takes one here, and running out would fail other rollouts."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS calls the hard limit infinite, and refuses more than this.
    wanted = 10_240 if hard == resource.RLIM_INFINITY else hard
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _save(run: Run, folder: RunFolder) -> None:
    try:
        folder.save(run)
    except OSError as error:
        raise FiregoatError(f"Cannot write the results in {folder.path}: {error.strerror}.") from error


async def _unless_cancelled(job: Coroutine[Any, Any, None], cancel: asyncio.Event, heard: Listener) -> bool:
    """Whether it ran to its end. Either way it has cleaned up."""
    work, cancelled = asyncio.create_task(job), asyncio.create_task(cancel.wait())
    try:
        await asyncio.wait([work, cancelled], return_when=asyncio.FIRST_COMPLETED)
    finally:
        cancelled.cancel()
        work.cancel()
        async with said_if_slow(heard, "Cleaning up after the cancel."):
            await asyncio.wait([work])
    if work.cancelled():
        return False
    try:
        work.result()
    except BudgetSpent:
        pass  # the run says so
    except OSError as error:
        raise FiregoatError(f"The run could not go on: {error}") from error
    return True
