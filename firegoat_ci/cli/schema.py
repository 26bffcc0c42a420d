import json

import click

from firegoat_ci.definitions.schema import FileKeys, PromptKeys


@click.command("schema")
@click.option("--prompt", is_flag=True, help="The schema of an included file, which holds one prompt.")
def command(prompt: bool) -> None:
    """Print the JSON Schema of firegoat-ci.yml, for editors."""
    schema = (PromptKeys if prompt else FileKeys).model_json_schema()
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    click.echo(json.dumps(header | schema | {"title": "Firegoat CI"}, indent=2))
