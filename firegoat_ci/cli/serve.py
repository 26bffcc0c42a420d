"""`firegoat-ci serve`."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from firegoat_ci.cli import options
from firegoat_ci.cli.run import Command
from firegoat_ci.definitions import values
from firegoat_ci.errors import FiregoatError
from firegoat_ci.server.client import DEFAULT_PORT

data = click.option(
    "--data",
    type=click.Path(path_type=Path, file_okay=False, resolve_path=True),
    default=".firegoat/server",
    envvar="FIREGOAT_DATA",
    show_default=True,
    help="The server's folder: its database, results and history.",
)


def require_extra() -> None:
    if not all(map(find_spec, ("fastapi", "uvicorn", "mcp"))):
        raise FiregoatError("This needs the `server` extra. Install it: pip install 'firegoat-ci[server]'")


def parsed(parse: Callable[[str], object]) -> Callable[[click.Context, click.Parameter, Any], object]:
    def callback(context: click.Context, option: click.Parameter, given: Any) -> object:
        try:
            return tuple(map(parse, given)) if option.multiple else None if given is None else parse(given)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def _budget(name: str, default: str, about: str) -> Callable[[Command], Command]:
    return click.option(
        name, metavar="USD", default=default, show_default=True, callback=parsed(values.budget), help=about
    )


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True, help="0 picks one."
)
@click.option(
    "--public-url",
    metavar="URL",
    callback=parsed(lambda url: values.target_url(url).rstrip("/")),
    help="Where callers reach the server, if that is through a name or a proxy.",
)
@options.config
@data
@options.sandbox
@click.option(
    "--concurrency",
    type=click.IntRange(0),
    default=4,
    show_default=True,
    help="Runs at a time. 0 only queues.",
)
@_budget("--run-budget", "5", "US dollars that one run may spend, or `none`.")
@_budget("--daily-budget", "100", "US dollars that an organisation may spend in a day, or `none`.")
@click.option(
    "--allow-target",
    multiple=True,
    metavar="HOST:PORT",
    callback=parsed(values.allowed_address),
    help="A private address, or another port, that a caller's urlMap may name.",
)
@click.option("--allow-image", multiple=True, metavar="GLOB", help="Docker images that callers may register.")
def command(config: Path, **flags: Any) -> None:
    """Start the REST API, the MCP server and the live dashboard.

    The first start makes an API key and shows it once, or adopts EVALS_API_KEY.
    """
    require_extra()
    from firegoat_ci.server.launch import serve
    from firegoat_ci.server.settings import Settings

    named = click.get_current_context().get_parameter_source("config") is not ParameterSource.DEFAULT
    serve(Settings(config=config if named or config.exists() else None, **flags), os.environ, click.echo)
