"""Each example runs as its README says, with a scripted model. An agent that does nothing fails it."""

import shutil
import subprocess
import sys

import pytest
from standins.anthropic import ModelServer, bash, call, steps
from standins.judge import judging, passing
from standins.user import with_user
from support import ROOT

CONFIG = '{"source": "/srv/data", "every": "night", "region": "eu-north"}'
SPLIT = "import fairshare; print(fairshare.split(100, 3))"
EXAMPLES = {
    "docs": (
        ["true"],
        [
            bash("curl -s https://docs.larder.example"),
            "Which region?",
            bash(f"echo '{CONFIG}' > larder.json"),
        ],
    ),
    "sdk": (
        [sys.executable, "-m", "uv", "build", "--wheel"],
        [bash(f"pip install fairshare-example; echo '{SPLIT}' > split.py")],
    ),
    "cli": (
        ["npm", "pack"],
        [bash("npm install -g --no-audit sluggard-example && sluggard 'Hello, World' | tee slug.txt")],
    ),
    "mcp-server": (["true"], [call("mcp__notes__add_note", text="Renew the domain")]),
}


def test_every_example_is_listed():
    assert {path.parent.name for path in ROOT.glob("examples/*/firegoat-ci.yml")} == EXAMPLES.keys()


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, project):
    build, script = EXAMPLES[name]
    shutil.copytree(ROOT / "examples" / name, project.path, dirs_exist_ok=True)
    subprocess.run(build, cwd=project.path, check=True, capture_output=True)
    options = ["--rollouts", "1", *(["--var", "title=Hello, World"] if name == "cli" else [])]
    for agent, exit_code in ((steps(*script, "Done."), 0), (steps(bash("ls"), "Done."), 1)):
        with ModelServer(with_user(judging(passing(), agent=agent), "eu-north")) as server:
            run = project.run(*options, exit_code=exit_code, env=server.env)
        assert run["lanes"][0]["graded"] == 1
