"""Jobs that end before any rollout runs."""

import signal
import threading

import pytest
import yaml
from standins.github import BASE, HEAD, REPOSITORY, TOKEN, account

DOCS = {"docs.acme.com": {"directory": "site"}}


def test_paths_skip_everything_which_is_green_and_the_comment_says_what_was_changed(job, github):
    now = job.definitions(paths=["docs/**"], top={"gate": {"min-pass-rate": "50%"}}, rollouts=4)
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

    job.define(env={"A": {"env": "ACTIONS_RUNTIME_TOKEN"}, "B": {"env": "INPUT_NAME"}})
    step = job.run()
    assert "ACTIONS_RUNTIME_TOKEN is not set" in github.comment and "INPUT_NAME is not set" in github.comment
    assert {TOKEN, "runtime-token-0123456789"} <= {value for _, _, value in step.commands("add-mask")}


def test_advice_names_inputs_and_never_flags(job, github):
    job.define(url_map={"docs.acme.com": {"headers": {"x-team": "7"}}}, prompt="Install {{package}}.")
    logs = job.run(config="other.yml").log + job.run().log
    for advice in ("`config`.", "`template-vars`.", "`url-map: docs.acme.com=URL`."):
        assert f"with the input {advice}" in logs
    assert " --" not in logs and "`--" not in logs + github.comment.partition("\n")[2]


def test_a_misspelt_input_is_not_ignored(job, github):
    job.define(paths=["docs/**"])
    step = job.run(env={"INPUT_URL_MAP": "docs.acme.com=https://preview.example"})
    assert (step.code, github.state("firegoat")) == (2, "error")
    assert "Did you mean 'url-map'?" in github.comment
    assert job.run(env={"INPUT_VERSION": "1.2"}).code == 0


def test_a_browser_check_is_refused_before_any_wait(job, github):
    check = {"browser": "It greets.", "url": "http://localhost:3000"}
    job.define(url_map={"docs.acme.com": {"deployment": "Preview"}}, checks={"greets": check})
    assert (job.run().code, github.state("firegoat")) == (2, "error")
    assert "has no browser" in github.comment and "firegoat-ci run hello" in github.comment


def test_two_workflows_with_other_prompts_cannot_share_a_name(job, github):
    nothing_to_run = job.definitions(paths=["docs/**"])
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


def test_a_fork_fails_with_an_explanation_and_loads_nothing(job, github):
    github.open_pull(source="stranger/Hello-World")
    step = job.run()
    assert (step.code, step.outputs, github.requests) == (3, {"verdict": "insufficient"}, [])
    assert f"/firegoat run {HEAD}" in step.summary


def test_another_services_status_writes_nothing(job, github):
    job.define(url_map={"docs.acme.com": {"deployment": "deploy"}})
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
    job.define(**local)
    github.open_pull(files=["site/index.html"])
    if not listed:
        github.fail("GET", "files", 422, "The diff is taking too long to generate.")
    comment = {"id": 1, "body": f"/firegoat run {HEAD}", "user": account("Codertocat")}
    issue = {"number": 2, "pull_request": {}}
    step = job.run("issue_comment", {"action": "created", "comment": comment, "issue": issue})
    assert (step.code, set(github.states().values())) == (2, {"error"})
    assert "checkout of another commit" in github.comment


def test_a_link_in_the_checkout_cannot_redirect_the_results(job, github, tmp_path):
    job.define()
    (tmp_path / "elsewhere").mkdir()
    (job.workspace / "firegoat-results").symlink_to(tmp_path / "elsewhere")
    assert (job.run().code, github.state("firegoat")) == (2, "error")
    assert not any((tmp_path / "elsewhere").iterdir())


def test_a_token_that_cannot_post_does_not_fail_a_passing_job(job, github):
    job.define(paths=["docs/**"])
    github.denied |= {("POST", "statuses"), ("POST", "comments")}
    step = job.run()
    assert (step.code, step.outputs["verdict"], step.commands("error")) == (0, "passed", [])
    assert step.commands("warning")


def test_a_crash_ends_in_a_final_state(job, github):
    job.define()
    github.open_pull(files=[{"unexpected": "shape"}])
    step = job.run()
    assert (step.code, github.states(), "crashed" in github.comment) == (3, {"firegoat": "error"}, True)


def test_a_cancel_while_waiting_for_a_preview_is_final(job, github):
    job.define(url_map={"docs.acme.com": {"deployment": "Preview"}})
    waiting = threading.Event()
    github.on_request = lambda request: request.path.endswith("check-runs") and waiting.set()
    job.prepare(env={"FIREGOAT_RETRY_SECONDS": "1"})
    process = job.start()
    assert waiting.wait(100)
    process.send_signal(signal.SIGINT)
    assert job.finish(process).code == 3
    assert github.states() == {"firegoat": "error", "firegoat/hello": "error"}
    assert "cancelled" in github.comment
