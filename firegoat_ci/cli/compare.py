"""`firegoat-ci compare`."""

import json
from collections.abc import Iterator
from pathlib import Path

import click

from firegoat_ci.cli import options
from firegoat_ci.errors import UsageError
from firegoat_ci.gates.comparison import METRICS, Sample
from firegoat_ci.report import comparing, terminal, wording
from firegoat_ci.report.terminal import Line, Styled
from firegoat_ci.store.results import RunFolder


@click.command()
@click.argument("a", default="latest")
@click.argument("b", required=False)
@options.out
@options.as_json
def command(a: str, b: str | None, out: Path, as_json: bool) -> None:
    """Compare run A with run B, lane by lane.

    With one run, compare its lanes with their competitors, and its agents with each other.
    A run is its id, its folder or `latest`.
    """
    first = RunFolder.find(a, out).load()
    heading: list[Line] = []
    if b:
        second = RunFolder.find(b, out).load()
        pairs, alone = comparing.between_runs(first, second)
        if not pairs:
            raise UsageError(f"The runs {first.id} and {second.id} have no lane in common.")
        heading = [f"A is {first.id}", f"B is {second.id}", ""]
    else:
        pairs, alone = comparing.within_run(first), []
        if not pairs:
            raise UsageError(
                f"The run {first.id} has no competitor or second agent to compare with. "
                "Name two runs, or add `competitors` to a prompt."
            )
    if as_json:
        terminal.show_json(json.dumps({"pairs": list(map(_as_json, pairs)), "notes": alone}, indent=2))
    else:
        terminal.show([*heading, *(line for pair in pairs for line in _lines(pair)), *alone])


def _as_json(pair: comparing.Pair) -> dict[str, object]:
    def side(item: comparing.Side) -> dict[str, object]:
        facts = item.lane.model_dump(include={"id", "harness", "model", "world", "pass_rate", "interval"})
        return facts | Sample.of(item.lane).series().model_dump()

    moved = [change.model_dump() for change in pair.changes]
    return {"a": side(pair.a), "b": side(pair.b), "changes": moved, "statement": pair.statement}


def _lines(pair: comparing.Pair) -> Iterator[Line]:
    rows = []
    for side in (pair.a, pair.b):
        lane, sample = side.lane, Sample.of(side.lane)
        passes = [
            f"{lane.passed}/{lane.graded}",
            wording.percent(lane.pass_rate),
            wording.interval(lane.interval),
        ]
        figures = [wording.figure(metric, sample.mean(metric)) for metric in METRICS]
        rows.append([f"  {side.label}", wording.agent(lane), *passes, *figures])
    head = ["", "Agent", ">Passed", ">Rate", ">95% interval", *terminal.METRIC_COLUMNS]
    yield Styled(pair.title, bold=True)
    yield from terminal.table(head, rows, spare=len(METRICS))
    yield Styled(f"  {pair.statement}", bold=any(change.significant for change in pair.changes))
    yield ""
