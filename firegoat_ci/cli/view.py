"""`firegoat-ci view`."""

import contextlib
import sys
import threading
import webbrowser
from pathlib import Path

import click

from firegoat_ci.cli import options
from firegoat_ci.cli.history import open_history
from firegoat_ci.errors import UsageError
from firegoat_ci.report import terminal


@click.command()
@click.option(
    "--export",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="Write a static site, which holds no traces, instead of serving one.",
)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, any free one.")
@click.option("--open/--no-open", "browse", default=None, help="Open a browser. By default, on a terminal.")
@options.history
@options.out
def command(export: Path | None, port: int, browse: bool | None, history: Path, out: Path) -> None:
    """Open the dashboard: trends, benchmarks, releases and insights."""
    from firegoat_ci.report.dashboard.local import LocalServer
    from firegoat_ci.report.dashboard.site import Site

    opened = open_history(history)
    if export:
        Site(opened).export(export)
        terminal.show([f"Wrote the dashboard: {export / 'index.html'}"])
        return
    try:
        server = LocalServer(opened, out, port)
    except OSError as error:
        raise UsageError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from error
    with server, contextlib.suppress(KeyboardInterrupt):
        terminal.show([f"The dashboard is at {server.url} (Ctrl-C stops it)."])
        if sys.stdout.isatty() if browse is None else browse:
            # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_forever()
