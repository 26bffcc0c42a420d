"""`firegoat-ci score`."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click

from firegoat_ci.cli import options
from firegoat_ci.cli.finish import finish
from firegoat_ci.definitions.load import load
from firegoat_ci.definitions.planning import Choices
from firegoat_ci.evals.planning import plan_for_traces
from firegoat_ci.evals.score import score
from firegoat_ci.evals.traces.files import read_traces
from firegoat_ci.records.run import Run
from firegoat_ci.report import terminal


@click.command("score")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.config
@click.option("--prompt", metavar="ID", help="Whose checks to apply, if there are several prompts.")
@options.skip
@click.option("--min-rollouts", type=int, help="The fewest graded traces that can pass the gate.")
@click.option("--min-pass-rate", metavar="RATE", help="Such as 80% or 0.8.")
@options.judge_model
@options.judge_budget
@click.option("--concurrency", type=int, help="Traces judged at once.")
@options.out
@options.as_json
def command(
    files: tuple[Path, ...],
    config: Path,
    prompt: str | None,
    skip: tuple[str, ...],
    min_rollouts: int | None,
    min_pass_rate: str | None,
    judge_model: str | None,
    budget: str | None,
    concurrency: int | None,
    out: Path,
    as_json: bool,
) -> None:
    """Apply a prompt's checks to traces from production.

    A FILE is ATIF, a Claude Code or Codex log, or OpenTelemetry spans as OTLP, Tempo or Jaeger JSON.
    """
    definitions = load(config)
    distinct = {path.resolve(): path for path in files}.values()
    traces = [recorded for path in distinct for recorded in read_traces(path)]
    choices = Choices(
        min_rollouts=min_rollouts, min_pass_rate=min_pass_rate, budget=budget, concurrency=concurrency
    )
    plan = plan_for_traces(definitions, prompt, len(traces), choices)
    plan = replace(plan, judge_model=judge_model or plan.judge_model)
    run, folder = asyncio.run(score(plan, traces, out, skip=skip))
    terminal.show(_by_trace(run, [recorded.name for recorded in traces]), err=as_json)
    finish(run, folder, as_json)


def _by_trace(run: Run, names: Sequence[str]) -> Iterator[terminal.Line]:
    rows = [
        [
            rollout.id,
            names[rollout.slot],
            rollout.outcome or ("waits for review" if rollout.status == "completed" else "ungraded"),
            "" if rollout.score is None else f"{rollout.score} {rollout.grade}",
            ", ".join(check.slug for check in rollout.checks if check.result == "fail"),
        ]
        for rollout in run.lanes[0].rollouts
    ]
    return terminal.table(["Rollout", "Trace", "Outcome", ">Score", "Failed checks"], rows)
