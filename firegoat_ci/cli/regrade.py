"""`firegoat-ci regrade`."""

import asyncio
from dataclasses import replace
from pathlib import Path

import click
from click.core import ParameterSource

from firegoat_ci.cli import options
from firegoat_ci.cli.finish import finish
from firegoat_ci.definitions.load import load
from firegoat_ci.definitions.planning import Choices
from firegoat_ci.evals.planning import plan_for_run
from firegoat_ci.evals.regrade import regrade
from firegoat_ci.store.results import RunFolder


@click.command("regrade")
@click.argument("run")
@options.config
@options.skip
@options.judge_model
@options.judge_budget
@click.option("--concurrency", type=int, help="Rollouts judged at once.")
@options.out
@options.as_json
def command(
    run: str,
    config: Path,
    skip: tuple[str, ...],
    judge_model: str | None,
    budget: str | None,
    concurrency: int | None,
    out: Path,
    as_json: bool,
) -> None:
    """Judge RUN again by today's checks, as a new run. The old one is left as it is.

    RUN is an id, a folder or `latest`. Lanes that the definitions lack keep their stored checks.
    """
    old = RunFolder.find(run, out)
    named = click.get_current_context().get_parameter_source("config") != ParameterSource.DEFAULT
    definitions = load(config) if named or config.exists() else None
    plan = plan_for_run(definitions, old.load(), Choices(budget=budget, concurrency=concurrency))
    plan = replace(plan, judge_model=judge_model or plan.judge_model)
    finish(*asyncio.run(regrade(old, plan, out, skip=skip)), as_json)
