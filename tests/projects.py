"""A folder with a firegoat-ci.yml, run through the command as a user would."""

import json
import os
import subprocess
import time

import pytest
import yaml
from support import FIREGOAT, firegoat


def scripted(script, goal="true", **keys):
    """A prompt that needs no model."""
    return {
        "prompt": "Do the task.",
        "end-goal": {"run": goal},
        "agent": {"harness": "command", "run": script},
        "default-checks": False,
        "rollouts": 1,
        **keys,
    }


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


class Project:
    def __init__(self, path, sandbox):
        self.path = path
        self.sandbox = sandbox

    def define(self, prompts, **top):
        self.write("firegoat-ci.yml", yaml.safe_dump({"prompts": prompts, **top}, sort_keys=False))

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def command(self, *args, env=None):
        return firegoat("run", "--sandbox", self.sandbox, *args, cwd=self.path, env=env)

    def run(self, *args, exit_code=0, env=None):
        done = self.command("--json", *args, env=env)
        assert done.returncode == exit_code, done.stderr
        self.stderr = done.stderr
        return json.loads(done.stdout)

    def start(self, *args, env=None):
        return subprocess.Popen(
            [FIREGOAT, "run", "--sandbox", self.sandbox, "--json", *args],
            cwd=self.path,
            env={**os.environ, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def stored(self):
        return sorted(self.path.glob("firegoat-results/*/rollouts/[!.]*"))

    def file_of(self, rollout, name):
        return next(self.path.glob(f"firegoat-results/*/rollouts/{rollout['id']}/{name}")).read_text()


def rollouts(run, lane=None):
    return [r for each in run["lanes"] if lane in (None, each["id"]) for r in each["rollouts"]]


def lanes(run):
    return {lane["id"]: lane for lane in run["lanes"]}


@pytest.fixture
def project(tmp_path, quick_backend_name):
    return Project(tmp_path, quick_backend_name)


@pytest.fixture
def project_on_each(tmp_path, backend_name):
    return Project(tmp_path, backend_name)
