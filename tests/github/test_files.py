"""What users copy, and what the runner builds from."""

import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import ROOT

from firegoat_ci.errors import UsageError
from firegoat_ci.github.inputs import NAMES, Inputs, RawInputs, Voice

STARTER = ROOT / "firegoat_ci/github/workflow.yml"
WORKFLOWS = [*ROOT.glob("workflows/*.yml"), *ROOT.glob(".github/workflows/*.yml")]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def tool(name):
    path = shutil.which(name) or shutil.which(name, path=f"{ROOT}/.tools/bin:{Path(sys.executable).parent}")
    return path or pytest.skip(f"{name} is not installed")


def read(**inputs):
    raw = RawInputs({f"INPUT_{name.replace('_', '-').upper()}": value for name, value in inputs.items()})
    return Voice.read(raw), Inputs.read(raw)


def test_workflows_are_clean_under_actionlint():
    done = subprocess.run([tool("actionlint"), STARTER, *WORKFLOWS], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_workflows_are_clean_under_zizmor(tmp_path):
    starter = tmp_path / "starter.yml"
    starter.write_text(STARTER.read_text().replace("@v1", "@v1 # zizmor: ignore[unpinned-uses]"))
    command = [tool("zizmor"), "--offline", "--strict-collection", starter, ROOT / "action.yml", *WORKFLOWS]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_workflows_use_inputs_that_exist_and_the_starter_is_short():
    assert len(STARTER.read_text().splitlines()) < 20
    for path in (STARTER, *WORKFLOWS):
        steps = [step for job in yaml.safe_load(path.read_text())["jobs"].values() for step in job["steps"]]
        ours = [step for step in steps if step.get("uses") in ("./", "firegoat-ci/firegoat-ci@v1")]
        assert ours and all(step["with"].keys() <= ACTION["inputs"].keys() for step in ours)


def test_the_code_and_the_docs_name_every_input_and_output():
    assert list(NAMES) == list(ACTION["inputs"])
    page = (ROOT / "docs/action.md").read_text()
    assert [name for name in (*ACTION["inputs"], *ACTION["outputs"]) if f"`{name}`" not in page] == []


def test_the_images_lock_has_the_tested_versions_and_no_extras():
    def pins(name):
        return set(re.findall(r"^([\w.-]+)==(\S+)", (ROOT / "locks" / name).read_text(), re.M))

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    names = {name for name, _ in pins("action.txt")}
    assert pins("action.txt") <= pins("dev.txt")
    assert {Requirement(line).name for line in project["dependencies"]} <= names
    assert (
        not {Requirement(line).name for extra in project["optional-dependencies"].values() for line in extra}
        & names
    )


def test_the_images_lock_has_every_library_that_a_run_imports():
    locked = set(re.findall(r"^([\w.-]+)==", (ROOT / "locks/action.txt").read_text(), re.M))
    provided = {
        module
        for module, names in packages_distributions().items()
        if locked.intersection(map(canonicalize_name, names))
    }
    fronts = {"cli", "server", "evals", "suites", "demo", "scaffolds"}
    sources = [path for path in ROOT.glob("firegoat_ci/*/*.py") if path.parent.name not in fronts]
    statement = re.compile(r"^ *(?:from (\w+)[\w.]* import |import (\w+)[\w.]*$)", re.M)
    imported = {a or b for path in sources for a, b in statement.findall(path.read_text())}
    assert imported - provided - sys.stdlib_module_names <= {"firegoat_ci", "playwright"}


def test_inputs_as_people_type_them():
    voice, inputs = read(
        prompts="a, b/c\r\n\r\nd\n",
        prompt_id="a",
        template_vars='{"version": 1.10}',
        url_map="docs.acme.com: https://x.example/?a=b\n",
        early_stop="FALSE",
        rollouts=" 12 ",
        shard="2 / 5",
        wait_timeout_minutes="0.5",
    )
    assert inputs.choices.ids == ("a", "b/c", "d")
    assert inputs.choices.variables == {"version": "1.10"}
    assert inputs.choices.url_map == {"docs.acme.com": "https://x.example/?a=b"}
    assert (inputs.early_stop, inputs.choices.rollouts, inputs.shard, inputs.wait_s) == (
        False,
        12,
        (2, 5),
        30,
    )
    assert (voice.comment, voice.statuses) == (False, False)
    assert read() == read(
        **{name: spec.get("default", "") for name, spec in ACTION["inputs"].items() if name != "github-token"}
    )


@pytest.mark.parametrize(
    "inputs",
    [
        {"rollouts": "0"},
        {"concurrency": "many"},
        {"shard": "0/3"},
        {"shard": "4/3"},
        {"shard": "1/2", "merge": "shards"},
        {"due": "true", "history": "false"},
        {"skip_status": "maybe"},
        {"wait_timeout_minutes": "nan"},
        {"name": "a --> b"},
        {"url_map": "https://x.example"},
    ],
)
def test_a_bad_input_is_named(inputs):
    with pytest.raises(UsageError, match=next(iter(inputs)).replace("_", "-")):
        read(**inputs)
