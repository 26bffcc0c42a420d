import os
from pathlib import Path

import click

from firegoat_ci.cli import options
from firegoat_ci.errors import UsageError

PACKAGE = Path(__file__).parent.parent
IGNORED = ("firegoat-results/", ".firegoat/")


@click.command("init")
@options.config
def command(config: Path) -> None:
    """Start a firegoat-ci.yml and a workflow in this repository. It overwrites nothing."""
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    workflow = (PACKAGE / "github" / "workflow.yml").read_text()
    if (from_root := Path(os.path.relpath(config, root)).as_posix()) != "firegoat-ci.yml":
        # The workflow ends with the Action's inputs.
        workflow += "          config: '{}'\n".format(from_root.replace("'", "''"))
    try:
        _create(config, (PACKAGE / "definitions" / "starter.yml").read_text())
        _create(root / ".github" / "workflows" / "firegoat-ci.yml", workflow)
        _ignore(root / ".gitignore")
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename}: {error.strerror}.") from error
    click.echo(
        f"\nNext:\n  1. Describe a real task with your product in {config}.\n"
        "  2. See what it would run and cost: firegoat-ci run --dry-run\n"
        "  3. Set ANTHROPIC_API_KEY, here and as a secret of the repository, then: firegoat-ci run\n"
        "  4. To block merges, require the status `firegoat` in the branch's rules."
    )


def _create(path: Path, content: str) -> None:
    if os.path.lexists(path):
        click.echo(f"Kept {os.path.relpath(path)}, which is already there.")
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(content)
    click.echo(f"Wrote {os.path.relpath(path)}.")


def _ignore(path: Path) -> None:
    content = path.read_bytes() if path.exists() else b""
    listed = {line.strip().rstrip(b"/") for line in content.splitlines()}
    if missing := [name for name in IGNORED if name.rstrip("/").encode() not in listed]:
        with path.open("a", newline="\r\n" if b"\r\n" in content else "\n") as file:
            file.write(("" if content[-1:] in (b"", b"\n") else "\n") + "\n".join(missing) + "\n")
        click.echo(f"Added {' and '.join(missing)} to {os.path.relpath(path)}.")
