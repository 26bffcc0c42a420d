"""`firegoat-ci demo`."""

import os
import secrets
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from firegoat_ci.cli import options
from firegoat_ci.cli.finish import finish
from firegoat_ci.cli.run import carry_out
from firegoat_ci.definitions.load import load
from firegoat_ci.definitions.planning import Choices, make_plan
from firegoat_ci.demo.api import serve_api
from firegoat_ci.demo.checkout import check_out
from firegoat_ci.records.run import Run
from firegoat_ci.report import terminal
from firegoat_ci.report.files import write_reports
from firegoat_ci.store.results import RunFolder

_PREVIEWS = {
    "good": "A pull request whose quickstart is right",
    "broken": "A pull request whose quickstart misnames an argument",
}
_SCRIPTED = "The demo's agent is a script that runs the quickstart's code blocks. --model uses a real model."


@click.command("demo")
@click.option(
    "--preview", type=click.Choice(list(_PREVIEWS)), help="Test only this one, and exit as `run` does."
)
@click.option("--model", metavar="ID", help="Use this model as the agent. It needs its key, and costs money.")
@click.option("--harness", metavar="NAME", help="With --model: builtin (the default), claude-code or codex.")
@options.sandbox
@options.out
@options.as_json
def command(preview: str | None, **flags: Any) -> None:
    """Watch a whole run on a bundled product, with no key or network.

    Pigeon is a made-up product with an API, a docs site and an SDK. Two previews of it are tested: one
    passes its gate, and one has a mistake in its quickstart.
    """
    if preview or flags["as_json"]:
        finish(*_test(preview or "good", flags), flags["as_json"])
    verdicts: list[str] = []
    for name, title in _PREVIEWS.items():
        click.secho(f"\n{len(verdicts) + 1}. {title}", bold=True, err=True)
        run, folder = _test(name, flags)
        write_reports(run, folder)
        terminal.show(terminal.summary(run, folder.path))
        verdicts.append(run.verdict)
        if run.verdict == "insufficient":
            sys.exit(3)
    # A real model may well find its way round the mistake.
    if verdicts != ["passed", "failed"] and not (flags["model"] or flags["harness"]):
        raise click.ClickException(
            "The first should have passed and the second failed. Try `firegoat-ci doctor`."
        )
    click.echo(
        f"\nThe first {verdicts[0]} and the second {verdicts[1]}. To test your own product: firegoat-ci init"
    )


def _test(preview: str, flags: dict[str, Any]) -> tuple[Run, RunFolder]:
    environ = {**os.environ, "PIGEON_TOKEN": f"pgn_{secrets.token_hex(16)}"}
    harness = flags["harness"] or ("builtin" if flags["model"] else None)
    with tempfile.TemporaryDirectory() as folder, serve_api(environ["PIGEON_TOKEN"]) as api:
        definitions = load(check_out(Path(folder), broken=preview == "broken"))
        choices = Choices(url_map={"api.pigeon.example": api}, harness=harness, model=flags["model"])
        plan = make_plan(definitions, choices, environ)
        return carry_out(plan if harness else replace(plan, notes=(_SCRIPTED,)), flags, environ=environ)
