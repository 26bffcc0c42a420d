"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path

import click


def pairs(context: click.Context, option: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for each in given:
        key, equals, value = each.partition("=")
        if not (key.strip() and equals):
            raise click.BadParameter(f"{each!r} is not {option.metavar}.")
        if found.setdefault(key.strip(), value) != value:
            raise click.BadParameter(f"{key} is given two values.")
    return found


config = click.option(
    "--config",
    type=click.Path(path_type=Path),
    default="firegoat-ci.yml",
    show_default=True,
    help="The definitions.",
)
out = click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    default="firegoat-results",
    show_default=True,
    help="The folder of results, with a folder a run.",
)
history = click.option(
    "--history",
    type=click.Path(path_type=Path, file_okay=False),
    default=".firegoat/history",
    show_default=True,
    help="The folder of past results.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on stdout.")
sandbox = click.option(
    "--sandbox",
    type=click.Choice(["auto", "docker", "bubblewrap"], case_sensitive=False),
    default="auto",
    help="By default Docker, or bubblewrap where no engine or image can be had.",
)
skip = click.option("--skip", metavar="SLUG", multiple=True, help="Leave a check out.")
judge_model = click.option("--judge-model", metavar="MODEL", help="Instead of the definitions' judge.")
judge_budget = click.option("--budget", metavar="USD", help="For the judge, in US dollars, or `none`.")
