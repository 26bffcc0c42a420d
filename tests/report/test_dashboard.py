"""What the badge and the benchmark conclude from a history."""

import re

import pytest
from samples import lane, run

from firegoat_ci.records.run import Source
from firegoat_ci.report.dashboard.benchmark import benchmark_page
from firegoat_ci.report.dashboard.lanes import lane_cards
from firegoat_ci.report.dashboard.site import Site
from firegoat_ci.store.history import History
from firegoat_ci.store.history_series import timelines


def history_of(folder, *runs):
    history = History(folder)
    for made in runs:
        history.record(made, default_branch="main")
    return history


def benchmark(folder, *runs):
    return benchmark_page(lane_cards(timelines(history_of(folder, *runs).runs())))


@pytest.mark.parametrize(
    ("marks", "fields", "word"),
    [
        ("FF", {"interrupted": "The budget was spent."}, "failing"),
        ("P", {"interrupted": "The budget was spent."}, "no verdict"),
        ("UUUUU", {}, "no verdict"),
        ("FF", {"interrupted": "It was cancelled.", "source": Source(branch="trial")}, "passing"),
    ],
)
def test_the_badge_follows_the_default_branch_however_its_run_ended(tmp_path, marks, fields, word):
    history = history_of(tmp_path, run(lane("a")), run(lane("a", marks, planned=5), day=1, **fields))
    assert re.search('coding agents: ([^"]+)', Site(history).render("badge.svg"))[1] == word


def test_a_green_tile_owns_up_to_a_newer_run_that_it_leaves_out(tmp_path):
    history = history_of(tmp_path, run(lane("a")), run(lane("a", "FF"), day=1, source=Source(branch="trial")))
    assert "a newer run that tested the branch trial" in Site(history).render("index.html")


def test_a_late_trial_on_a_branch_retires_no_failing_lane(tmp_path):
    trial = run(lane("new"), day=50, source=Source(branch="trial"))
    history = history_of(tmp_path, run(lane("a", "FFFFF")), run(lane("b"), day=20), trial)
    assert "1/2 passing" in Site(history).render("badge.svg")


def test_competitors_meet_our_newest_lane_on_the_end_goal(tmp_path):
    now = run(lane("a@claude-code:m", "C" * 8), lane("a~rival", "P" * 8), day=1)
    page = benchmark(tmp_path, run(lane("a", "F" * 8)), now)
    [contest] = page.competitors
    assert [entrant.card.rate.value for entrant in contest.entrants] == [1, 1]
    assert page.agents == []


def test_agents_that_were_given_different_tasks_are_not_ranked(tmp_path):
    reworded = run(lane("a@claude-code:m", task="Do something easier."), day=1)
    assert benchmark(tmp_path, run(lane("a@codex:m", "FFFFF", harness="codex")), reworded).agents == []
