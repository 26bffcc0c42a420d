"""An eval's folder is that of an ordinary run of one lane, so every command that reads results reads it."""

from filelock import FileLock

from firegoat_ci.gates.tally import tally
from firegoat_ci.records.base import now
from firegoat_ci.report.files import write_reports
from firegoat_ci.server.state import Caller


def sum_up(caller: Caller) -> None:
    """Brings the reports up to date with the runs that have ended, and the history with the evals."""
    for row in caller.db.all("SELECT id FROM evals WHERE stale > 0 AND org = ?", caller.org):
        folder = caller.folder(row["id"])
        folder.path.mkdir(parents=True, exist_ok=True)
        # The lock that a review holds while it rewrites the same files.
        with FileLock(folder.path / ".review.lock"):
            stale, is_over, previewed = caller.db.all(
                "SELECT stale, sealed IS NULL, previewed FROM evals WHERE id = ?", row["id"]
            )[0]
            # Counted off either way: a folder that cannot be read must not hold up all the others for ever.
            try:
                if stale and (folder.path / "run.json").exists():
                    run = tally(folder.load(), folder.rollouts())
                    # A server never stops early. Were a lone run that decides its lane taken for that,
                    # the history would leave out lone failures and keep lone passes.
                    for lane in run.lanes:
                        lane.stopped_early = False
                    run.interrupted = None if is_over else "It has not finished."
                    run.finished_at = (run.finished_at or now()) if is_over else None
                    write_reports(run, folder)
                    if is_over:
                        caller.history.record(run, overridden=bool(previewed))
            finally:
                caller.db.run("UPDATE evals SET stale = stale - ? WHERE id = ?", stale, row["id"])
