from pathlib import Path

import click

from firegoat_ci.cli import options
from firegoat_ci.cli.finish import finish
from firegoat_ci.cli.remember import remember
from firegoat_ci.store.history import History
from firegoat_ci.store.merge import merge


@click.command("merge")
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.history
@options.out
@options.as_json
def command(folders: tuple[Path, ...], history: Path, out: Path, as_json: bool) -> None:
    """Join the shards at or below each DIR, and gate the whole.

    A repeated shard counts once, and a run with a lost shard never passes.
    """
    run, folder = merge(folders, out)
    # Merging the same rollouts again must not count them twice in a baseline.
    since = History(history).runs(since=run.started_at)
    if not any(past.started_at == run.started_at and not past.aside for past in since):
        remember(run, history)
    again = "Run or resume the shards that are missing, then merge again."
    finish(run, folder, as_json, again if run.interrupted and run.verdict == "insufficient" else None)
