"""The docs' examples are valid, their links lead somewhere, and their generated parts are current."""

import re
import shlex
import subprocess
import sys

import click
import pytest
import yaml
from support import ROOT

from firegoat_ci.cli import evals, main
from firegoat_ci.definitions.load import load
from firegoat_ci.errors import DefinitionError
from firegoat_ci.worlds.world import World

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples/README.md"]
pages = pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def check_definitions(text, folder):
    """An example may name folders and worlds that only its reader has."""
    (folder / "firegoat-ci.yml").write_text(text)
    try:
        load(folder / "firegoat-ci.yml")
    except DefinitionError as error:
        assert all(re.search("is no (folder|file|world)", problem.message) for problem in error.problems), (
            error
        )


def check_command(words):
    """Parses it as the program would, without running it."""
    command, words = {"firegoat-ci": main.main, "evals": evals.main}[words[0]], words[1:]
    while True:
        context = click.Context(command)
        rest = command.make_parser(context).parse_args(words)[1]
        if not (isinstance(command, click.Group) and rest):
            return
        command, words = command.get_command(context, rest[0]), rest[1:]
        assert command, rest


@pages
def test_examples_and_links(page, tmp_path):
    inputs = yaml.safe_load((ROOT / "action.yml").read_text())["inputs"]
    for text in blocks(page, "yaml"):
        example = yaml.safe_load(text)
        if "jobs" in example:
            steps = [step for job in example["jobs"].values() for step in job["steps"]]
            ours = [step for step in steps if step.get("uses", "").startswith("firegoat-ci/")]
            assert ours and all(step.get("with", {}).keys() <= inputs.keys() for step in ours)
        elif "prompts" in example:
            check_definitions(text, tmp_path)
        else:
            (tmp_path / "world/docs").mkdir(parents=True, exist_ok=True)
            (tmp_path / "world/docs/start.md").touch()
            (tmp_path / "world/world.yml").write_text(text)
            World.load(tmp_path / "world")
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if line.startswith(("firegoat-ci ", "evals ")):
            check_command(shlex.split(re.split(r" [|>&] ", line)[0], comments=True))
    for path, _, anchor in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"#]*)(#([^)"]+))?', page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)


def test_the_readme_shows_the_workflow_that_init_writes():
    assert blocks(ROOT / "README.md", "yaml")[0] == (ROOT / "firegoat_ci/github/workflow.yml").read_text()


def test_the_page_of_commands_is_current():
    made = subprocess.check_output([sys.executable, ROOT / "scripts/commands_page.py"], text=True)
    assert (ROOT / "docs/commands.md").read_text() == made, (
        "python scripts/commands_page.py > docs/commands.md"
    )
