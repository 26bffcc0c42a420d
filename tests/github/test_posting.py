"""The comment and the statuses, against rivals, strangers and GitHub's limits."""

import itertools
import time

import pytest
from standins.github import HEAD, SECONDARY, TOKEN

from firegoat_ci.gates.tally import tally
from firegoat_ci.github import outcome
from firegoat_ci.github.author import Author, NameTaken
from firegoat_ci.github.inputs import Voice
from firegoat_ci.github.publisher import Publisher
from firegoat_ci.github.runner import Runner
from firegoat_ci.records.rollout import Rollout
from firegoat_ci.records.run import Gate, LaneResult, Run, SkippedLane

NEWER = "2" * 40


@pytest.fixture
def writer(api, github):
    github.open_pull()
    numbers = itertools.count(1)

    def make(name="firegoat", *, commit=HEAD, job=None, statuses=True, refusal=False):
        number = next(numbers)
        author = Author(
            name=name,
            run_id=f"run-{number}",
            started_ms=0 if refusal else number,
            job_url=f"https://github.com/o/r/actions/runs/{job or number}",
            commit=commit,
            pull_request=2,
        )
        publisher = Publisher(api, author, Voice(name, TOKEN, comment=True, statuses=statuses), Runner())
        if not refusal:
            publisher.begin()
        return publisher

    return make


def result(*passes, cause="The docs name a flag that is gone.", skipped=()):
    gate = Gate(min_pass_rate=1, min_rollouts=1, passes_needed=1)
    ids = [f"lane-{number:03}" for number in range(len(passes))]
    common = {"harness": "command", "task": "Try.", "fingerprint": "f", "gate": gate, "planned": 1}
    lanes = [LaneResult(id=lane, name=lane, prompt=lane, **common) for lane in ids]
    rollouts = [
        Rollout(id=lane, lane=lane, slot=0, status="completed", outcome="succeeded")
        if passed
        else Rollout(
            id=lane, lane=lane, slot=0, status="completed", outcome="goal_not_met", cause=f"{lane} {cause}"
        )
        for lane, passed in zip(ids, passes, strict=True)
        if passed is not None
    ]
    return outcome.of_run(
        tally(Run(id="r", digest="d", lanes=lanes, skipped=skipped), rollouts), "https://job"
    )


def test_only_a_pass_or_a_skip_is_green(github, writer):
    publisher = writer()
    assert github.states() == {"firegoat": "pending"}
    assert "Running" in github.comment
    skipped = [
        SkippedLane(id="cli", reason="paths", gated=True),
        SkippedLane(id="x", reason="paths", gated=False),
    ]
    assert publisher.finish(result(True, False, None, skipped=skipped))
    assert github.states() == {
        "firegoat": "failure",
        "firegoat/lane-000": "success",
        "firegoat/lane-001": "failure",
        "firegoat/lane-002": "error",
        "firegoat/cli": "success",
    }
    assert "Running" not in github.comment


def test_the_comment_is_found_among_300_and_a_strangers_copy_is_left_alone(github, writer):
    for number in range(250):
        github.add_comment(f"Comment {number}", "someone")
    writer().finish(result(False))
    copy = github.comment.replace("started=1 ", "started=999 ")
    github.comments[0]["body"] = copy
    for number in range(49):
        github.add_comment(f"Reply {number}", "someone")
    for statuses in (True, False):  # without a status, the token's account is unknown
        writer(statuses=statuses).finish(result(True))
        assert "✅" in github.comment
        assert (len(github.comments), github.comments[0]["body"]) == (300, copy)


def test_a_personal_token_keeps_one_comment_too(github, writer):
    github.login = "Codertocat"
    writer().finish(result(False))
    writer(statuses=False).finish(result(True))
    assert "✅" in github.comment


@pytest.mark.parametrize("lands", [True, False])
def test_a_502_makes_no_second_comment(github, writer, lands):
    github.fail("POST", "comments", 502, lands=lands)
    github.fail("POST", "statuses", 502, lands=lands)
    github.fail("PATCH", "comments", 502, times=2)
    publisher = writer()
    assert len(github.comments) == 1
    publisher.finish(result(True))
    assert "✅" in github.comment
    assert github.state("firegoat") == "success"


@pytest.mark.parametrize(
    ("status", "message", "headers", "seconds"),
    [
        (403, SECONDARY, {"Retry-After": "30"}, 30),
        (429, "", {}, 60),
        (403, "API rate limit exceeded", {"X-RateLimit-Remaining": "0"}, 18),
    ],
)
def test_rate_limits_are_waited_out(github, writer, status, message, headers, seconds):
    github.fail("POST", "statuses", status, message, {"X-RateLimit-Reset": int(time.time()) + 40, **headers})
    writer()
    refused, repeated = github.requests[:2]
    assert repeated.at - refused.at >= seconds * github.second
    assert github.state("firegoat") == "pending"


