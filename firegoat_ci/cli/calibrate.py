"""`firegoat-ci calibrate`."""

from collections.abc import Iterator
from pathlib import Path

import click

from firegoat_ci.cli import options
from firegoat_ci.errors import FiregoatError
from firegoat_ci.evals.calibrate import JudgeAgreement, Share, calibrate
from firegoat_ci.report import terminal, wording
from firegoat_ci.store.results import RunFolder


@click.command("calibrate")
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@options.out
@options.as_json
def command(runs: tuple[str, ...], out: Path, as_json: bool) -> None:
    """Measure the judge's agreement with the people who reviewed these runs, by default all under --out."""
    found = calibrate([RunFolder.find(run, out) for run in runs] or RunFolder.all_under(out))
    if not found.judges:
        raise FiregoatError(
            "Nobody has spot-checked the judge yet. Start with `firegoat-ci review --sample 20`."
        )
    if as_json:
        terminal.show_json(found.model_dump_json(indent=2))
    else:
        terminal.show(line for judge in found.judges for line in _lines(judge))


def _lines(judge: JudgeAgreement) -> Iterator[terminal.Line]:
    yield terminal.Styled(f"{judge.model} against people, with 95% intervals", bold=True)
    rows = [
        ["Agreement", *_figures(judge.agreement), "all reviewed checks"],
        ["False passes", *_figures(judge.false_passes), "those that people failed"],
        ["False failures", *_figures(judge.false_failures), "those that people passed"],
        ["Wrong passes", *_figures(judge.wrong_among_passes), "those that the judge passed"],
    ]
    if len(judge.by_check) > 1:
        rows += [["Agreement", *_figures(each.agreement), slug] for slug, each in judge.by_check.items()]
    yield from terminal.table(["Measure", ">Count", ">Rate", ">Interval", "Among"], rows)
    yield ""


def _figures(share: Share) -> list[str]:
    return [f"{share.count}/{share.of}", wording.percent(share.rate), wording.interval(share.interval)]
