"""`firegoat-ci run`, and the parts of it that `demo`, `suite run` and `world record` share."""

import os
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from firegoat_ci.cli import options

if TYPE_CHECKING:
    from firegoat_ci.definitions.plan import Plan
    from firegoat_ci.definitions.planning import Choices
    from firegoat_ci.engine.options import Observer
    from firegoat_ci.records.run import Run, Source
    from firegoat_ci.store.results import RunFolder

Command = TypeVar("Command", bound=Callable[..., Any])
Flags = Mapping[str, Any]


def _shard(context: click.Context, option: click.Parameter, given: str | None) -> tuple[int, int] | None:
    found = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", given or "")
    if given is not None and not (found and 1 <= int(found[1]) <= int(found[2])):
        raise click.BadParameter(f"{given!r} is not I/N with I from 1 to N, such as 2/4.")
    return (int(found[1]), int(found[2])) if found else None


_COUNT = click.IntRange(min=1)
_OPTIONS = (
    click.option("--var", multiple=True, metavar="K=V", callback=options.pairs, help="A template variable."),
    click.option(
        "--url-map",
        multiple=True,
        metavar="HOST=URL",
        callback=options.pairs,
        help="Point a hostname at a preview.",
    ),
    click.option("--rollouts", type=_COUNT, metavar="N", help="Rollouts in each lane."),
    click.option("--min-rollouts", type=_COUNT, metavar="N", help="Graded rollouts that a gate needs."),
    click.option("--min-pass-rate", metavar="RATE", help="The pass rate that a gate needs, such as 80%."),
    click.option(
        "--harness", metavar="NAME", help="builtin, claude-code or codex, in place of the prompts' own."
    ),
    click.option("--model", metavar="ID", help="The agent's model, in place of the prompts' own."),
    click.option("--concurrency", type=_COUNT, metavar="N", help="Rollouts at a time."),
    options.sandbox,
    click.option("--image", metavar="IMAGE", help="The Docker image of every sandbox."),
    click.option(
        "--early-stop/--no-early-stop",
        default=False,
        help="Start no more rollouts in a lane that is decided.",
    ),
    click.option("--budget", metavar="USD", help="US dollars for the whole run, or `none`."),
    click.option("--shard", metavar="I/N", callback=_shard, help="Run one of N parts, to `merge` later."),
    click.option(
        "--resume", metavar="RUN", help="Run only what this run lacks: its id, its folder or `latest`."
    ),
    click.option("--dry-run", is_flag=True, help="Print the lanes, the likely cost and the gates' odds."),
    options.out,
    options.as_json,
)


def run_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def choices_from(ids: Sequence[str], flags: Flags) -> "Choices":
    from firegoat_ci.definitions.planning import Choices

    same = (
        "url_map",
        "rollouts",
        "min_rollouts",
        "min_pass_rate",
        "harness",
        "model",
        "image",
        "concurrency",
    )
    return Choices(
        ids=tuple(ids),
        variables=flags["var"],
        release=flags.get("release"),
        budget=flags["budget"],
        **{name: flags[name] for name in same},
    )


def carry_out(
    plan: "Plan", flags: Flags, observers: Sequence["Observer"] = (), environ: Mapping[str, str] = os.environ
) -> tuple["Run", "RunFolder"]:
    """With --dry-run it shows the plan and exits."""
    from firegoat_ci.cli.dry_run import over_budget, show

    if flags.get("dry_run"):
        show(plan, flags["as_json"])
        raise click.exceptions.Exit

    from firegoat_ci.cli.progress import Progress
    from firegoat_ci.engine.options import RunOptions
    from firegoat_ci.engine.run import execute
    from firegoat_ci.engine.signals import run_until_signal

    if not (flags.get("early_stop") or flags.get("resume")) and (warning := over_budget(plan)):
        click.echo(f"Note: {warning}", err=True)
    given = {
        name: flags[name] for name in ("out", "sandbox", "early_stop", "shard", "resume") if name in flags
    }
    settings = RunOptions(source=_source(), hurried=bool(os.environ.get("CI")), **given)
    with Progress() as progress:
        return run_until_signal(lambda cancel: execute(plan, settings, progress, cancel, environ, observers))


def _source() -> "Source":
    from firegoat_ci.records.run import Source

    try:
        asked = ["git", "rev-parse", "HEAD", "--abbrev-ref", "HEAD"]
        commit, branch = subprocess.check_output(asked, text=True, stderr=subprocess.DEVNULL).split()
    except (OSError, ValueError, subprocess.CalledProcessError):
        return Source()
    return Source(commit=commit, branch=None if branch == "HEAD" else branch)


@click.command("run")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@options.config
@run_options
@click.option("--release", metavar="NAME", help="Apply the release gate, and record the verdict under NAME.")
@click.option("--due", is_flag=True, help="Run only the lanes whose cadence asks for it.")
@options.history
def command(ids: tuple[str, ...], config: Path, due: bool, history: Path, **flags: Any) -> None:
    """Run prompts in sandboxes, judge them and apply the gates.

    ID is a prompt, or prompt/scenario. With none, every active prompt runs.
    """
    from firegoat_ci.cli.finish import finish
    from firegoat_ci.cli.remember import remember
    from firegoat_ci.definitions.load import load
    from firegoat_ci.definitions.planning import make_plan
    from firegoat_ci.store.history import History

    plan = make_plan(load(config), choices_from(ids, flags), None if flags["dry_run"] else os.environ)
    run, folder = carry_out(History(history).due(plan) if due else plan, flags)
    remember(run, history, overridden=bool(flags["url_map"]))
    finish(run, folder, flags["as_json"], _next_step(run, flags["out"]))


def _next_step(run: "Run", out: Path) -> str | None:
    if run.verdict != "insufficient":
        return None
    tries = [
        r for lane in run.lanes if lane.verdict == "insufficient" for r in lane.rollouts if not r.retried_as
    ]
    # Mending a set-up changes the definitions, so that takes a new run.
    if run.interrupted or any(rollout.fault not in (None, "setup") for rollout in tries):
        more = " and a higher `--budget`" * ("budget" in (run.interrupted or ""))
        return f"To run only what is missing, give the same command with `--resume {run.id}`{more}."
    if run.shard:
        return f"Once every shard has run, gate the whole: firegoat-ci merge {out}"
    if any(check.result == "pending" for rollout in tries for check in rollout.checks):
        return f"To decide the checks that wait for a person: firegoat-ci review {out / run.id}"
    return None
