"""The work of a job: testing a commit, or joining the shards that did."""

import asyncio
import os
from dataclasses import dataclass, replace

from firegoat_ci.definitions.load import load
from firegoat_ci.definitions.plan import BrowserCheck, Plan, Secret
from firegoat_ci.definitions.planning import Choices, make_plan, paths_match
from firegoat_ci.engine.options import RunOptions
from firegoat_ci.engine.resources import require_models
from firegoat_ci.errors import UsageError
from firegoat_ci.github import workspace
from firegoat_ci.github.api import Api
from firegoat_ci.github.cancel import Cancel
from firegoat_ci.github.changes import Changes
from firegoat_ci.github.container import runner_localhost
from firegoat_ci.github.events import Subject
from firegoat_ci.github.inputs import Inputs, in_terms_of_inputs
from firegoat_ci.github.job import Job
from firegoat_ci.github.previews import Previews, concerns_us
from firegoat_ci.github.progress import JobLog
from firegoat_ci.github.runner import Runner
from firegoat_ci.models.client import Models
from firegoat_ci.records.run import Run, Source
from firegoat_ci.store.results import RunFolder


@dataclass(frozen=True)
class Work:
    job: Job
    inputs: Inputs
    subject: Subject
    api: Api
    runner: Runner

    def is_wanted(self) -> bool:
        if not self.subject.trigger or self.inputs.merge:
            return True
        url_map = make_plan(load(self.inputs.config), self._choices(), None).url_map
        return concerns_us(self.subject.trigger, self.job.event, url_map)

    def plan(self) -> tuple[Plan, Changes]:
        config, subject = self.inputs.config, self.subject
        if not config.exists() and not any(self.job.workspace.iterdir()):
            raise UsageError("The workspace is empty. Add an actions/checkout step before Firegoat CI's.")
        definitions = load(config)
        changes = Changes(self.api, self.job, subject, config)
        plan = make_plan(definitions, replace(self._choices(), changed_files=changes.files), os.environ)
        self.runner.mask(plan.secrets, plan.redact)
        notes = (*changes.notes(definitions), *map(in_terms_of_inputs, plan.notes))
        return replace(plan, notes=notes), changes

    def prepare(self, plan: Plan, changes: Changes) -> Plan:
        """Refuses what this job cannot test, and only then waits for the previews."""
        if not plan.lanes:
            return plan
        _refuse_browser_checks(plan)
        require_models(plan, Models(os.environ))
        workspace.require_builds_of(self.subject.commit, plan, self.inputs.config, self.job)
        needed = [
            host
            for host, target in plan.url_map.items()
            if target.deployment
            and (self.subject.pull or self.subject.trigger)
            and (not target.paths or changes.files is None or paths_match(target.paths, changes.files))
        ]
        _require_headers(plan, needed)
        previews = Previews(self.api, self.subject, self.runner.say)
        return replace(plan, url_map=previews.resolve(plan.url_map, needed, self.inputs.wait_s))

    async def execute(self, plan: Plan, run_id: str, cancel: Cancel) -> tuple[Run, RunFolder]:
        from firegoat_ci.engine.run import execute

        early_stop = self.inputs.early_stop
        options = RunOptions(
            out=workspace.results_root(self.job),
            early_stop=self.subject.proposed if early_stop is None else early_stop,
            shard=self.inputs.shard,
            run_id=run_id,
            source=self._source(),
        )
        urls = [target.url for target in plan.url_map.values()]
        urls += [os.environ.get(f"{vendor}_BASE_URL") for vendor in ("ANTHROPIC", "OPENAI")]
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        with cancel.reacting(lambda: loop.call_soon_threadsafe(stop.set)), self.runner.commands_off():
            async with runner_localhost(urls if plan.lanes else (), run_id):
                return await execute(plan, options, JobLog(self.runner), stop, os.environ)

    def merge(self) -> tuple[Run, RunFolder]:
        from firegoat_ci.store.merge import merge

        shards = [shard for folder in self.inputs.merge for shard in RunFolder.all_under(folder)]
        if not shards:
            raise UsageError(
                f"No shard's results are under {', '.join(map(str, self.inputs.merge))}. See why the "
                "shards failed, and check that each uploads its `results-path` and this job downloads them."
            )
        for shard in shards:
            if (commit := shard.load().source.commit) != self.subject.commit:
                raise UsageError(
                    f"{shard.path} holds results of the commit {commit}, not {self.subject.commit}."
                )
        return merge([shard.path for shard in shards], workspace.results_root(self.job))

    def _choices(self) -> Choices:
        choices = self.inputs.choices
        release = choices.release or self.job.field("release.tag_name")
        return replace(choices, release=release, pull_request=self.subject.proposed)

    def _source(self) -> Source:
        subject = self.subject
        return Source(
            repository=self.job.repository,
            commit=subject.commit,
            branch=subject.branch,
            pull_request=subject.pull.number if subject.pull else subject.queued or None,
            event=self.job.event,
            url=self.job.url,
        )


def _refuse_browser_checks(plan: Plan) -> None:
    lanes = [lane for lane in plan.lanes if any(isinstance(check, BrowserCheck) for check in lane.checks)]
    if lanes:
        raise UsageError(
            f"The Action's image has no browser, and {lanes[0].id} has a `browser` check. Name the other "
            "prompts in the input `prompts`. Give this one a `run:` step that installs firegoat-ci[browser] "
            f"and calls `firegoat-ci run {lanes[0].id}`."
        )


def _require_headers(plan: Plan, hosts: list[str]) -> None:
    """Planning asks for a `deployment`'s secrets only on a pull request, but other events find one too."""
    for host in hosts:
        for value in plan.url_map[host].headers.values():
            if isinstance(value, Secret) and value.name not in plan.secrets:
                raise UsageError(
                    f"{value.name} is empty or not set, and the url-map's {host} needs it. "
                    "Add it to the step's `env`."
                )
