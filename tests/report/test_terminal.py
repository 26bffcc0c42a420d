import contextlib
import json
import os
import pty
import re
import subprocess
import sys

import click
import pytest
import samples
from samples import HOSTILE, lane, run
from support import ROOT, firegoat

from firegoat_ci.cli.finish import finish
from firegoat_ci.cli.progress import Progress
from firegoat_ci.report import comparing, terminal


def play(made):
    with Progress() as progress:
        progress.status(f"::set-output {HOSTILE}")
        progress.started(made)
        for rollout in made.lanes[0].rollouts:
            progress.rollout_started(made, rollout)
            progress.rollout_finished(made, rollout)


def hostile_run():
    return run(
        lane(
            "a",
            "PFFU",
            planned=5,
            name=HOSTILE,
            rollouts={"cause": HOSTILE, "quote": "::warning::##teamcity[x]"},
        )
    )


def test_a_failing_lane_says_why_and_where(tmp_path, capsys):
    made = run(lane("quickstart", "PFFFP"), lane("fine"))
    folder = samples.saved(made, tmp_path)
    with pytest.raises(SystemExit, match="1"):
        finish(made, folder, as_json=False)
    out = capsys.readouterr().out
    assert f"✗ quickstart: {samples.CAUSE} (3 rollouts)" in out
    assert os.path.isfile(re.search(r"See turn 4 of (.+)", out)[1])
    assert {"run.json", "summary.md", "junit.xml", "report.html"} < set(os.listdir(folder.path))


def test_a_log_holds_no_escape_or_workflow_command(tmp_path, capsys):
    made = hostile_run()
    play(made)
    with pytest.raises(SystemExit):
        finish(made, samples.saved(made, tmp_path), as_json=True)
    out, err = capsys.readouterr()
    assert json.loads(out)["lanes"][0]["name"] == HOSTILE
    assert "✓ a #1 passed" in err and "? a #4 is ungraded: The model's API answered 529" in err
    assert re.search(r"a #3 failed in .*: same cause as #2\n", err)
    assert not re.search(r"^\s*::|##\w*\[|\x1b|\r", out + err, re.MULTILINE)


def test_a_terminal_gets_a_live_view_and_no_markup():
    ours, theirs = pty.openpty()
    script = "from report.test_terminal import *; play(hostile_run())"
    env = {**os.environ, "TERM": "xterm", "PYTHONPATH": str(ROOT / "tests")}
    with subprocess.Popen([sys.executable, "-c", script], stderr=theirs, env=env) as process:
        os.close(theirs)
        seen = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                seen += chunk
    os.close(ours)
    assert process.returncode == 0
    assert b"4 of 5 done" in seen and b" [bold]red[/bold]" in seen
    assert b"stopped early" not in seen  # it is decided, but early stopping is off


def test_a_narrow_terminal_loses_metrics_and_a_log_does_not(tmp_path, monkeypatch, capsys):
    def heading():
        terminal.show(terminal.summary(run(lane("quickstart")), tmp_path))
        return click.unstyle(capsys.readouterr().out).splitlines()[1]

    monkeypatch.setenv("COLUMNS", "80")
    assert heading().endswith("Interruptions")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert heading().endswith("Errors")


def test_reports_import_no_heavy_library():
    script = "import sys, firegoat_ci.cli.finish, firegoat_ci.cli.progress; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"rich", "jinja2", "markdown_it"} & set(modules)


def test_compare_two_runs(tmp_path):
    before = run(lane("a", "P" * 12), lane("b", "PPPPP"), lane("c"), lane("gone"))
    after = run(lane("a", "PPP" + "F" * 9), lane("b", "PPPPF"), lane("c", fingerprint="other"), day=1)
    for made in (before, after):
        samples.saved(made, tmp_path / "firegoat-results")
    out = firegoat("compare", before.id, "latest", cwd=tmp_path).stdout
    assert "A passes more often than B, by more than noise." in out
    assert "Too close to call: with 5 and 5 rollouts, 20 points may be noise." in out
    assert "Not compared: the task" in out and "gone is only in A." in out
    alone = firegoat("compare", cwd=tmp_path)
    assert alone.returncode == 2 and "no competitor" in alone.stderr


def test_unlike_lanes_are_not_compared():
    def said(other, **fields):
        [pair], _ = comparing.between_runs(run(lane("a", "F" * 8)), run(other, **fields))
        return pair.statement

    codex = lane("a", "P" * 8, harness="codex", fingerprint="other")
    assert said(codex).startswith("B passes more often")
    assert said(codex, judge_model="lenient").startswith("Not compared")
    for rollout in codex.rollouts:
        rollout.checks[1].required = False
    assert said(codex).startswith("Not compared")
    assert said(lane("a", "FHH")) == "Not compared: a person has yet to review 2 rollouts."


def test_a_competitor_gains_nothing_from_checks_that_only_we_have():
    [pair] = comparing.within_run(run(lane("a", "C" * 8), lane("a~rival", "P" * 8)))
    assert (pair.title, pair.a.lane.passed) == ("a, by the end goal alone", 8)
    assert not pair.changes[0].significant


def test_compare_with_competitors(tmp_path):
    made = run(lane("a", "F" * 8), lane("a~rival", "P" * 8), lane("a~down", "UU"))
    samples.saved(made, tmp_path / "firegoat-results")
    rival, down = json.loads(firegoat("compare", "--json", cwd=tmp_path).stdout)["pairs"]
    assert rival["statement"].startswith("rival passes more often than a")
    assert rival["b"]["interval"] == pytest.approx([0.6756, 1], abs=1e-4)
    assert down["statement"] == "Nothing to compare: down has no graded rollout."
