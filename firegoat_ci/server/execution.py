"""One claimed run, from its job to its final state."""

import asyncio
import logging
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from sqlite3 import Row

from firegoat_ci.definitions.plan import Plan
from firegoat_ci.engine.options import Listener, RunOptions
from firegoat_ci.engine.run import execute
from firegoat_ci.engine.scheduler import RETRIES
from firegoat_ci.errors import DefinitionError, FiregoatError, UsageError
from firegoat_ci.records.rollout import Rollout
from firegoat_ci.records.run import Run
from firegoat_ci.redaction import Redactor
from firegoat_ci.server import budget, queue
from firegoat_ci.server.jobs import Job, definitions_of, plan_of
from firegoat_ci.server.refusals import FAILED, Refusal, for_callers, of_problems
from firegoat_ci.server.state import Caller, State
from firegoat_ci.server.targets import untrusted
from firegoat_ci.store.results import RunFolder

_INTERRUPTED = "The server stopped while this run was in progress."
_MODEL_SETTINGS = ("ANTHROPIC_", "OPENAI_", "FIREGOAT_RETRY_")


def scratch_root(state: State) -> Path:
    return state.settings.data / "scratch"


def _unreached(run: Run, rollout: Rollout) -> list[str]:
    return [name for name in run.lanes[0].must_reach if name not in rollout.reached]


class Execution(Listener):
    def __init__(self, state: State, row: Row, stopping: asyncio.Event) -> None:
        self._caller = Caller(state, row["org"])
        self._row = row
        self._stopping = stopping
        self._folder = self._caller.folder(row["eval"])
        self._scratch = scratch_root(state) / row["id"]
        self._engine_folder = RunFolder(self._scratch / row["id"])
        self._open: str | None = row["id"]  # the run in progress: the engine's retries are runs too
        self._redactor = Redactor()
        self._charged = 0.0

    def recover(self) -> None:
        """For a run that a dead process left running. If its rollout was stored, that stands."""
        db, run_id = self._caller.db, self._row["id"]
        stored = None
        with suppress(UsageError):  # a damaged file must not keep the worker from starting
            run = self._folder.load()
            stored = next((each for each in self._folder.rollouts() if each.id == run_id), None)
        with db.transaction():
            # What it had spent died with it, so the worst is assumed.
            if self._row["spends"]:
                with suppress(Refusal):
                    budget.charge(self._caller, self._worst_cost())
            if stored and stored.status == "completed":
                queue.settle(db, stored, _unreached(run, stored))
            elif self._row["crashes"] < RETRIES:
                queue.retry(db, run_id, crashed=True)
                queue.fail(db, run_id, _INTERRUPTED)
            else:
                queue.fail(
                    db, run_id, f"{_INTERRUPTED} That happened {RETRIES + 1} times, so it is given up."
                )

    def _worst_cost(self) -> float:
        """With no budget for a run, nothing can be said."""
        return (self._caller.state.settings.run_budget and budget.allowance(self._caller)) or 0

    async def run(self) -> None:
        try:
            reason = await self._execute()
        except DefinitionError as error:
            reason = str(of_problems(error.problems))
        except (FiregoatError, Refusal) as error:
            reason = for_callers(str(error))
        except Exception:
            logging.getLogger(__name__).exception("%s failed", self._open)
            reason = FAILED
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)
        if self._open:
            with self._caller.db.transaction():
                if self._stopping.is_set():
                    queue.retry(self._caller.db, self._open)
                    reason = _INTERRUPTED
                queue.fail(self._caller.db, self._open, self._redactor.text(reason))

    async def _execute(self) -> str:
        """Why the run is still open, if it is."""
        state, db = self._caller.state, self._caller.db
        sealed = db.all("SELECT sealed FROM evals WHERE id = ?", self._row["eval"])[0]["sealed"]
        job = Job.model_validate_json(state.vault.open(sealed))
        plan = await asyncio.to_thread(self._plan, job)
        self._redactor = Redactor(plan.secrets, plan.redact)
        # Cut into as many shards as it has slots, the lane keeps its gate and each run fills one slot.
        slots = plan.lanes[0].slots
        limits = [usd for usd in (budget.allowance(self._caller), plan.budget_usd) if usd is not None]
        plan = replace(plan, budget_usd=min(limits) * slots if limits else None)
        options = RunOptions(
            out=self._scratch,
            run_id=self._row["id"],
            sandbox=state.settings.sandbox,
            shard=(self._row["slot"] % slots + 1, slots),
            untrusted=untrusted(job.url_map, state.settings),
        )
        environ = {name: value for name, value in state.environ.items() if name.startswith(_MODEL_SETTINGS)}
        run, _ = await execute(plan, options, self, self._stopping, environ)
        self._charge(run)
        return f"The run's budget of ${run.budget_usd:g} was spent." if run.budget_usd is not None else ""

    def _plan(self, job: Job) -> Plan:
        state = self._caller.state
        plan = plan_of(job, definitions_of(job, state.settings, self._scratch), state.environ)
        lanes = plan.lanes[job.agent : job.agent + 1]
        begun = self._folder.load().lanes if (self._folder.path / "run.json").exists() else lanes
        if not lanes or begun[0].fingerprint != lanes[0].fingerprint:
            raise UsageError("The prompt was changed in its file after this eval began. Request a new one.")
        if lanes[0].competitor:
            # So that the eval's later runs ask in the same words.
            (self._folder.path / "wordings").mkdir(parents=True, exist_ok=True)
            self._engine_folder.path.mkdir(parents=True)
            (self._engine_folder.path / "wordings").symlink_to(self._folder.path / "wordings")
        return replace(plan, lanes=lanes)

    def _charge(self, run: Run) -> None:
        if (usd := (run.cost_usd or 0) - self._charged) > 0:
            budget.charge(self._caller, usd)
            self._charged += usd

    def started(self, run: Run) -> None:
        if not (self._folder.path / "run.json").exists():
            whole = {"id": self._row["eval"], "shard": None, "budget_usd": None}
            self._folder.save(run.model_copy(update=whole))

    def rollout_finished(self, run: Run, rollout: Rollout) -> None:
        db, run_id = self._caller.db, self._open
        assert run_id
        earlier = "SELECT count(*) FROM runs WHERE eval = ? AND slot = ?"
        attempt = db.value(earlier, self._row["eval"], self._row["slot"])
        ours = rollout.model_copy(
            update={"id": run_id, "slot": self._row["slot"], "attempt": attempt}, deep=True
        )
        if rollout.status == "completed":
            ours.warnings += [
                f"The agent never reached {name}, so this run did not test it."
                for name in _unreached(run, rollout)
            ] + [
                f"{preview.host} had no preview, so production was tested. Give one in `urlMap`."
                for preview in run.previews
                if not (preview.target or run.lanes[0].competitor)
            ]
        artifacts = self._engine_folder.artifacts(rollout.id)
        with db.transaction():
            self._charge(run)
            if rollout.retried_as:
                ours.retried_as = queue.retry(db, run_id, started=True)
            elif rollout.status != "completed" and self._stopping.is_set():
                ours.retried_as, ours.failure_reason = queue.retry(db, run_id), _INTERRUPTED
            self._folder.add(ours, artifacts)
            queue.settle(db, ours, _unreached(run, ours))
        self._open = ours.retried_as if rollout.retried_as else None
