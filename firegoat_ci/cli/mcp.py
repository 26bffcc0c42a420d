"""`firegoat-ci mcp`."""

import asyncio
import os

import click

from firegoat_ci.cli.serve import require_extra
from firegoat_ci.server.client import Client


@click.command("mcp")
@click.option("--base-url", metavar="URL", help="The server. By default EVALS_BASE_URL, else the local one.")
def command(base_url: str | None) -> None:
    """Serve the MCP tools on stdio. They call a running `firegoat-ci serve` with EVALS_API_KEY."""
    require_extra()
    from firegoat_ci.server.mcp_server import over_stdio

    asyncio.run(over_stdio(Client(os.environ, base_url)))
