"""`firegoat-ci history`, and how every command that reads the history opens it."""

import json
from collections.abc import Iterator
from pathlib import Path

import click
from click.core import ParameterSource

from firegoat_ci.cli import options
from firegoat_ci.errors import UsageError
from firegoat_ci.gates.comparison import METRICS
from firegoat_ci.report import terminal, wording
from firegoat_ci.report.terminal import Line, Piece, Styled
from firegoat_ci.store.history_clone import CloneHistory
from firegoat_ci.store.history_series import Point, Timeline, timelines

EMPTY = "There is no history yet. Each `firegoat-ci run` adds to it."
BARS = "▁▂▃▄▅▆▇█"


def open_history(folder: Path) -> CloneHistory:
    """The default folder comes with origin's branch. One that the user names is read as it is."""
    context = click.get_current_context()
    named = context.get_parameter_source("history") is not ParameterSource.DEFAULT
    history = CloneHistory(folder, _warn, with_branch=not named)

    @context.call_on_close
    def name_what_was_left_out() -> None:
        for path, why in history.unreadable.items():
            _warn(f"Left out {path}: {why}")

    return history


def _warn(text: str) -> None:
    terminal.show([Styled(text, "yellow")], err=True)


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True, help="Runs to show a lane.")
@options.history
@options.as_json
def command(ids: tuple[str, ...], limit: int, history: Path, as_json: bool) -> None:
    """Show each lane's trend or, for the prompts and lanes that you name, each run."""
    lines = timelines(open_history(history).runs())
    known = {name for line in lines for name in _names(line)}
    if unknown := [name for name in ids if name not in known]:
        raise UsageError(f"The history has no lane {unknown[0]!r}. `firegoat-ci history` lists them.")
    lines = [line for line in lines if not ids or _names(line) & set(ids)]
    if as_json:
        document = [{"id": x.id, "runs": [_as_json(point) for point in x.points[:limit]]} for x in lines]
        terminal.show_json(json.dumps(document, indent=2))
    elif not lines:
        terminal.show([EMPTY])
    elif ids:
        terminal.show(row for line in lines for row in _runs(line, limit))
    else:
        head = ["  Lane", "Last run", ">Passed", "Trend", ">Recent", ">95% interval", ""]
        terminal.show(terminal.table(head, [_summary(line, limit) for line in lines]))


def _names(line: Timeline) -> set[str]:
    return {line.id, line.id.partition("@")[0], line.latest.lane.prompt}


def _as_json(point: Point) -> dict[str, object]:
    run, lane = point
    return {
        "run": run.id,
        "started_at": run.started_at.isoformat(),
        "commit": run.source.commit,
        **lane.model_dump(include={"verdict", "fingerprint", "harness", "model", "world"}),
        **lane.sample.series().model_dump(),
        "left_out_because": point.unfit,
    }


def _verdict(point: Point, text: str) -> Styled:
    return terminal.marked(point.lane.verdict if point.lane.gate.blocking else "ungated", text)


def _note(point: Point) -> Styled:
    return Styled(f"not in the trend: {point.unfit}" if point.unfit else "", dim=True)


def _summary(line: Timeline, limit: int) -> list[Piece]:
    run, lane = line.latest
    recent = line.recent()
    series = [point.lane for point in line.trend if point.lane.fingerprint == lane.fingerprint][:limit]
    return [
        _verdict(line.latest, line.id),
        f"{run.started_at:%Y-%m-%d}",
        f"{lane.passed}/{lane.graded}",
        "".join(BARS[past.passed * (len(BARS) - 1) // past.graded] for past in reversed(series)),
        wording.percent(recent.pass_rate),
        wording.interval(recent.interval),
        Styled(f"not shown: a newer run that {line.newer_aside}", dim=True)
        if line.newer_aside
        else _note(line.latest),
    ]


def _runs(line: Timeline, limit: int) -> Iterator[Line]:
    numbers = line.series_numbers()
    rows: list[list[Piece]] = [
        [
            _verdict(point, point.run.id),
            (point.run.source.commit or "")[:7],
            str(numbers[point.lane.fingerprint]),
            f"{point.lane.passed}/{point.lane.graded}",
            wording.interval(point.lane.sample.interval),
            *(wording.figure(metric, point.lane.sample.mean(metric)) for metric in METRICS),
            _note(point),
        ]
        for point in line.points[:limit]
    ]
    head = ["  Run", "Commit", ">Series", ">Passed", ">95% interval", *terminal.METRIC_COLUMNS, ""]
    yield Styled(line.id, bold=True)
    yield from terminal.table(head, rows)
    yield ""
