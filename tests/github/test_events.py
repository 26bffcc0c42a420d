"""Each event finds its commit and pull request, from GitHub's own example payloads."""

import json
from pathlib import Path

import pytest
from standins.github import BASE, HEAD, REPOSITORY, account
from support import SHARED, needs_shared

from firegoat_ci.errors import UsageError
from firegoat_ci.github.events import NotOurs, find_subject
from firegoat_ci.github.job import Job

pytestmark = needs_shared
OTHER = "1" * 40  # what GITHUB_SHA is when it is not the commit to test


@pytest.fixture
def subject(api):
    def find(example, edits=(), *, event=None, ref="refs/heads/master", sha=OTHER, actor="Codertocat"):
        payload = json.loads((SHARED / f"data/github/events/{example}.json").read_text()) if example else {}
        for path, value in dict(edits).items():
            *parents, key = path.split(".")
            place = payload
            for parent in parents:
                place = place.setdefault(parent, {})
            place[key] = value
        event = event or example.partition(".")[0]
        return find_subject(
            Job(event, payload, REPOSITORY, sha, ref, actor, Path(), "", "", ""), api, "firegoat"
        )

    return find


def command(body, by="Codertocat"):
    return {"issue.number": 2, "issue.pull_request": {}, "comment.body": body, "comment.user": account(by)}


def vercel(state):
    payload = {
        "url": "https://a.vercel.app",
        "environment": "preview",
        "git": {"sha": HEAD},
        "project": {"name": "a"},
    }
    return {"action": f"vercel.deployment.{state}", "client_payload": payload}


@pytest.mark.parametrize(
    ("example", "edits", "options"),
    [
        ("pull_request.opened", {}, {}),
        ("pull_request.synchronize", {}, {}),
        ("pull_request.opened", {}, {"event": "pull_request_target"}),
        ("deployment_status", {"deployment.sha": HEAD}, {}),
        ("status", {"sha": HEAD}, {}),
        ("status", {"sha": HEAD, "context": "firegoat-docs/deploy"}, {}),
        ("repository_dispatch", vercel("success"), {}),
        ("repository_dispatch", {"client_payload.sha": HEAD.upper()}, {}),
        ("issue_comment", command(f"/firegoat run {HEAD}"), {}),
        ("issue_comment", command(f" /Firegoat  run `{HEAD.upper()}`\r\n\r\nLooks fine."), {}),
        ("push", {}, {"ref": "refs/heads/changes", "sha": HEAD}),
        ("workflow_dispatch", {}, {"ref": "refs/heads/changes", "sha": HEAD}),
    ],
)
def test_events_about_a_pull_request_test_its_head(github, subject, example, edits, options):
    github.open_pull(1)["state"] = "closed"
    github.open_pull(2)
    github.open_pull(3, "3" * 40)["older"] = [HEAD]
    github.open_pull(4, source="stranger/Hello-World")
    found = subject(example, edits, **options)
    assert (found.commit, found.pull.number, found.branch, found.refusal) == (HEAD, 2, "changes", None)


@pytest.mark.parametrize(
    ("example", "options", "commit", "branch"),
    [
        ("push", {}, OTHER, "master"),
        ("push", {"ref": "refs/tags/v1"}, OTHER, None),
        ("release", {"ref": "refs/tags/0.0.1"}, OTHER, None),
        ("workflow_dispatch", {"ref": "refs/heads/main"}, OTHER, "main"),
        ("repository_dispatch", {}, OTHER, "master"),
        (None, {"event": "schedule"}, OTHER, "master"),
        ("deployment_status", {"ref": ""}, BASE, "master"),
    ],
)
def test_other_events_have_no_pull_request(github, subject, example, options, commit, branch):
    github.open_pull(head=BASE, source="stranger/Hello-World")
    found = subject(example, **options)
    assert (found.commit, found.branch, found.proposed, found.refusal) == (commit, branch, False, None)


def test_a_merge_group_tests_the_groups_commit(subject):
    found = subject("merge_group")
    assert (found.commit[:7], found.queued, found.pull, found.proposed) == ("2ffea6d", 104, None, True)


@pytest.mark.parametrize(
    ("example", "edits"),
    [
        ("issue_comment", {}),
        ("issue_comment", {"comment.body": f"/firegoat run {HEAD}"}),  # on an issue
        ("issue_comment", command("Thanks!")),
        ("issue_comment", command(f"> /firegoat run {HEAD}")),
        ("issue_comment", command("/firegoat running late")),
        ("issue_comment", command(f"/firegoat run {HEAD}", by="stranger")),
        ("issue_comment", command(f"/firegoat run {HEAD}", by="helper[bot]")),
        ("issue_comment", {**command(f"/firegoat run {HEAD}"), "action": "edited"}),
        ("deployment_status.in_progress", {}),
        ("deployment_status", {"deployment.sha": OTHER}),  # perhaps a fork's earlier commit
        ("status", {"sha": HEAD, "state": "pending"}),
        ("status", {"sha": HEAD, "context": "Firegoat"}),
        ("status", {"sha": HEAD, "context": "firegoat/quickstart"}),
        ("repository_dispatch", vercel("pending")),
        ("pull_request.opened", {"pull_request.state": "closed"}),
        ("push", {"deleted": True}),
        ("release", {"action": "deleted"}),
    ],
)
def test_events_that_are_none_of_our_business(github, subject, example, edits):
    github.open_pull()
    with pytest.raises(NotOurs):
        subject(example, edits)


@pytest.mark.parametrize(
    ("example", "edits", "options"),
    [
        ("pull_request.opened", {"pull_request.head.repo.full_name": "stranger/Hello-World"}, {}),
        ("pull_request.opened", {"pull_request.head.repo": None}, {"event": "pull_request_target"}),
        ("pull_request.opened", {"pull_request.user.login": "dependabot[bot]"}, {}),
        ("pull_request.opened", {}, {"actor": "dependabot[bot]"}),
        ("deployment_status", {"deployment.sha": HEAD}, {}),
        ("status", {"sha": HEAD}, {}),
        ("repository_dispatch", vercel("success"), {}),
        (None, {"workflow_run.head_sha": HEAD}, {"event": "workflow_run"}),
        ("issue_comment", command(f"/firegoat run {OTHER}"), {}),
        ("issue_comment", command(f"/firegoat run {HEAD[:7]}"), {}),
        ("issue_comment", command("/firegoat run"), {}),
    ],
)
def test_forks_and_dependabot_wait_for_a_command_that_names_the_commit(
    github, subject, example, edits, options
):
    for number in range(100, 220):
        github.open_pull(number, f"{number:040}")
    github.open_pull(source="stranger/Hello-World")
    assert f"/firegoat run {HEAD}\n" in subject(example, edits, **options).refusal


def test_a_writers_command_runs_a_forks_commit(github, subject):
    github.open_pull(source="stranger/Hello-World")
    assert subject("issue_comment", command(f"/firegoat run {HEAD}")).refusal is None


@pytest.mark.parametrize("merged_at", ["2026-01-01T00:00:00Z", None])
def test_a_merge_that_the_branch_has_since_left_is_tested(github, subject, merged_at):
    github.open_pull().update(merged_at=merged_at, merge_commit_sha=OTHER, older=[OTHER])
    found = subject(None, {"workflow_run.head_sha": OTHER}, event="workflow_run")
    assert (found.commit, found.pull, found.refusal is None) == (OTHER, None, bool(merged_at))


def test_a_dispatched_commit_must_be_a_sha(subject):
    with pytest.raises(UsageError, match="all 40 digits"):
        subject("repository_dispatch", {"client_payload.sha": "../../user"})
