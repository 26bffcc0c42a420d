"""What earlier releases stored must open, whole. Add a folder for each new format, and never edit one."""

import json
import shutil
from pathlib import Path

import pytest
from samples import QUOTE, lane, run

from firegoat_ci.gates.tally import tally
from firegoat_ci.records.atif import to_atif
from firegoat_ci.report.files import write_reports
from firegoat_ci.store.history import History
from firegoat_ci.store.insights import cards
from firegoat_ci.store.results import RunFolder

FORMAT_1 = Path(__file__).with_name("format-1")


def assert_holds(read, stored, place="the file"):
    """Later formats may add fields, but every stored value is still there."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert key in read, f"{place}.{key} was lost"
            assert_holds(read[key], value, f"{place}.{key}")
    elif isinstance(stored, list):
        for index, pair in enumerate(zip(read, stored, strict=True)):
            assert_holds(*pair, f"{place}[{index}]")
    else:
        assert read == stored, place


def assert_whole(record, text):
    assert_holds(record.model_dump(mode="json"), json.loads(text))


def test_a_history_of_the_first_format():
    history = History(FORMAT_1)
    for kind, records in (
        ("runs", history.runs()),
        ("advice", history.advice()),
        ("insights", history.edits()),
    ):
        [record], [path] = records, FORMAT_1.glob(f"{kind}/*/*.json")
        assert_whole(record, path.read_bytes())
    assert history.baselines(run(lane("a"), day=30))["a"].series.passed == 4
    assert [past.release for past in history.releases()] == ["v1.0.0"]
    [card] = cards(history)
    assert (card.status, card.assignee, card.rollouts, len(card.comments)) == ("accepted", "docs", 1, 1)
    assert not history.unreadable


@pytest.fixture
def results(tmp_path):
    return RunFolder(shutil.copytree(FORMAT_1 / "results", tmp_path / "results"))


def test_a_run_of_the_first_format(results):
    stored = results.load()
    assert_whole(stored, (results.path / "run.json").read_bytes())
    assert tally(stored, results.rollouts()).lanes == stored.lanes
    write_reports(stored, results)
    assert QUOTE in (results.path / "summary.md").read_text(encoding="utf-8")


def test_a_rollout_of_the_first_format(results):
    [rollout] = results.rollouts()
    path, artifacts = results.rollout_path(rollout.id), results.artifacts(rollout.id)
    assert_whole(rollout, (path / "rollout.json").read_bytes())
    assert_holds(to_atif(artifacts.trace, rollout.id), json.loads((path / "trace.json").read_bytes()))
    for exchange, line in zip(
        artifacts.network, (path / "network.jsonl").read_bytes().splitlines(), strict=True
    ):
        assert_whole(exchange, line)
    assert "+import acme" in artifacts.diff
    assert artifacts.images == {"screenshots/1.png": (path / "screenshots/1.png").read_bytes()}
