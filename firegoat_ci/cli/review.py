"""`firegoat-ci review`."""

import getpass
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click
import orjson

from firegoat_ci.cli import options
from firegoat_ci.cli.finish import finish
from firegoat_ci.cli.remember import remember
from firegoat_ci.errors import UsageError
from firegoat_ci.evals.review import Question, decide, queue
from firegoat_ci.judge.dossier import sources_of
from firegoat_ci.judge.evidence import Evidence
from firegoat_ci.judge.overview import overview
from firegoat_ci.report import terminal
from firegoat_ci.store.history import History
from firegoat_ci.store.results import RunFolder
from firegoat_ci.store.reviews import Decision, load_reviews
from firegoat_ci.text import count


def _login() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return ""


@click.command("review")
@click.argument("run", default="latest")
@click.option(
    "--sample", type=click.IntRange(0), default=0, help="Also spot-check this many of the judge's verdicts."
)
@click.option("--list", "only_list", is_flag=True, help="Show the queue and decide nothing.")
@click.option("--rollout", metavar="ID", help="With --check and --result, decide one check and ask nothing.")
@click.option("--check", "slug", metavar="SLUG")
@click.option("--result", type=click.Choice(["pass", "fail"], case_sensitive=False))
@click.option("--note", default="", help="Why, for the report.")
@click.option("--reviewer", default=_login, help="Your name. By default, your login.")
@options.history
@options.out
@options.as_json
def command(
    run: str,
    sample: int,
    only_list: bool,
    rollout: str | None,
    slug: str | None,
    result: Decision | None,
    note: str,
    reviewer: str,
    history: Path,
    out: Path,
    as_json: bool,
) -> None:
    """Decide RUN's human checks, and spot-check its judge. RUN is an id, a folder or `latest`."""
    folder = RunFolder.find(run, out)
    if only_list:
        _list(queue(folder, sample), as_json)
        return
    if rollout and slug and result:
        decide(folder, rollout, slug, result, reviewer, note, reports=False)
    elif rollout or slug or result:
        raise UsageError("To decide one check, give all of --rollout, --check and --result.")
    elif as_json:
        raise UsageError("--json cannot ask questions. Add --list, or --rollout, --check and --result.")
    else:
        _ask(folder, queue(folder, sample), reviewer)
    reviewed = folder.load()
    if any(past.id == reviewed.id for past in History(history).runs(since=reviewed.started_at)):
        remember(reviewed, history)
    finish(reviewed, folder, as_json)


def _list(questions: list[Question], as_json: bool) -> None:
    if as_json:
        terminal.show_json(orjson.dumps([question.model_dump() for question in questions]).decode())
    elif questions:
        rows = [
            [question.rollout, question.slug, question.kind, question.criterion] for question in questions
        ]
        terminal.show(terminal.table(["Rollout", "Check", "Kind", "Criterion"], rows))
    else:
        terminal.show(["Nothing waits for review. `--sample N` spot-checks the judge."])


def _ask(folder: RunFolder, questions: list[Question], reviewer: str) -> None:
    if not questions:
        _list(questions, as_json=False)
    shown = None
    # Each answer is saved as it is given, so Ctrl-C or the end of input only ends the sitting.
    with suppress(click.Abort):
        for number, question in enumerate(questions, 1):
            if question.rollout != shown:
                terminal.show(_record(folder, question))
                shown = question.rollout
            title = f"{number} of {len(questions)}, {question.rollout}, {question.slug}: "
            terminal.show(["", [terminal.Styled(title, bold=True), question.criterion]])
            choices = click.Choice(["y", "n", "s", "q"], case_sensitive=False)
            said = click.prompt("Is it true? (y)es, (n)o, (s)kip or (q)uit", type=choices, show_choices=False)
            if said == "q":
                return
            if said != "s":
                note = click.prompt("What is wrong?", default="", show_default=False) if said == "n" else ""
                result: Decision = "pass" if said == "y" else "fail"
                decide(folder, question.rollout, question.slug, result, reviewer, note, reports=False)
                review = load_reviews(folder, question.rollout)[-1]
                if review.judged:
                    terminal.show([f"The judge had said {review.judged}: {review.judge_reason}"])


def _record(folder: RunFolder, question: Question) -> Iterator[terminal.Line]:
    """What the judge is first shown."""
    artifacts = folder.artifacts(question.rollout)
    rollout = folder.rollout(question.rollout)
    yield ""
    yield terminal.Styled(f"{question.rollout} of {question.lane}", bold=True)
    text = overview(Evidence("", artifacts, rollout.ending or "finished"), sources_of(artifacts))
    yield from (
        line if line.startswith("|") else terminal.Styled(line, dim=True) for line in text.split("\n")
    )
    pictures = f", with {count(len(artifacts.images), 'screenshot')}" if artifacts.images else ""
    yield f"The whole record{pictures}: {folder.rollout_path(question.rollout)}"
