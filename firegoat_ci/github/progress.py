"""A line in the job's log for each step of the run."""

from firegoat_ci.engine.options import Listener
from firegoat_ci.github.runner import Runner
from firegoat_ci.records.rollout import Rollout
from firegoat_ci.records.run import Run
from firegoat_ci.report import findings
from firegoat_ci.text import count, one_line


class JobLog(Listener):
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def status(self, message: str) -> None:
        self._runner.say(message)

    def started(self, run: Run) -> None:
        self._runner.say("\n".join([f"Run {run.id} has {count(len(run.lanes), 'lane')}.", *run.notes]))

    def rollout_finished(self, run: Run, rollout: Rollout) -> None:
        result = rollout.outcome or rollout.status
        why = "" if result == "succeeded" else f": {one_line(findings.cause_of(rollout), 500)}"
        self._runner.say(f"{rollout.lane} #{rollout.slot + 1} {result}{why}")
