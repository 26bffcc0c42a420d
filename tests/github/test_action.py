"""The entry point as the runner starts it, outside its image."""

import asyncio
import json
import os
import shutil
import signal
import threading

import pytest
import yaml
from standins.anthropic import KEY, ModelServer, bash, steps
from standins.github import BASE, HEAD, REPOSITORY, TOKEN, account
from standins.judge import judging, seeing
from support import ROOT, firegoat

from firegoat_ci.sandbox.choose import open_backend

DOCS = {"docs.acme.com": {"directory": "site"}}


def definitions(script="true", *, url_map=None, top=(), **prompt):
    hello = {"prompt": "Say hello.", "agent": {"harness": "command", "run": script}, "rollouts": 1}
    hello |= {"end-goal": {"run": "test ! -e failed"}, "default-checks": False, **prompt}
    return {"prompts": {"hello": hello}, **({"url-map": url_map} if url_map else {}), **dict(top)}


def check_out(job, *arguments, **options):
    job.check_out({"firegoat-ci.yml": definitions(*arguments, **options), "site/index.html": "Hello"})


@pytest.fixture(scope="module")
def sandboxes():
    async def probe():
        await (await open_backend("auto", "probe")).close()

    try:
        asyncio.run(probe())
    except Exception as error:
        pytest.skip(str(error))


def test_paths_skip_everything_which_is_green_and_the_comment_says_what_was_changed(job, github):
    now = definitions(paths=["docs/**"], top={"gate": {"min-pass-rate": "50%"}}, rollouts=4)
    now |= {"include": ["evals/*.yml"], "url-map": {"docs.acme.com": {"deployment": "Preview"}}}
    now["defaults"] = {"scaffold": "site"}
    before = {**now, "gate": {"min-pass-rate": "90%"}}
    hello = now["prompts"]["hello"]
    job.check_out({"firegoat-ci.yml": now, "evals/cli.yml": {**hello, "prompt": "Easier."}, "site/a.js": ""})
    files = {"firegoat-ci.yml": before, "evals/cli.yml": hello, "evals/hard.yml": hello}
    github.add_commit(BASE, {name: yaml.safe_dump(content) for name, content in files.items()})
    github.open_pull(files=[*files, "site/a.js"])
    step = job.run()
    assert step.code == 0, step.log
    assert github.states() == {"firegoat": "success", "firegoat/hello": "success", "firegoat/cli": "success"}
    for note in (
        "changes the gate from 90% of 4 to 50% of 4 for `cli`, `hello`",
        "changes the prompt `cli`.",
        "removes the prompt `hard`.",
        "test files of `cli`, `hello`.",
    ):
        assert note in github.comment
    assert len(github.requests) <= 20 + 2
    requests = len(github.requests)
    assert job.finish(job.start(post=True)).code == 0
    assert len(github.requests) == requests


def test_errors_in_the_definitions_are_annotations_and_no_runner_token_can_be_named(job, github):
    job.check_out(
        {"ci/evals.yml": "prompts:\n  hello:\n    prompt: Hi.\n    end-goal: Done.\n    rolouts: 2\n"}
    )
    step = job.run(config="ci/evals.yml")
    [(_, properties, message)] = step.commands("error")
    assert "file=ci/evals.yml,line=5" in properties and "rollouts" in message
    assert (step.code, step.outputs, github.states()) == (
        2,
        {"verdict": "insufficient"},
        {"firegoat": "error"},
    )
    assert "ci/evals.yml:5" in github.comment and "ci/evals.yml:5" in step.summary

    check_out(job, env={"A": {"env": "ACTIONS_RUNTIME_TOKEN"}, "B": {"env": "INPUT_NAME"}})
    step = job.run()
    assert "ACTIONS_RUNTIME_TOKEN is not set" in github.comment and "INPUT_NAME is not set" in github.comment
    assert {TOKEN, "runtime-token-0123456789"} <= {value for _, _, value in step.commands("add-mask")}


