"""Gates over runs that the engine made."""

import json

from projects import Project, rollouts, scripted
from support import firegoat

from firegoat_ci.store.history import History


def test_three_of_three_does_not_clear_a_gate_that_asks_for_fifty(tmp_path, quick_backend_name):
    project = Project(tmp_path, quick_backend_name)
    project.define({"a": scripted("true")}, gate={"min-rollouts": 50})
    run = project.run("--rollouts", "3", exit_code=3)
    assert [rollout["outcome"] for rollout in rollouts(run)] == ["succeeded"] * 3
    assert "3 rollouts cannot clear" in project.stderr and "40 of 50 (80%)" in project.stderr


def test_a_release_that_ran_in_shards_is_in_the_history(tmp_path, quick_backend_name):
    project = Project(tmp_path, quick_backend_name)
    project.define({"a": scripted("true", rollouts=3)})
    for number in (1, 2):
        project.run("--shard", f"{number}/2", "--release", "v1", "--out", f"shards/{number}", exit_code=3)
    merged = json.loads(firegoat("merge", "shards", "--json", cwd=tmp_path).stdout)
    assert (merged["verdict"], merged["lanes"][0]["graded"]) == ("passed", 3)
    assert firegoat("merge", "shards", cwd=tmp_path).returncode == 0
    releases = History(tmp_path / ".firegoat" / "history").releases()
    assert [(past.id, past.verdict) for past in releases] == [(merged["id"], "passed")]
