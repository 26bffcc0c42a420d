"""Keeping a finished run in the history, which never changes its verdict."""

from pathlib import Path

from firegoat_ci.errors import FiregoatError
from firegoat_ci.records.run import Run
from firegoat_ci.store.history import History
from firegoat_ci.store.history_records import is_repeat


def remember(run: Run, history: Path, *, overridden: bool | None = None) -> None:
    """Also gives the run its baselines. See `History.record` for `overridden`."""
    past = History(history)
    try:
        run.baselines = past.baselines(run)
        # A shard's rollouts come in with the merge.
        if run.lanes and not is_repeat(run):
            past.record(run, overridden=overridden)
    except FiregoatError as error:
        run.notes.append(str(error))