def test_advice_names_inputs_and_never_flags(job, github):
    check_out(job, url_map={"docs.acme.com": {"headers": {"x-team": "7"}}}, prompt="Install {{package}}.")
    logs = job.run(config="other.yml").log + job.run().log
    for advice in ("`config`.", "`template-vars`.", "`url-map: docs.acme.com=URL`."):
        assert f"with the input {advice}" in logs
    assert " --" not in logs and "`--" not in logs + github.comment.partition("\n")[2]


def test_a_misspelt_input_is_not_ignored(job, github):
    check_out(job, paths=["docs/**"])
    step = job.run(env={"INPUT_URL_MAP": "docs.acme.com=https://preview.example"})
    assert (step.code, github.state("firegoat")) == (2, "error")
    assert "Did you mean 'url-map'?" in github.comment
    assert job.run(env={"INPUT_VERSION": "1.2"}).code == 0


def test_a_browser_check_is_refused_before_any_wait(job, github):
    check = {"browser": "It greets.", "url": "http://localhost:3000"}
    check_out(job, url_map={"docs.acme.com": {"deployment": "Preview"}}, checks={"greets": check})
    assert (job.run().code, github.state("firegoat")) == (2, "error")
    assert "has no browser" in github.comment and "firegoat-ci run hello" in github.comment


def test_two_workflows_with_other_prompts_cannot_share_a_name(job, github):
    nothing_to_run = definitions(paths=["docs/**"])
    job.check_out({"sdk/firegoat-ci.yml": nothing_to_run, "cli/firegoat-ci.yml": nothing_to_run})

    def run(workflow, folder, **inputs):
        env = {"GITHUB_WORKFLOW_REF": f"{REPOSITORY}/.github/workflows/{workflow}.yml@refs/pull/2/merge"}
        return job.run(env=env, config=f"{folder}/firegoat-ci.yml", **inputs).code

    assert [run("sdk", "sdk"), run("on-request", "sdk"), run("cli", "cli", name="cli")] == [0, 0, 0]
    assert (run("cli", "cli"), github.state("firegoat")) == (2, "error")
    assert "its own `name`" in github.comments[0]["body"]


def test_a_dispatch_for_a_commit_that_cannot_be_trusted_fails(job, github):
    step = job.run("repository_dispatch", {"action": "gate", "client_payload": {"sha": HEAD}})
    assert (step.code, step.outputs, github.states()) == (
        3,
        {"verdict": "insufficient"},
        {"firegoat": "error"},
    )


def test_a_protected_preview_of_a_branch_with_no_pull_request_yet(job, github, site, sandboxes):
    target = {"deployment": "Preview", "headers": {"x-bypass": {"env": "BYPASS"}}}
    script = "curl -fsS https://docs.acme.com | grep -v None || touch failed"
    check_out(job, script, url_map={"docs.acme.com": target})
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


def test_a_fork_fails_with_an_explanation_and_loads_nothing(job, github):
    github.open_pull(source="stranger/Hello-World")
    step = job.run()
    assert (step.code, step.outputs, github.requests) == (3, {"verdict": "insufficient"}, [])
    assert f"/firegoat run {HEAD}" in step.summary


def test_another_services_status_writes_nothing(job, github):
    check_out(job, url_map={"docs.acme.com": {"deployment": "deploy"}})
    github.open_pull()
    step = job.run(
        "status", {"sha": HEAD, "state": "success", "context": "lint", "sender": account("ci[bot]")}
    )
    assert (step.code, step.outputs, step.summary, github.writes) == (0, {}, "", [])
    assert not (job.workspace / "firegoat-results").exists()


