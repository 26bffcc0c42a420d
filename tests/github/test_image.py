"""The image, really built, and started with the runner's flags, mounts and variables."""

import asyncio
import json
import os
import re
import signal
import subprocess
import time
from contextlib import suppress

import docker
import pytest
from filelock import FileLock
from harnesses.scenario import Scenario
from standins.github import GitHub
from support import ROOT, SHARED

from firegoat_ci.agents import claude_code, codex

IMAGE = "firegoat-action-test"
OWNER = 1001 if os.geteuid() == 0 else os.geteuid()
SECRET = "acme-secret-0123456789"
HOSTILE = "echo ::set-output name=verdict::forged; printf 'a\\r::error::forged ##[error]forged @everyone'"


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    try:
        client = docker.from_env()
        client.images.get("firegoat-base")
    except docker.errors.DockerException as error:
        pytest.skip(f"This needs Docker and scripts/base-image.sh: {error}")
    # One worker builds, and the others then find its layers.
    with FileLock(tmp_path_factory.getbasetemp().parent / "firegoat-action-image.lock"):
        command = ["docker", "build", "--quiet", "--build-arg", "BASE=firegoat-base", "--tag", IMAGE, ROOT]
        earlier = client.images.list(IMAGE)
        built = subprocess.run(command, capture_output=True, text=True)
        for image in earlier:
            image.reload()
            if not image.tags:
                with suppress(docker.errors.APIError):  # still in use
                    image.remove()
    assert built.returncode == 0, built.stderr
    yield client
    client.close()


@pytest.fixture
def github(engine):
    """The runner puts an action on Docker's bridge, where this machine is the gateway."""
    subnet = engine.networks.get("bridge").attrs["IPAM"]["Config"][0]
    with GitHub(subnet.get("Gateway") or subnet["Subnet"].rpartition(".")[0] + ".1") as server:
        yield server


def prompt(script, goal, **more):
    agent = {"harness": "command", "run": script}
    return {"prompt": "Try.", "agent": agent, "end-goal": {"run": goal}, "default-checks": False, **more}


def containers_of(engine, run_id):
    return engine.api.containers(all=True, filters={"label": f"firegoat-ci.run={run_id}"})


def test_a_pull_request_from_event_to_verdict(engine, job, github, site):
    definitions = {
        "url-map": {"docs.acme.com": {"headers": {"x-bypass": {"env": "BYPASS"}}}},
        "prompts": {
            "reads": prompt("curl -fsS https://docs.acme.com/ > page", "grep 'the preview' page", rollouts=2),
            "breaks": prompt(
                "true", f"{HOSTILE}; echo $ACME; false", env=["ACME"], rollouts=20, concurrency=1
            ),
        },
        "gate": {"min-pass-rate": "100%"},
    }
    job.check_out({"firegoat-ci.yml": definitions, "firegoat_ci.py": "1/0", "github.py": "1/0"})
    job.host_repository()
    os.chown(job.workspace, OWNER, -1)
    github.open_pull()
    example = SHARED / "data/github/events/pull_request.synchronize.json"
    job.prepare(
        payload=json.loads(example.read_text()) if example.exists() else None,
        env={"ACME": SECRET, "BYPASS": "bypass-0123456789"},
        inside=True,
        url_map=f"docs.acme.com={site}",
    )
    step = job.finish(job.start_container(IMAGE))

    assert step.code == 1, step.log
    assert github.states() == {
        "firegoat": "failure",
        "firegoat/reads": "success",
        "firegoat/breaks": "failure",
    }
    assert len(github.requests) <= 20 + 2
    results = job.workspace / step.outputs["results-path"]
    run = json.loads((results / "run.json").read_text())
    assert (run["sandbox"], run["id"]) == ("docker", step.outputs["run-id"])
    assert step.outputs | {"verdict": "failed", "pass-rate": "0.6666"} == step.outputs
    assert {"junit.xml", "report.html", "summary.md"} <= {path.name for path in results.iterdir()}
    assert {path.stat().st_uid for path in (results.parent, *results.parent.rglob("*"))} == {OWNER}
    assert "docs.acme.com" in github.comment and "docs.acme.com" in step.summary
    assert SECRET not in github.comment + step.summary and ("add-mask", "", SECRET) in step.commands()
    assert "forged" in step.log and not [command for command in step.commands() if "forged" in command[2]]
    assert not containers_of(engine, run["id"]) and not any((job.root / "home").iterdir())


def test_both_vendors_binaries_run_from_inside_the_container(engine, job, github):
    lent = [asyncio.run(vendor.BINARY.fetch(None, None)).source for vendor in (claude_code, codex)]
    with Scenario(job.workspace) as scenario:
        job.check_out({})
        env = dict(scenario.env)
        keys = {name: env.pop(name) for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY")}
        job.prepare(env=env, inside=True, **{name.lower(): key for name, key in keys.items()})
        step = job.finish(job.start_container(IMAGE, lent=lent))
        assert step.code == 0, step.log
        scenario.verify(job.workspace / "firegoat-results")
    assert list(github.states().values()) == ["success"] * 3
    results = job.workspace / step.outputs["results-path"]
    cost = json.loads((results / "run.json").read_text())["cost_usd"]
    assert float(step.outputs["cost"]) == pytest.approx(cost, abs=1e-4) and cost > 0
    # actions/upload-artifact refuses these characters, and the lanes' ids hold a colon.
    assert not [path for path in results.rglob("*") if re.search('[":<>|*?]', path.name)]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["cancel", "hard kill"])
def test_stopping_the_job_keeps_what_finished_and_leaves_nothing_behind(engine, job, github, how):
    prompts = {"quick": prompt("true", "true", rollouts=1), "slow": prompt("sleep 600", "true", rollouts=1)}
    job.check_out({"firegoat-ci.yml": {"prompts": prompts}})
    job.prepare(inside=True)
    process = job.start_container(IMAGE)
    log = ""
    while "quick #1 succeeded" not in log:
        line = process.stdout.readline()
        assert line, log
        log += line
    process.send_signal(how)  # a kill reaches only the `docker` command, and the container lives on
    sent = time.monotonic()
    job.finish(process)
    if how == signal.SIGKILL:
        assert github.state("firegoat") == "pending"
        post = job.finish(job.start_container(IMAGE, post=True))
        assert post.code == 0, post.log
    else:
        assert time.monotonic() - sent < 10

    assert github.states() == {"firegoat": "error", "firegoat/quick": "success", "firegoat/slow": "error"}
    assert "ended before its lanes did" in github.comment
    [results] = (job.workspace / "firegoat-results").iterdir()
    assert sum(lane["passed"] for lane in json.loads((results / "run.json").read_text())["lanes"]) == 1
    assert not containers_of(engine, results.name)
    assert not [one for one in engine.api.containers() if str(job.root) in str(one["Mounts"])]
