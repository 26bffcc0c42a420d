from pathlib import Path

import click

from firegoat_ci.cli import options
from firegoat_ci.cli.finish import finish
from firegoat_ci.store.merge import merge


@click.command("merge")
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.out
@options.as_json
def command(folders: tuple[Path, ...], out: Path, as_json: bool) -> None:
    """Join the shards at or below each DIR, and gate the whole.

    A repeated shard counts once, and a run with a lost shard never passes.
    """
    finish(*merge(folders, out), as_json)
