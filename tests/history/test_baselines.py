import json
import random
import re
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from samples import START, lane, run
from support import firegoat

from firegoat_ci.definitions.load import from_mapping
from firegoat_ci.definitions.planning import Choices, make_plan
from firegoat_ci.gates.comparison import Sample, changes, student_p
from firegoat_ci.records.run import Preview, Source
from firegoat_ci.store.history import History
from firegoat_ci.store.insights import cards


@pytest.fixture
def history(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return History(tmp_path / ".firegoat/history")


def baseline(history, day=30, **fields):
    return history.baselines(run(lane("a", **fields), day=day))["a"]


def plan(**prompt):
    keys = {"prompt": "Send a message.", "end-goal": "It was sent."} | prompt
    return make_plan(from_mapping({"prompts": {"a": keys}}, Path()), Choices(), None)


def run_of(planned, marks="PPPPP", **fields):
    return run(*(lane(x.id, marks, fingerprint=x.fingerprint, name=x.name) for x in planned.lanes), **fields)


def test_the_baseline_is_the_newest_fifty_rollouts(history):
    for day in range(8):
        history.record(run(lane("a", "F" * 20 if day < 5 else "P" * 20), day=day))
    found = baseline(history, marks="FFFFP")
    assert (found.series.graded, found.series.passed) == (60, 60)
    assert (found.changes[0].after, found.changes[0].significant) == (0.2, True)
    assert "no run of this task from the last 90 days" in baseline(history, day=100).missing_because


def test_new_text_starts_a_series_and_a_new_name_does_not(history):
    history.record(run_of(plan(name="Before")))
    assert history.baselines(run_of(plan(name="After"), day=1))["a"].series.graded == 5
    reworded = history.baselines(run_of(plan(prompt="Send two messages."), day=1))["a"]
    assert reworded.series is None and "starts a new series" in reworded.missing_because
    assert "the model changed" in baseline(history, model="other").missing_because


def test_a_lane_keeps_its_past_when_its_prompt_gains_an_agent(history):
    history.record(run(lane("a")))
    now = run(lane("a@builtin:m", fingerprint="print-of-a"), lane("a/s", fingerprint="print-of-a"), day=1)
    assert [bool(found.series) for found in history.baselines(now).values()] == [True, False]


@pytest.mark.parametrize(
    ("past", "why"),
    [
        (lambda: run(lane("a", "FF", planned=5)), "stopped early"),
        (lambda: run(lane("a", "FHHHH")), "waits for review"),
        (lambda: run(lane("a", "UUUUU")), "graded nothing"),
        (lambda: run(lane("a"), interrupted="Cancelled."), "was interrupted"),
        (lambda: run(lane("a"), regraded_from="x"), "was a regrade"),
        (lambda: run(lane("a"), shard=(1, 2)), "was one shard"),
        (lambda: run(lane("a"), source=Source(branch="main", pull_request=3)), "tested a pull request"),
        (lambda: run(lane("a"), source=Source(branch="fix", commit="c")), "tested the branch fix"),
        (lambda: run(lane("a"), source=Source(branch="1.x", event="push"), release="v1.9"), "the branch 1.x"),
        (lambda: run(lane("a"), source=Source(commit="c")), "on no branch"),
        (lambda: run(lane("a"), previews=[Preview(host="a", target="http://b")]), "overrode the url-map"),
    ],
)
def test_what_never_serves_as_a_baseline(history, past, why):
    history.record(past())
    assert baseline(history).series is None
    assert why in baseline(history).missing_because


def test_recording_again_replaces_and_a_run_is_not_its_own_baseline(history):
    history.record(run(lane("a", "FFUUU"), id="same", interrupted="Cancelled."))
    resumed = run(lane("a", "PPPPP"), id="same", day=1)
    history.record(resumed)
    assert [past.verdict for past in history.runs()] == ["passed"]
    assert cards(history) == []
    assert history.baselines(resumed)["a"].series is None


def test_a_review_keeps_the_standing_that_the_run_had(history):
    staging = [Preview(host="docs.acme.test", target="https://staging.acme.test")]
    history.record(run(lane("a", "HHHHH"), previews=staging), overridden=False)
    history.record(run(lane("a", "PPPPP"), previews=staging))
    assert baseline(history).series.passed == 5


def test_a_lane_that_waits_for_review_is_not_said_to_have_dropped(history):
    history.record(run(lane("a", "P" * 20)))
    assert baseline(history, marks="FFF" + "H" * 17).changes == []


def test_noise_is_seldom_called_a_change():
    def sample(seed, size, seconds=60):
        dice = random.Random(seed)
        marks = "".join(dice.choices("PF", (4, 1), k=size))
        return Sample.of(lane("a", marks, rollouts={"seed": seed, "seconds": seconds}))

    alarms = sum(any(c.significant for c in changes(sample(i, 30), sample(-i, 10))) for i in range(1, 101))
    assert alarms <= 12
    assert changes(sample(1, 30), sample(2, 10, seconds=150))[1].significant
    for t, freedom in ((63.657, 1), (9.925, 2), (4.032, 5), (2.750, 30)):
        assert student_p(t, freedom) == pytest.approx(0.01, abs=1e-5)


@pytest.mark.parametrize(
    ("cadence", "days"),
    [("weekly", [3, 7, 14, 21, 28, 35]), ("bi-weekly", [3, 7, 21, 35]), ("monthly", [3, 29]), ("none", [])],
)
def test_a_late_daily_cron_does_not_drift(history, cadence, days):
    whole = plan(
        cadence=cadence, scenarios={"s": {"persona": "x"}}, competitors={"r": {"url": "https://r.test"}}
    )
    dice, ran = random.Random(1), []
    for day in range(3, 40):
        late = day + dice.uniform(0, 0.3)
        due = history.due(whole, START + timedelta(days=late))
        assert (len(due.lanes), len(due.skipped)) in ((3, 0), (0, 3))
        if due.lanes:
            history.record(run_of(due, day=late))
            ran.append(day)
    assert ran == days


def test_a_lane_that_measured_nothing_or_was_reworded_is_due_again(history):
    history.record(run_of(plan(), "UUUUU"))
    assert history.due(plan(), START + timedelta(days=1)).lanes
    history.record(run_of(plan(), day=1))
    assert history.due(plan(), START + timedelta(days=2)).skipped[0].reason == "not due until 2026-11-09"
    assert history.due(plan(prompt="Other."), START + timedelta(days=2)).lanes


@pytest.mark.parametrize(
    ("marks", "is_due"), [("PUUUU", True), ("PP", True), ("FFUUU", False), ("PHHHH", False)]
)
def test_only_a_whole_run_settles_a_period(history, marks, is_due):
    history.record(run_of(plan(), marks))
    assert bool(history.due(plan(), START + timedelta(days=1)).lanes) == is_due


def test_a_release_skips_nothing_that_is_not_due(history):
    history.record(run_of(plan()))
    assert history.due(replace(plan(), release="v1"), START + timedelta(days=1)).lanes


def test_the_commands_read_past_damaged_and_newer_files(history, tmp_path):
    history.record(run(lane("a", world="api@1f"), release="v1"))
    history.record(run(lane("a", "FFFFF"), release="v2", day=1))
    history.record(run(lane("a"), release="v2", shard=(1, 2), day=2))
    (history.folder / "runs/2026-11/cut.json").write_text('{"id": ')
    (history.folder / "runs/2026-11/next.json").write_text('{"format_version": 99}')
    listed = firegoat("releases", "--json", cwd=tmp_path)
    releases = [(x["name"], x["verdict"], x["worlds"]) for x in json.loads(listed.stdout)]
    assert releases == [("v2", "failed", []), ("v1", "passed", ["api@1f"])]
    assert "cut.json: It is damaged" in listed.stderr and "next.json: It is from a newer" in listed.stderr
    assert "api@1f" in firegoat("releases", "v1", cwd=tmp_path).stdout
    assert re.search("█▁.*a newer run that was one shard", firegoat("history", cwd=tmp_path).stdout)
    assert "not in the trend: was one shard" in firegoat("history", "a", cwd=tmp_path).stdout
    assert firegoat("history", "b", cwd=tmp_path).returncode == 2
    (history.folder / "runs/2026-11/cut.json").write_text('{"prompt": "b"')
    assert "unreadable" in history.baselines(run(lane("b"), day=3))["b"].missing_because
