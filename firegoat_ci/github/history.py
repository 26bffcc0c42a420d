"""The history branch as the Action uses it: any run reads it, and few may write."""

from firegoat_ci.definitions.plan import Plan
from firegoat_ci.errors import FiregoatError
from firegoat_ci.github.events import Subject
from firegoat_ci.github.job import Job
from firegoat_ci.github.runner import Runner
from firegoat_ci.records.run import Run
from firegoat_ci.store.history_branch import HistoryBranch


class JobHistory:
    def __init__(self, job: Job, token: str, runner: Runner) -> None:
        self._job = job
        self._branch = HistoryBranch(f"{job.server_url}/{job.repository}.git", token or None)
        self._runner = runner

    def due(self, plan: Plan) -> Plan:
        with self._branch as branch:
            return branch.fetch().due(plan)

    def add_baselines(self, run: Run) -> None:
        try:
            with self._branch as branch:
                history = branch.fetch()
                if branch.exists:
                    run.baselines = history.baselines(run)
        except (FiregoatError, OSError) as error:
            self._runner.warn(f"Could not read the history, so there are no baselines. {error}")

    def record(self, run: Run, subject: Subject) -> None:
        job = self._job
        released = job.event == "release" or run.release
        on_default = subject.branch is not None and subject.branch == job.default_branch
        if subject.proposed or not run.lanes or not (released or on_default):
            return
        try:
            with self._branch as branch:
                branch.publish(run)
        except (FiregoatError, OSError) as error:
            self._runner.warn(
                f"Could not add this run to the history, which does not change the verdict. {error}"
            )
