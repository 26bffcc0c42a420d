import json

import pytest
from samples import lane, run
from support import firegoat

from firegoat_ci.records.base import now
from firegoat_ci.records.run import Source
from firegoat_ci.store.history import History
from firegoat_ci.store.insights import cards

# Model-labelled.
SAME = [
    ("Document the required API key header", "Mention that the API key header is required"),
    ("Show how to verify a webhook's signature", "Document webhook signature verification"),
    ("Add an example of pagination", "Provide a code sample for paging"),
    (
        "Fix the outdated send_message call in the quickstart",
        "The getting started guide's sendMessage is stale",
    ),
    ("Explain the ACME_TOKEN environment variable", "Mention the env var ACME_TOKEN in the docs"),
    ("Return a clearer error for a missing team id", "Improve the error when the team id is missing"),
]
DIFFERENT = [
    ("Add an install example for the Python SDK", "Add an install example for the Node SDK"),
    ("Document the parameters of send_message", "Document the parameters of list_messages"),
    ("Explain what a 401 error response means", "Explain what a 429 error response means"),
    ("Document rate limits", "Document pagination"),
    ("Add the --force flag", "Remove the --force flag"),
]


def seen(history, title, day, lane_id="a", **fields):
    advice = {"advice": [(title, "")]}
    history.record(
        run(lane(lane_id, "FF", rollouts=advice), day=day, start=now(), **fields), default_branch="main"
    )


@pytest.mark.parametrize("titles", SAME + DIFFERENT)
def test_other_words_make_one_card_and_other_advice_two(tmp_path, titles):
    history = History(tmp_path)
    for day, title in enumerate(titles):
        seen(history, title, day)
    assert [card.rollouts for card in cards(history)] == ([4] if titles in SAME else [2, 2])


def test_dismissed_stays_dismissed_whatever_runs_come_and_go(tmp_path):
    history = History(tmp_path)
    first, second = SAME[0]
    seen(history, first, -2, id="founder")
    [card] = cards(history)
    history.add_edit(card.edit("docs", status="dismissed"))
    history.record(run(lane("a"), id="founder"))
    seen(history, second, -5)
    seen(history, second, 1)
    assert [(c.id, c.status, c.rollouts) for c in cards(history)] == [(card.id, "dismissed", 4)]


def test_fixed_reopens_only_when_the_default_branch_shows_it_again(tmp_path):
    history = History(tmp_path)
    first, second = SAME[1]
    seen(history, first, -2)
    history.add_edit(cards(history)[0].edit("docs", status="fixed"))
    seen(history, first, -1)
    seen(history, first, 1, source=Source(branch="old-work"))
    seen(history, first, 2, regraded_from="x")
    seen(history, first, 3, lane_id="a~rival")
    assert [(card.status, card.rollouts) for card in cards(history)] == [("fixed", 6)]
    seen(history, second, 4)
    assert [(card.status, card.reopened) for card in cards(history)] == [("open", True)]


def test_an_edit_that_is_applied_twice_counts_once(tmp_path):
    history = History(tmp_path)
    seen(history, "Document rate limits", -1)
    edit = cards(history)[0].edit("docs", comment="On it.")
    history.add_edit(edit)
    history.add_edit(edit)
    assert len(cards(history)[0].comments) == 1


def test_working_through_cards_from_the_command_line(tmp_path):
    def insights(*arguments):
        return firegoat("insights", *arguments, cwd=tmp_path)

    history = History(tmp_path / ".firegoat/history")
    seen(history, "Document rate limits", -1)
    [card] = cards(history)
    insights("edit", card.id[:4], "--status", "Accepted", "--assignee", "docs", "--comment", "On it.")
    insights("add", "Publish llms.txt")
    own, edited = json.loads(insights("--json").stdout)
    assert (own["title"], own["own"], own["status"]) == ("Publish llms.txt", True, "open")
    assert (edited["status"], edited["assignee"], edited["lanes"]) == ("accepted", "docs", {"a": 2})
    shown = insights("show", card.id).stdout
    assert "On it." in shown and "a-2" in shown
    assert "There is no card 'zz'" in insights("edit", "zz", "--status", "fixed").stderr