def test_a_long_rate_limit_is_reported_and_not_waited_for(github, writer, capsys):
    publisher = writer()
    github.fail("POST", "statuses", 403, SECONDARY, {"Retry-After": "3600"})
    assert not publisher.finish(result(True))
    assert "rate limit" in capsys.readouterr().out
    assert "✅" in github.comment


def test_a_slow_run_does_not_overwrite_a_newer_one_of_the_same_commit(github, writer):
    slow, quick = writer(), writer()
    quick.finish(result(False))
    slow.finish(result(True))
    assert github.states() == {"firegoat": "failure", "firegoat/lane-000": "failure"}
    assert "❌" in github.comment


@pytest.mark.parametrize(("passed", "state"), [(False, "failure"), (None, "error")])
@pytest.mark.parametrize("later", [(), (True,)], ids=["nothing is due", "one prompt"])
def test_leaving_a_lane_out_does_not_clear_its_verdict(github, writer, passed, state, later):
    writer().finish(result(True, passed))
    writer().finish(result(*later))
    assert github.state("firegoat") == state
    assert "firegoat/lane-001 has not passed" in github.status("firegoat")["description"]
    writer().finish(result(True, True))
    assert github.state("firegoat") == "success"


def test_a_run_of_an_earlier_commit_keeps_to_its_own_statuses(github, writer):
    slow = writer()
    github.open_pull(head=NEWER)
    writer(commit=NEWER).finish(result(False))
    slow.finish(result(True))
    writer().finish(result(True))  # the old job, run again
    assert (github.state("firegoat"), github.state("firegoat", NEWER)) == ("success", "failure")
    assert "❌" in github.comment


def test_running_does_not_stay_when_a_push_starts_no_new_run(github, writer):
    publisher = writer()
    github.open_pull(head=NEWER)
    publisher.finish(result(True))
    assert "Running" not in github.comment


def test_comments_made_by_two_runs_at_once_become_one(github, writer):
    writer()
    first = github.comments.pop()
    second = writer()
    github.comments.insert(0, first)
    second.finish(result(True))
    assert "✅" in github.comment


@pytest.mark.parametrize("statuses", [True, False])
def test_matrix_jobs_need_names_of_their_own(github, writer, statuses):
    writer("node 20", job=7, statuses=statuses).finish(result(False))
    writer("node 22", job=7, statuses=statuses).finish(result(True))
    assert ["❌" in comment["body"] for comment in github.comments] == [True, False]
    with pytest.raises(NameTaken):
        writer("Node 20", job=7, statuses=statuses)


def test_a_refusal_is_said_once_and_never_replaces_a_verdict(github, writer):
    refusal = outcome.of_refusal("This comes from a fork.", HEAD, "https://job")
    writer(refusal=True).finish(refusal)
    assert (github.state("firegoat"), "fork" in github.comment) == ("error", True)
    writer().finish(result(True))
    writes = len(github.writes)
    writer(refusal=True).finish(refusal)
    assert len(github.writes) == writes


def test_a_read_only_token_is_a_warning_that_names_the_permission(github, writer, capsys):
    github.denied |= {("POST", "statuses"), ("POST", "comments")}
    assert writer().finish(result(*[True] * 20))
    log = capsys.readouterr().out
    assert "statuses: write" in log and "pull-requests: write" in log and "::error" not in log
    assert len(github.writes) == 4


def test_an_error_stays_text_and_fits(github, writer):
    writer().finish(outcome.of_error("💥 ```\n@everyone " + "x" * 100_000, HEAD, "https://job"))
    assert "````text\n💥 ```\n@everyone" in github.comment
    assert github.state("firegoat") == "error"


def test_200_lanes_fit_the_comment_and_the_rate_limit(github, writer):
    passes = [number % 4 == 0 for number in range(200)]
    assert writer().finish(result(*passes, cause="💥 long " * 200))
    assert all(f"lane-{number:03}" in github.comment for number in range(200) if not passes[number])
    assert len(github.states()) == 201
    assert len(github.requests) <= 220
    assert all(request.status < 400 for request in github.requests)


def test_a_cancel_never_waits_and_leaves_nothing_pending(github, writer, api, cancel):
    publisher, final = writer(), result(*[None] * 200)
    cancel.request()
    api.second = 60  # so that any wait would outlast the test
    assert not publisher.finish(final)
    assert set(github.states().values()) == {"error"}
    assert "Running" not in github.comment
