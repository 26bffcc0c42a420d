"""`firegoat-ci suite`."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from firegoat_ci.cli import options
from firegoat_ci.cli.run import Flags, carry_out, choices_from, run_options
from firegoat_ci.errors import UsageError
from firegoat_ci.text import count

if TYPE_CHECKING:
    from firegoat_ci.records.run import Run
    from firegoat_ci.store.results import RunFolder

_names = click.argument("names", nargs=-1, metavar="[NAME]...")
_sample = click.option(
    "--sample", type=click.IntRange(min=1), metavar="N", help="Only N of them, spread over kinds and worlds."
)
_pass_env = click.option(
    "--pass-env", multiple=True, metavar="NAME", help="A variable of yours that Harbor tasks may read."
)


@click.group("suite")
def command() -> None:
    """Run the bundled scenarios, or a folder of Harbor tasks.

    NAME is a scenario, a world, a theme or a kind of task; `*` matches anything. None means all.
    """


@command.command("list")
@_names
@_sample
@options.as_json
def list_(names: tuple[str, ...], sample: int | None, as_json: bool) -> None:
    """List the bundled scenarios."""
    from firegoat_ci.suites.bundled import select

    entries = select(names, sample)
    if as_json:
        rows = [
            {"id": e.id, "world": e.world, "theme": e.theme, "kind": e.kind, "task": e.scenario().task}
            for e in entries
        ]
        click.echo(json.dumps(rows, indent=2))
        return
    width = max(len(entry.id) for entry in entries)
    click.echo("\n".join(f"{e.id:{width}}  {e.theme:14}  {e.summary}" for e in entries))
    kinds, worlds = len({e.kind for e in entries}), len({e.world for e in entries})
    click.echo(
        f"\n{count(len(entries), 'scenario')}: {count(kinds, 'kind')} of task in {count(worlds, 'world')}."
    )


@command.command("run")
@_names
@_sample
@_pass_env
@run_options
def run(names: tuple[str, ...], sample: int | None, **flags: Any) -> None:
    """Run scenarios, once each unless --rollouts says more.

    `--harness reference` runs the reference solutions, and `--harness nothing` an agent that does nothing.
    Neither needs a model.

    If the first NAME is a Harbor task or a folder of them, those run, and further names pick among them.
    """
    from firegoat_ci.cli.finish import finish

    finish(*_run(names, sample, flags), flags["as_json"])


@command.command("prove")
@_names
@_sample
@_pass_env
@run_options
def prove(names: tuple[str, ...], sample: int | None, **flags: Any) -> None:
    """Show that the reference solution passes each scenario, and that doing nothing fails it."""
    if flags["harness"] or flags["model"] or flags["resume"] or flags["shard"]:
        raise UsageError("`suite prove` takes no --harness, --model, --resume or --shard. Use `suite run`.")
    wrong = []
    for agent, verdict in (("reference", "passed"), ("nothing", "failed")):
        done, folder = _run(names, sample, {**flags, "harness": agent})
        others = [lane for lane in done.lanes if lane.verdict != verdict]
        wrong += [{"agent": agent, "id": lane.id, "verdict": lane.verdict} for lane in others]
        tally = f"{len(done.lanes) - len(others)} of {len(done.lanes)} {verdict}"
        lines = [f"{agent}: {tally} ({folder.path})", *(f"  {lane.id}: {lane.verdict}" for lane in others)]
        click.echo("\n".join(lines), err=flags["as_json"])
        if done.interrupted:
            raise click.exceptions.Exit(3)
    if flags["as_json"]:
        click.echo(json.dumps({"proved": not wrong, "wrong": wrong}, indent=2))
    raise click.exceptions.Exit(bool(wrong))


@command.command("export")
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False))
@_names
@_sample
def export(folder: Path, names: tuple[str, ...], sample: int | None) -> None:
    """Write scenarios out as a firegoat-ci.yml and its worlds, to read, change or run with your own agent."""
    from firegoat_ci.suites.bundled import select, write_suite

    entries = select(names, sample)
    try:
        if folder.exists() and any(folder.iterdir()):
            raise UsageError(f"{folder} is not empty. Name a new folder.")
        config = write_suite(entries, folder)
    except OSError as error:
        raise UsageError(f"Cannot write in {folder}: {error.strerror}.") from error
    click.echo(f"Wrote {count(len(entries), 'scenario')}. To run: firegoat-ci run --config {config}")


def _run(names: Sequence[str], sample: int | None, flags: Flags) -> tuple["Run", "RunFolder"]:
    if not (names and _is_folder(names[0])):
        return _run_bundled(names, sample, flags)
    if sample:
        raise UsageError("--sample is for the bundled scenarios. Name the tasks after their folder.")
    from firegoat_ci.suites.harbor import harbor_plan

    plan = harbor_plan(
        Path(names[0]),
        choices_from(names[1:], flags),
        {name: os.environ.get(name, "") for name in flags["pass_env"]},
        dry_run=flags["dry_run"],
        say=lambda message: click.echo(message, err=True),
    )
    return carry_out(plan, flags)


def _is_folder(name: str) -> bool:
    """A folder that holds no task does not hide a theme of the same name."""
    return "/" in name or any(any(Path(name).glob(file)) for file in ("task.toml", "*/task.toml"))


def _run_bundled(names: Sequence[str], sample: int | None, flags: Flags) -> tuple["Run", "RunFolder"]:
    from firegoat_ci.definitions.load import load
    from firegoat_ci.definitions.planning import make_plan
    from firegoat_ci.suites.bundled import PROVING_AGENTS, select, write_suite

    choices = choices_from((), flags)
    proving = choices.harness if choices.harness in PROVING_AGENTS else None
    with TemporaryDirectory(prefix="firegoat-suite-") as folder:
        definitions = load(write_suite(select(names, sample), Path(folder), proving))
        plan = make_plan(definitions, replace(choices, harness=None) if proving else choices, os.environ)
        return carry_out(plan, flags)
