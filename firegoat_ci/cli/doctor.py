"""`firegoat-ci doctor`."""

import asyncio
import importlib.util
import os
import sys
from pathlib import Path

import click

from firegoat_ci.cli import options
from firegoat_ci.definitions.load import load
from firegoat_ci.definitions.planning import Choices, make_plan
from firegoat_ci.errors import Fault, FiregoatError
from firegoat_ci.models.providers import KEY_VARIABLES
from firegoat_ci.sandbox.choose import NoNetwork, open_backend
from firegoat_ci.sandbox.protocol import Spec
from firegoat_ci.text import count, plain

_TOOLS = ("bash", "python3", "pip", "node", "npm", "git", "curl")
_KEY_USES = {"anthropic": "the judge, builtin and claude-code", "openai": "codex"}
_EXTRAS = {"browser": ("playwright", "`browser` checks"), "server": ("fastapi", "`serve` and `mcp`")}


@click.command("doctor")
@options.config
def command(config: Path) -> None:
    """Say what this machine lacks. It starts a sandbox on each back end, and spends nothing.

    Exits 3 if no sandbox works, and 2 if the definitions have errors.
    """
    sandboxes = [asyncio.run(_try_sandbox(name)) for name in ("docker", "bubblewrap")]
    for provider, variable in KEY_VARIABLES.items():
        known = bool(os.environ.get(variable, "").strip())
        _say(known, variable, "set" if known else f"not set; needed for {_KEY_USES[provider]}")
    for extra, (module, use) in _EXTRAS.items():
        there = importlib.util.find_spec(module) is not None
        _say(
            there,
            f"{extra} extra",
            "installed" if there else f"for {use}: pip install 'firegoat-ci[{extra}]'",
        )
    sound = _try_definitions(config)
    if not any(sandboxes):
        click.echo("\nNo sandbox works, so nothing can run. Start Docker, or install bubblewrap.")
    sys.exit(3 if not any(sandboxes) else 0 if sound else 2)


async def _try_sandbox(name: str) -> bool:
    try:
        backend = await open_backend(name, "doctor")
        try:
            sandbox = await backend.start(Spec(), NoNetwork())
            script = f"for tool in {' '.join(_TOOLS)}; do command -v $tool >/dev/null || echo $tool; done"
            missing = (await sandbox.run(script, timeout_s=30)).output.split()
        finally:
            await backend.close()
    except (FiregoatError, Fault) as error:
        return _say(False, name, str(error))
    return _say(True, name, f"works, but its sandboxes lack {', '.join(missing)}" if missing else "works")


def _try_definitions(config: Path) -> bool:
    if not config.exists():
        _say(False, str(config), "not here; `firegoat-ci init` starts one")
        return True
    try:
        plan = make_plan(load(config), Choices(), os.environ, placeholders=True)
    except FiregoatError as error:
        return _say(False, str(config), str(error))
    return _say(True, str(config), count(len(plan.lanes), "lane"))


def _say(well: bool, subject: str, finding: str) -> bool:
    mark = click.style("✓", fg="green") if well else click.style("✗", fg="red")
    click.echo(f"{mark} {subject:<18} " + plain(finding).replace("\n", "\n" + " " * 21))
    return well
