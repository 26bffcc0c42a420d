"""Lines for a terminal or a CI log. Rich is left out: importing it costs more than the whole summary."""

import os
import re
import shutil
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from firegoat_ci.gates.comparison import METRICS, Sample
from firegoat_ci.records.run import Baseline, LaneResult, Run
from firegoat_ci.report import findings, wording
from firegoat_ci.report.escaping import log_json, log_line
from firegoat_ci.text import count, one_line, plain

MARKS = {"passed": "✓", "failed": "✗", "insufficient": "?", "ungated": "·"}
COLOURS = {"passed": "green", "failed": "red", "insufficient": "yellow", "ungated": None}
METRIC_COLUMNS = (">Time", ">Cost", ">Errors", ">Interruptions")


@dataclass(frozen=True)
class Styled:
    text: str
    colour: str | None = None
    bold: bool = False
    dim: bool = False


Piece = str | Styled
Line = Piece | Sequence[Piece]


def _clean(piece: Piece) -> Styled:
    styled = Styled(piece) if isinstance(piece, str) else piece
    return Styled(re.sub(r"[^\S ]", " ", plain(styled.text)), styled.colour, styled.bold, styled.dim)


def show(lines: Iterable[Line], *, err: bool = False) -> None:
    """The one way to the terminal: whatever a piece holds stays text on its own line."""
    printed = []
    for line in lines:
        pieces = [_clean(piece) for piece in ([line] if isinstance(line, str | Styled) else line)]
        text = "".join(piece.text for piece in pieces)
        if log_line(text) != text or os.environ.get("NO_COLOR"):
            printed.append(log_line(text))
        else:
            styled = (click.style(p.text, p.colour, bold=p.bold or None, dim=p.dim or None) for p in pieces)
            printed.append("".join(styled))
    click.echo("\n".join(printed), err=err)


def show_json(document: str) -> None:
    # As bytes, since JSON is UTF-8 whatever the locale is.
    click.echo(log_json(document).encode())


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") - bool(unicodedata.combining(c)) for c in text)


def table(head: Sequence[str], rows: Sequence[Sequence[Piece]], *, spare: int = 0) -> Iterator[Line]:
    """Columns whose heading starts with `>` are set to the right.

    A terminal too narrow for them loses up to `spare` of the last ones, since wrapped rows cannot be read.
    """
    titles: Sequence[Piece] = [Styled(title.lstrip(">"), dim=True) for title in head]
    cells = [[_clean(cell) for cell in row] for row in (titles, *rows)]
    widths = [max(_width(cell.text) for cell in column) for column in zip(*cells, strict=True)]
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    while len(widths) > len(head) - spare and sum(widths) + 2 * (len(widths) - 1) > room:
        widths.pop()
    for row in cells:
        line: list[Piece] = []
        for title, width, cell in zip(head, widths, row, strict=False):
            gap = " " * (width - _width(cell.text))
            line += [gap, cell, "  "] if title.startswith(">") else [cell, gap, "  "]
        while line and not _clean(line[-1]).text.strip():
            line.pop()
        yield line


def marked(verdict: str, text: str, *, bold: bool = False) -> Styled:
    return Styled(f"{MARKS[verdict]} {text}", COLOURS[verdict], bold)


def summary(run: Run, folder: Path) -> Iterator[Line]:
    """The verdict comes last, where the eye lands."""
    lanes = wording.worst_first(run)
    yield ""
    if lanes:
        head = ["  Lane", ">Passed", ">95% interval", "Gate", *METRIC_COLUMNS]
        yield from table(head, [_row(lane) for lane in lanes], spare=len(METRICS))
        yield ""
    for lane in filter(wording.needs_attention, lanes):
        yield from _why(lane, folder)
    if remarks := list(_remarks(run)):
        yield from [*remarks, ""]
    yield [marked(run.verdict, wording.headline(run), bold=True)]
    if lanes:
        yield Styled("  " + " · ".join(wording.totals(run)), dim=True)
    yield f"  Report: {folder / 'report.html'}"


def _row(lane: LaneResult) -> list[Piece]:
    sample = Sample.of(lane)
    caveats = wording.caveats(lane)
    name = lane.id + (f" ({', '.join(caveats)})" if caveats else "")
    return [
        marked(lane.verdict if lane.gate.blocking else "ungated", name),
        f"{lane.passed}/{lane.graded}" if lane.graded else wording.UNKNOWN,
        wording.interval(lane.interval),
        wording.gate_text(lane.gate, lane.planned),
        *(wording.figure(metric, sample.mean(metric)) for metric in METRICS),
    ]


def _why(lane: LaneResult, folder: Path) -> Iterator[Line]:
    name = marked(lane.verdict, f"{lane.id}: ", bold=True)
    cause = findings.main_cause(lane)
    if cause and cause.graded:
        yield [name, cause.text, Styled(f" ({count(cause.size, 'rollout')})", dim=True)]
    else:
        yield [name, lane.reason]
    if cause:
        if cause.evidence and cause.evidence.quote not in cause.text:
            yield f"  > {one_line(cause.evidence.quote, 300)}"
        trace = folder / "rollouts" / cause.example.id / "trace.json"
        yield Styled(f"  See {f'turn {cause.turn} of ' if cause.turn else ''}{trace}", dim=True)
    yield ""


def _remarks(run: Run) -> Iterator[Line]:
    if run.interrupted:
        yield Styled(f"The run ended before its lanes did: {run.interrupted}", "yellow")
    for item in findings.reach(run):
        target = f" → {item.target}" if item.target else ""
        yield Styled(f"{item.name}{target}: {item.text}", None if item.reached else "yellow")
    yield from (_changes(lane, baseline) for lane, baseline in run.baselines.items() if baseline.series)
    yield from (Styled(line, dim=True) for line in findings.missing_baselines(run))
    yield from (Styled(f"Warning: {text}", "yellow") for text in findings.warnings(run))
    yield from (f"Note: {note}" for note in run.notes)
    skipped: dict[str, list[str]] = {}
    for lane in run.skipped:
        skipped.setdefault(lane.reason, []).append(lane.id)
    yield from (Styled(f"Skipped {wording.some_lanes(ids)}: {why}", dim=True) for why, ids in skipped.items())


def _changes(lane: str, baseline: Baseline) -> Line:
    real = [change for change in baseline.changes if change.significant]
    colour = ("red" if any(map(wording.is_worse, real)) else "green") if real else None
    slight = [
        f"{wording.MEASURES[change.measure]} {delta}"
        for change in baseline.changes
        if not change.significant and (delta := wording.delta(change))
    ]
    rest = f" ({'within noise: ' if real else ''}{', '.join(slight)})" if slight else ""
    return [Styled(f"{lane}: {wording.baseline_line(baseline).rstrip('.')}", colour), Styled(rest, dim=True)]
