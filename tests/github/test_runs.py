"""Jobs that run rollouts, outside the Action's image."""

import asyncio
import json
import os
import shutil

import pytest
import yaml
from standins.anthropic import KEY, ModelServer, bash, steps
from standins.github import BASE, account
from standins.judge import judging, seeing
from support import ROOT, firegoat

from firegoat_ci.sandbox.choose import open_backend

DOCS = {"docs.acme.com": {"directory": "site"}}


@pytest.fixture(scope="module")
def sandboxes():
    async def probe():
        await (await open_backend("auto", "probe")).close()

    try:
        asyncio.run(probe())
    except Exception as error:
        pytest.skip(str(error))


def test_a_protected_preview_of_a_branch_with_no_pull_request_yet(job, github, site, sandboxes):
    target = {"deployment": "Preview", "headers": {"x-bypass": {"env": "BYPASS"}}}
    script = "curl -fsS https://docs.acme.com | grep -v None || touch failed"
    job.define(script, url_map={"docs.acme.com": target})
    github.branches["changes"] = job.sha
    deployment = github.add_deployment("Preview", "success", site, by="Codertocat", sha=job.sha)
    payload = {"deployment": deployment, "deployment_status": deployment["statuses"][0]}
    step = job.run("deployment_status", payload, env={"BYPASS": ""})
    assert step.code == 2 and "BYPASS is empty or not set" in step.summary
    step = job.run("deployment_status", payload, env={"BYPASS": "bypass-0123456789"})
    assert (step.code, github.state("firegoat", job.sha)) == (0, "success"), step.log


def test_from_init_in_a_monorepo_to_a_comment(job, github, sandboxes):
    """With this project's docs, and the merge commit that actions/checkout leaves."""
    job.check_out({"README.md": "A monorepo."})
    folder = job.workspace / "packages/sdk"
    shutil.copytree(ROOT / "docs", folder / "site")
    assert firegoat("init", cwd=folder).returncode == 0
    starter = (folder / "firegoat-ci.yml").read_text().replace("min-rollouts: 5", "min-rollouts: 1")
    job.check_out({folder / "firegoat-ci.yml": starter + "url-map: {docs.example.com: {directory: site}}\n"})
    github.add_commit(BASE, {"README.md": "A monorepo."})
    github.open_pull(files=job.git("diff", "--name-only", "HEAD~").split())
    workflow = yaml.safe_load((job.workspace / ".github/workflows/firegoat-ci.yml").read_text())
    [agents] = workflow["jobs"].values()
    github.permissions = agents["permissions"]
    inputs = agents["steps"][-1]["with"] | {"anthropic-api-key": KEY}
    agent = steps(bash("curl -fsS https://docs.example.com/action.md | head -1"), "Done.")
    with ModelServer(judging(seeing("The GitHub Action"), agent=agent)) as model:
        step = job.run(env={"ANTHROPIC_BASE_URL": model.url}, **inputs)
    assert (step.code, step.commands("warning")) == (0, []), step.log
    assert github.states() == {"firegoat": "success", "firegoat/quickstart": "success"}
    assert "Follow the quickstart" in github.comment and "docs.example.com" in github.comment
    assert "changes `packages/sdk/firegoat-ci.yml`" in github.comment
    assert job.git("status", "--porcelain") == ""


def test_a_command_tests_a_forks_commit_once_it_is_checked_out(job, github, sandboxes):
    job.define("curl -fsS https://docs.acme.com | grep Hello || touch failed", url_map=DOCS)
    head, job.sha = job.sha, BASE
    github.open_pull(head=head, source="stranger/Hello-World")
    if os.geteuid() == 0:  # as on a runner, the checkout is another user's
        for path in (job.workspace, job.workspace / ".git"):
            os.chown(path, 1001, -1)
    comment = {"id": 1, "body": f"/firegoat run {head}", "user": account("Codertocat")}
    issue = {"number": 2, "pull_request": {}}
    step = job.run("issue_comment", {"action": "created", "comment": comment, "issue": issue})
    assert (step.code, github.states(head)) == (0, {"firegoat": "success", "firegoat/hello": "success"})


def test_files_that_cannot_be_listed_skip_nothing(job, github, site, sandboxes):
    job.define(paths=["docs/**"], url_map={"docs.acme.com": {"deployment": "Preview", "paths": ["docs/**"]}})
    github.open_pull(files=[f"src/{number}.js" for number in range(3100)])
    github.add_deployment("Preview", "success", site, by="vercel[bot]")
    step = job.run()
    assert (step.code, step.outputs["pass-rate"]) == (0, "1"), step.log
    assert site in github.comment and "could not all be listed" in github.comment


def test_a_login_wall_is_never_graded(job, github, site, sandboxes):
    job.define(url_map={"docs.acme.com": {"deployment": "Preview"}})
    github.add_deployment("Preview", "success", f"{site}/login", by="vercel[bot]")
    step = job.run()
    assert (step.code, github.states()) == (3, {"firegoat": "error", "firegoat/hello": "error"})
    assert "docs.acme.com" in github.comment and "401" in github.comment


def test_shards_post_nothing_and_a_lost_one_is_never_green(job, github, sandboxes):
    job.define(rollouts=2, top={"gate": {"min-pass-rate": "100%"}})
    remote, shards = job.host_repository(), job.workspace / "shards"
    release = {
        "event": "release",
        "payload": {"release": {"tag_name": "v1"}},
        "ref": "refs/tags/v1",
        "history": "true",
    }
    for number, verdict, state in ((1, "insufficient", "error"), (2, "passed", "success")):
        writes = len(github.writes)
        shard = job.run(**release, shard=f"{number}/2")
        assert (shard.code, len(github.writes)) == (0, writes), shard.log
        shutil.move(job.workspace / shard.outputs["results-path"], shards / str(number))
        merged = job.run(**release, merge="shards")
        assert (merged.outputs["verdict"], github.state("firegoat", job.sha)) == (verdict, state), merged.log
    run = json.loads((job.workspace / merged.outputs["results-path"] / "run.json").read_text())
    assert (run["release"], run["lanes"][0]["graded"]) == ("v1", 2)
    assert job.git("rev-list", "--count", "firegoat-history", cwd=remote) == "2"

    assert job.run(merge="shards").code == 2
    assert "holds results of the commit" in github.comment


def test_a_schedule_runs_what_is_due_and_a_pull_request_only_reads_the_history(job, github, sandboxes):
    job.define()
    remote = job.host_repository()
    job.git("config", "receive.hideRefs", "refs/heads/firegoat-history", cwd=remote)  # refuses the push
    read_only = job.run("push", history="true")
    assert (read_only.code, github.state("firegoat", job.sha)) == (0, "success"), read_only.log
    assert "contents: write" in read_only.commands("warning")[0][2]
    job.git("config", "--unset", "receive.hideRefs", cwd=remote)
    first = job.run("schedule", due="true", history="true")
    assert (first.code, first.outputs["pass-rate"]) == (0, "1"), first.log
    recorded = job.git("rev-parse", "firegoat-history", cwd=remote)
    again = job.run("schedule", due="true", history="true")
    assert (again.code, again.outputs["pass-rate"]) == (0, "")
    pull = job.run(history="true", due="true")
    assert pull.outputs["pass-rate"] == "1"
    run = json.loads((job.workspace / pull.outputs["results-path"] / "run.json").read_text())
    assert "hello" in run["baselines"] and run["early_stop"]
    assert job.git("rev-parse", "firegoat-history", cwd=remote) == recorded
