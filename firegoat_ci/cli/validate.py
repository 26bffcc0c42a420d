from pathlib import Path

import click

from firegoat_ci.cli import options
from firegoat_ci.definitions.load import load
from firegoat_ci.definitions.pairs import parse_pairs
from firegoat_ci.definitions.planning import Choices, make_plan
from firegoat_ci.definitions.templates import names_in
from firegoat_ci.text import count, plain


@click.command("validate")
@options.config
@click.option("--url-map", multiple=True, metavar="HOST=URL", help="A host that is mapped only when you run.")
def command(config: Path, url_map: tuple[str, ...]) -> None:
    """Check the definitions, and print every problem with its file and line.

    It needs no secrets, variables or build outputs.
    """
    definitions = load(config)
    variants = definitions.variants
    variables = names_in(*(text for variant in variants for text in (variant.task, variant.setup)))
    choices = Choices(
        ids=[variant.id for variant in variants], url_map=parse_pairs("\n".join(url_map), "--url-map")
    )
    plan = make_plan(definitions, choices, None, placeholders=True)
    prompts = len({variant.prompt for variant in variants})
    click.echo(f"{config} is valid: {count(prompts, 'prompt')}, {count(len(plan.lanes), 'lane')}.")
    if variables:
        click.echo(f"Template variables: {', '.join(variables)}.")
    for note in plan.notes:
        click.echo(f"Note: {plain(note)}")
