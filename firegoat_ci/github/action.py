"""The Action's main step. Once it has said that it is running, every way out ends in a final word."""

import asyncio
import os
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from firegoat_ci.definitions.plan import Plan
from firegoat_ci.errors import DefinitionError, FiregoatError, Problem, UsageError
from firegoat_ci.github import outcome, workspace
from firegoat_ci.github.api import Api
from firegoat_ci.github.author import Author, short_hash
from firegoat_ci.github.cancel import Cancel, Cancelled, interrupt
from firegoat_ci.github.container import own_container
from firegoat_ci.github.events import NotOurs, Subject, find_subject
from firegoat_ci.github.handover import STATE, Handover
from firegoat_ci.github.history import JobHistory
from firegoat_ci.github.inputs import Inputs, RawInputs, Voice, hide_runner_variables, in_terms_of_inputs
from firegoat_ci.github.job import Job
from firegoat_ci.github.publisher import Publisher
from firegoat_ci.github.runner import Runner
from firegoat_ci.github.work import Work
from firegoat_ci.records.run import EXIT_CODES, Run
from firegoat_ci.report import markdown, terminal, wording
from firegoat_ci.report.files import SUMMARY_LIMIT, write_reports
from firegoat_ci.store.results import RunFolder, new_run_id

NO_VERDICT = EXIT_CODES["insufficient"]


def main() -> int:
    cancel, runner, raw = Cancel(), Runner(), RawInputs(os.environ)
    cancel.listen()
    runner.mask(hide_runner_variables(os.environ, raw))
    try:
        job, voice = Job.read(os.environ), Voice.read(raw)
        api = Api.of(job, voice, cancel)
        with cancel.reacting(interrupt):
            subject = find_subject(job, api, voice.name)
        return Action(job, voice, subject, api, runner, cancel, raw).perform()
    except NotOurs as reason:
        runner.say(f"Nothing to do: {reason}.")
        return 0
    except (Exception, Cancelled) as error:
        runner.error(_problems(error, runner)[0])
        runner.outputs({"verdict": "insufficient"})
        return getattr(error, "exit_code", NO_VERDICT)


