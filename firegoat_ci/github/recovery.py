"""Finishing for a main step that was killed, or that ran out of time to post."""

import os
import shutil
from pathlib import Path

from firegoat_ci.errors import UsageError
from firegoat_ci.gates.tally import tally
from firegoat_ci.github import container, outcome, workspace
from firegoat_ci.github.api import Api
from firegoat_ci.github.cancel import Cancel
from firegoat_ci.github.handover import Handover
from firegoat_ci.github.inputs import RawInputs, Voice
from firegoat_ci.github.job import Job
from firegoat_ci.github.publisher import Publisher
from firegoat_ci.github.runner import Runner
from firegoat_ci.records.base import now
from firegoat_ci.records.run import Run
from firegoat_ci.report.files import write_reports
from firegoat_ci.sandbox.sweep import sweep
from firegoat_ci.store.results import RunFolder

KILLED = "The job was stopped before the run could finish."


def recover(path: Path) -> None:
    if stale := Handover.model_validate_json(path.read_bytes()).container:
        # The runner's kill reaches only the `docker` command, so the main step may still be writing.
        container.remove(stale)
    if not path.is_file():
        return
    handover = Handover.model_validate_json(path.read_bytes())
    author, job, voice = handover.author, Job.read(os.environ), Voice.read(RawInputs(os.environ))
    sweep(author.run_id)
    for sockets in path.parent.glob(f"{path.stem}-*"):
        shutil.rmtree(sockets)
    run, runner = _salvage(job, author.run_id), Runner()
    workspace.hand_back(job, job.workspace / workspace.RESULTS / author.run_id)
    if not (final := handover.outcome):
        final = outcome.of_run(run, job.url) if run else outcome.of_error(KILLED, author.commit, job.url)
        runner.summary(final.comment)
    Publisher(Api.of(job, voice, Cancel()), author, voice, runner).finish(final)
    path.unlink()


def _salvage(job: Job, run_id: str) -> Run | None:
    """What is on disk, with its reports. Null if the run never began."""
    try:
        folder = RunFolder(workspace.results_root(job) / run_id)
        run = folder.load()
        if not run.finished_at:
            run = tally(run, folder.rollouts())
            run.interrupted, run.finished_at = KILLED, now()
    except UsageError:
        return None
    if not (folder.path / "report.html").exists():
        write_reports(run, folder)
    return run