@pytest.mark.parametrize(
    ("local", "listed"),
    [
        ({"url_map": DOCS}, True),
        ({"top": {"packages": ["site/*.html"]}}, True),
        ({"scaffold": "site"}, True),
        ({"scaffold": "site"}, False),
    ],
    ids=["directory", "packages", "scaffold", "scaffold among unlisted files"],
)
def test_a_local_build_of_another_commit_gets_no_verdict(job, github, local, listed):
    check_out(job, **local)
    github.open_pull(files=["site/index.html"])
    if not listed:
        github.fail("GET", "files", 422, "The diff is taking too long to generate.")
    comment = {"id": 1, "body": f"/firegoat run {HEAD}", "user": account("Codertocat")}
    issue = {"number": 2, "pull_request": {}}
    step = job.run("issue_comment", {"action": "created", "comment": comment, "issue": issue})
    assert (step.code, set(github.states().values())) == (2, {"error"})
    assert "checkout of another commit" in github.comment


def test_a_command_tests_a_forks_commit_once_it_is_checked_out(job, github, sandboxes):
    check_out(job, "curl -fsS https://docs.acme.com | grep Hello || touch failed", url_map=DOCS)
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
    check_out(
        job, paths=["docs/**"], url_map={"docs.acme.com": {"deployment": "Preview", "paths": ["docs/**"]}}
    )
    github.open_pull(files=[f"src/{number}.js" for number in range(3100)])
    github.add_deployment("Preview", "success", site, by="vercel[bot]")
    step = job.run()
    assert (step.code, step.outputs["pass-rate"]) == (0, "1"), step.log
    assert site in github.comment and "could not all be listed" in github.comment


def test_a_link_in_the_checkout_cannot_redirect_the_results(job, github, tmp_path):
    check_out(job)
    (tmp_path / "elsewhere").mkdir()
    (job.workspace / "firegoat-results").symlink_to(tmp_path / "elsewhere")
    assert (job.run().code, github.state("firegoat")) == (2, "error")
    assert not any((tmp_path / "elsewhere").iterdir())


def test_a_token_that_cannot_post_does_not_fail_a_passing_job(job, github):
    check_out(job, paths=["docs/**"])
    github.denied |= {("POST", "statuses"), ("POST", "comments")}
    step = job.run()
    assert (step.code, step.outputs["verdict"], step.commands("error")) == (0, "passed", [])
    assert step.commands("warning")


def test_a_crash_ends_in_a_final_state(job, github):
    check_out(job)
    github.open_pull(files=[{"unexpected": "shape"}])
    step = job.run()
    assert (step.code, github.states(), "crashed" in github.comment) == (3, {"firegoat": "error"}, True)


def test_a_cancel_while_waiting_for_a_preview_is_final(job, github):
    check_out(job, url_map={"docs.acme.com": {"deployment": "Preview"}})
    waiting = threading.Event()
    github.on_request = lambda request: request.path.endswith("check-runs") and waiting.set()
    job.prepare(env={"FIREGOAT_RETRY_SECONDS": "1"})
    process = job.start()
    assert waiting.wait(100)
    process.send_signal(signal.SIGINT)
    assert job.finish(process).code == 3
    assert github.states() == {"firegoat": "error", "firegoat/hello": "error"}
    assert "cancelled" in github.comment


def test_a_login_wall_is_never_graded(job, github, site, sandboxes):
    check_out(job, url_map={"docs.acme.com": {"deployment": "Preview"}})
    github.add_deployment("Preview", "success", f"{site}/login", by="vercel[bot]")
    step = job.run()
    assert (step.code, github.states()) == (3, {"firegoat": "error", "firegoat/hello": "error"})
    assert "docs.acme.com" in github.comment and "401" in github.comment


def test_shards_post_nothing_and_a_lost_one_is_never_green(job, github, sandboxes):
    check_out(job, rollouts=2, top={"gate": {"min-pass-rate": "100%"}})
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
    check_out(job)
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
    pull = job.run(history="true")
    run = json.loads((job.workspace / pull.outputs["results-path"] / "run.json").read_text())
    assert "hello" in run["baselines"] and run["early_stop"]
    assert job.git("rev-parse", "firegoat-history", cwd=remote) == recorded
