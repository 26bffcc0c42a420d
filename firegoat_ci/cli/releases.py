"""`firegoat-ci releases`."""

import json
from pathlib import Path

import click

from firegoat_ci.cli import options
from firegoat_ci.cli.history import open_history
from firegoat_ci.errors import UsageError
from firegoat_ci.report import terminal, wording
from firegoat_ci.report.terminal import Piece, Styled
from firegoat_ci.store.history_records import PastLane, PastRun


@click.command()
@click.argument("name", required=False)
@options.history
@options.as_json
def command(name: str | None, history: Path, as_json: bool) -> None:
    """List releases and their verdicts, the newest first. With NAME, show that release's lanes."""
    runs = [run for run in open_history(history).releases() if name in (None, run.release)]
    if name and not runs:
        raise UsageError(f"There is no release {name!r}. `firegoat-ci releases` lists them.")
    if as_json:
        terminal.show_json(json.dumps(list(map(_as_json, runs)), indent=2))
    elif not runs:
        terminal.show(["There is no release yet. `firegoat-ci run --release NAME` gates and records one."])
    else:
        head = ["  Release", "Verdict", "Date", "Commit", ">Lanes passed", "Models", "Worlds", ""]
        terminal.show(terminal.table(head, list(map(_row, runs))))
        if name:
            head = ["  Lane", ">Passed", "Gate", "Harness", "Model", "World"]
            terminal.show(["", *terminal.table(head, list(map(_lane_row, runs[0].lanes)))])


def _as_json(run: PastRun) -> dict[str, object]:
    kept = {"id", "verdict", "graded", "passed", "harness", "model", "world"}
    return {
        "name": run.release,
        "verdict": run.verdict,
        "caveat": run.aside,
        "run": run.id,
        "started_at": run.started_at.isoformat(),
        "commit": run.source.commit,
        "models": run.models,
        "judge_model": run.judge_model,
        "worlds": run.worlds,
        "lanes": [lane.model_dump(include=kept) for lane in run.lanes],
    }


def _row(run: PastRun) -> list[Piece]:
    gated = [lane.verdict for lane in run.lanes if lane.gate.blocking]
    return [
        terminal.marked(run.verdict, run.release or ""),
        run.verdict,
        f"{run.started_at:%Y-%m-%d}",
        (run.source.commit or wording.UNKNOWN)[:7],
        f"{gated.count('passed')}/{len(gated)}",
        ", ".join(run.models) or wording.UNKNOWN,
        ", ".join(run.worlds) or wording.UNKNOWN,
        Styled(run.aside or "", "yellow"),
    ]


def _lane_row(lane: PastLane) -> list[Piece]:
    return [
        terminal.marked(lane.verdict if lane.gate.blocking else "ungated", lane.id),
        f"{lane.passed}/{lane.graded}",
        wording.gate_text(lane.gate, lane.planned),
        lane.harness,
        lane.model or wording.UNKNOWN,
        lane.world or wording.UNKNOWN,
    ]
