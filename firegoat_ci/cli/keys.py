"""`firegoat-ci keys`."""

import json
from pathlib import Path

import click

from firegoat_ci.cli import options
from firegoat_ci.cli.serve import data, parsed
from firegoat_ci.definitions import values
from firegoat_ci.errors import UsageError
from firegoat_ci.report import terminal
from firegoat_ci.server import accounts
from firegoat_ci.server.database import Database
from firegoat_ci.text import one_line


def _existing(folder: Path) -> Database:
    if not (folder / "server.db").exists():
        raise UsageError(f"There is no server's database in {folder}. Name its folder with --data.")
    return Database(folder)


@click.group("keys")
def command() -> None:
    """Make and revoke the server's API keys. A running server follows at once."""


@command.command()
@click.option(
    "--org",
    default=accounts.FIRST_ORG_NAME,
    show_default=True,
    callback=parsed(values.identifier),
    help="Its organisation, which is made if it is new.",
)
@click.option(
    "--name", default="key", help="Who or what holds it. Reviews and comments are signed with this."
)
@data
@options.as_json
def create(org: str, name: str, data: Path, as_json: bool) -> None:
    """Make a key, and print it this once."""
    key_id, token = accounts.create_key(Database(data), org, one_line(name, 100) or "key")
    click.echo(json.dumps({"id": key_id, "organization": org, "key": token}) if as_json else token)
    if not as_json:
        click.echo(f"That is {key_id} of {org}, for the server in {data}. It is shown only once.", err=True)


@command.command("list")
@data
@options.as_json
def list_keys(data: Path, as_json: bool) -> None:
    """List the keys, without their values."""
    keys = accounts.list_keys(_existing(data))
    if as_json:
        terminal.show_json(json.dumps(list(map(dict, keys)), indent=2))
    else:
        rows = [[*key[:3], key["createdAt"][:10], (key["revokedAt"] or "")[:10]] for key in keys]
        terminal.show(terminal.table(["Id", "Organisation", "Name", "Made", "Revoked"], rows))


@command.command()
@click.argument("key_id", metavar="ID")
@data
def revoke(key_id: str, data: Path) -> None:
    """End a key, by its id or its value, and the sessions that were opened with it."""
    database = _existing(data)
    key = accounts.key_of(database, key_id)
    if not accounts.revoke_key(database, key.id if key else key_id):
        raise UsageError("There is no such key. `firegoat-ci keys list` shows their ids.")
    click.echo(f"Revoked {key.id if key else key_id}.")