class Action:
    def __init__(
        self,
        job: Job,
        voice: Voice,
        subject: Subject,
        api: Api,
        runner: Runner,
        cancel: Cancel,
        raw: RawInputs,
    ) -> None:
        self.job, self.subject, self.api, self.runner, self.cancel = job, subject, api, runner, cancel
        self.raw = raw
        self.author = Author(
            name=voice.name,
            run_id=new_run_id(),
            started_ms=0 if subject.refusal else int(time.time() * 1000),
            job_url=job.url,
            commit=subject.commit,
            pull_request=subject.pull.number if subject.pull else None,
            workflow=short_hash(job.workflow),
            lanes=short_hash(*map(raw.text, ("config", "prompts", "prompt-id", "harness", "model"))),
        )
        if subject.pull and subject.pull.from_fork and job.event == "pull_request":
            voice = replace(voice, comment=False, statuses=False)  # its token is read-only
        self.publisher = Publisher(api, self.author, voice, runner)
        self.handover = Handover(author=self.author, container=own_container())
        self.history = JobHistory(job, voice.token, runner)
        self.plan: Plan | None = None
        self.begun = False

    def perform(self) -> int:
        if refusal := self.subject.refusal:
            self.runner.error(Problem(refusal))
            self._end_without_run(outcome.of_refusal(refusal, self.subject.commit, self.job.url))
            return NO_VERDICT
        try:
            work = Work(self.job, Inputs.read(self.raw), self.subject, self.api, self.runner)
            return self._conclude(work.inputs, *self._obtain_run(work))
        except NotOurs:
            raise
        except (Exception, Cancelled) as error:
            return self._fail(error)
        finally:
            workspace.hand_back(self.job, self.job.workspace / workspace.RESULTS / self.author.run_id)

    def _obtain_run(self, work: Work) -> tuple[Run, RunFolder]:
        with self.cancel.reacting(interrupt):
            if not work.is_wanted():
                raise NotOurs("the url-map does not use this deployment or status")
            self._begin()
            if work.inputs.merge:
                return work.merge()
            self.plan, changes = work.plan()
            # A change is tested whatever ran before it.
            if work.inputs.due and not self.subject.proposed:
                self.plan = self.history.due(self.plan)
            plan = work.prepare(self.plan, changes)
        return asyncio.run(work.execute(plan, self.author.run_id, self.cancel))

    def _begin(self) -> None:
        self.begun = True
        self.handover.save()
        self.runner.save_state(STATE, str(self.handover.path))
        self.publisher.begin()

    def _conclude(self, inputs: Inputs, run: Run, folder: RunFolder) -> int:
        remembers = inputs.history and not inputs.shard
        if remembers and run.lanes:
            with suppress(Cancelled), self.cancel.reacting(interrupt):
                self.history.add_baselines(run)
        final = outcome.of_run(run, self.job.url)
        if self.cancel.requested:  # seconds are left, and a large report can take them all
            self._post(final)
            self._write_up(run, folder)
        else:
            self._write_up(run, folder)
            self._post(final)
        if remembers:
            with suppress(Cancelled), self.cancel.reacting(interrupt):
                self.history.record(run, self.subject)
        trouble = _shard_trouble(run) if inputs.shard else run.verdict != "passed" and wording.headline(run)
        if not trouble:
            return 0
        self.runner.error(Problem(trouble))
        return NO_VERDICT if inputs.shard else EXIT_CODES[run.verdict]

    def _write_up(self, run: Run, folder: RunFolder) -> None:
        results = folder.path.relative_to(self.job.workspace)
        self.runner.outputs(_outputs(run, results))
        self.runner.summary(markdown.render(run, limit=SUMMARY_LIMIT))
        write_reports(run, folder)
        workspace.hand_back(self.job, folder.path)
        terminal.show(terminal.summary(run, results))

    def _fail(self, error: BaseException) -> int:
        problems = [_within(self.job.workspace, problem) for problem in _problems(error, self.runner)]
        for problem in problems:
            self.runner.error(problem)
        message = self.runner.redactor.text("\n".join(map(str, problems)))
        # Any CI service sets statuses, so one that is not known to be a preview's gets no answer.
        if self.begun or self.job.event != "status":
            self._end_without_run(outcome.of_error(message, self.subject.commit, self.job.url, self.plan))
        return getattr(error, "exit_code", NO_VERDICT)

    def _end_without_run(self, final: outcome.Outcome) -> None:
        self._post(final)
        self.runner.outputs({"verdict": "insufficient"})
        self.runner.summary(final.comment)

    def _post(self, final: outcome.Outcome) -> None:
        self.handover.outcome = final
        if self.begun:
            with suppress(OSError):  # a full disk must not keep the verdict from GitHub
                self.handover.save()
        # After a cancel or an error the post step has sandboxes to look for, too.
        if self.publisher.finish(final) and final.status.state != "error" and not self.cancel.requested:
            self.handover.path.unlink(missing_ok=True)


def _problems(error: BaseException, runner: Runner) -> list[Problem]:
    if isinstance(error, UsageError):
        problems = error.problems if isinstance(error, DefinitionError) else [Problem(str(error))]
        return [replace(problem, message=in_terms_of_inputs(problem.message)) for problem in problems]
    if isinstance(error, FiregoatError | Cancelled):
        return [Problem(str(error))]
    runner.say("".join(traceback.format_exception(error)))
    return [Problem(f"Firegoat CI crashed: {error!r}. The job's log has the details to report.")]


def _within(root: Path, problem: Problem) -> Problem:
    """With paths as the repository has them."""
    file = problem.file and os.path.relpath(problem.file, root)
    return Problem(problem.message.replace(f"{root}/", ""), file, problem.line)


def _shard_trouble(run: Run) -> str | None:
    """One shard's counts are no verdict, so it fails only if it could not do its share."""
    rollouts = run.all_rollouts()
    if rollouts and all(rollout.status == "failed" for rollout in rollouts):
        return f"No rollout of this shard could be graded: {rollouts[0].failure_reason}"
    return run.interrupted


def _outputs(run: Run, results: Path) -> dict[str, str]:
    lanes = [lane for lane in run.lanes if lane.gate.blocking] or run.lanes
    graded, passed = sum(lane.graded for lane in lanes), sum(lane.passed for lane in lanes)
    return {
        "verdict": run.verdict,
        "pass-rate": f"{passed * 10_000 // graded / 10_000:g}" if graded else "",
        "run-id": run.id,
        "results-path": results.as_posix(),
        "cost": "" if run.cost_usd is None else f"{run.cost_usd:.4f}",
    }
