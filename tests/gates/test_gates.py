import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import firegoat

from firegoat_ci.errors import UsageError
from firegoat_ci.gates.statistics import fisher_p, wilson
from firegoat_ci.gates.tally import keep_count, run_verdict, tally_lane
from firegoat_ci.gates.thresholds import gate_for
from firegoat_ci.records.rollout import Artifacts, Rollout
from firegoat_ci.records.run import LaneResult, Run
from firegoat_ci.records.trace import Trace
from firegoat_ci.store.merge import merge
from firegoat_ci.store.results import RunFolder

KINDS = {"P": "succeeded", "F": "goal_not_met", "H": None, "U": None}


def lane(slots=4, rate=0.75, least=None, blocking=True, **more):
    gate = gate_for(rate, least or slots, slots, blocking=blocking)
    names = dict.fromkeys(["id", "name", "prompt", "harness", "task", "fingerprint"], "a")
    return LaneResult(**names, gate=gate, planned=slots, **more)


def rollout(slot, kind, time=0, **more):
    status, at = "failed" if kind == "U" else "completed", datetime.fromtimestamp(time, UTC)
    return Rollout(
        id=f"{slot}-{time}", lane="a", slot=slot, status=status, outcome=KINDS[kind], started_at=at, **more
    )


def test_thresholds_and_statistics():
    assert gate_for(0.07, 100, 100).passes_needed == 7  # 0.07 * 100 is above 7 in floats
    strict = gate_for(0.8, 50, 50, "strict").passes_needed
    assert wilson(strict - 1, 50)[0] < 0.8 <= wilson(strict, 50)[0]
    assert gate_for(0.8, 10, 10, "tolerant").passes_needed == 6
    with pytest.raises(UsageError, match="at least 16 rollouts"):
        gate_for(0.8, 15, 15, "strict")
    with pytest.raises(UsageError, match="No result can fail"):
        gate_for(0.8, 1, 1, "tolerant")
    assert wilson(8, 10) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert fisher_p(1, 10, 11, 14) == pytest.approx(0.002759, abs=1e-6)


@pytest.mark.parametrize(
    ("kinds", "verdict"),
    [("PPPF", "passed"), ("FF", "failed"), *((k, "insufficient") for k in ("", "PPP", "PPPH", "UUUU"))],
)
def test_verdicts(kinds, verdict):
    result = tally_lane(lane(), [rollout(slot, kind) for slot, kind in enumerate(kinds)])
    assert (result.verdict, result.stopped_early) == (verdict, kinds == "FF")


def test_slots_beyond_the_planned_rollouts_stay_open():
    few = lane(10, 0.8).model_copy(update={"planned": 3})
    results = [tally_lane(few, map(rollout, range(3), kinds)) for kinds in ("PPP", "PFF", "FFF")]
    assert [result.verdict for result in results] == ["insufficient", "insufficient", "failed"]
    assert results[0].reason == "3 of 3 passed; the gate needs 10 graded rollouts."


def test_nothing_untested_is_green():
    reaching = lane(1, must_reach=["docs.acme.com"])
    missed = tally_lane(reaching, [rollout(0, "P")])
    assert missed.verdict == "insufficient" and "reached docs.acme.com" in missed.reason
    assert tally_lane(reaching, [rollout(0, "P", reached=["docs.acme.com"])]).verdict == "passed"
    ungated = [run_verdict([tally_lane(lane(blocking=False), [rollout(0, kind)])]) for kind in "UF"]
    assert ungated == ["insufficient", "passed"]


@given(
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from("PPPFHU"))), st.integers(1, 10), st.integers(1, 6)
)
def test_a_verdict_never_changes_with_more_results(results, tenths, least):
    rollouts = [rollout(slot, kind, time) for time, (slot, kind) in enumerate(results)]
    gated = lane(6, tenths / 10, least)
    final = tally_lane(gated, rollouts)
    for seen in range(len(rollouts)):
        assert tally_lane(gated, rollouts[:seen]).verdict in ("insufficient", final.verdict)
    assert tally_lane(gated, rollouts[::-1] * 2) == final


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from("PPPFHU"), st.booleans())), st.integers(1, 10))
def test_a_running_count_agrees_with_the_tally(results, tenths):
    running, rollouts = tally_lane(lane(6, tenths / 10, 3, must_reach=["docs"]), []), []
    for time, (slot, kind, reached) in enumerate(results):
        attempt = 1 + sum(earlier.slot == slot for earlier in rollouts)
        rollouts.append(rollout(slot, kind, time, attempt=attempt, reached=["docs"] * reached))
        running = keep_count(running, rollouts[-1])
        counts = {"verdict", "graded", "passed", "ungraded", "reached"}
        assert running.model_dump(include=counts) == tally_lane(running, rollouts).model_dump(include=counts)


def shard(path, number, rollouts, digest="d"):
    folder = RunFolder(path)
    folder.save(Run(id=path.name, digest=digest, shard=(number, 2), lanes=[lane(4, 0.5, 2)]))
    for each in rollouts:
        folder.add(each, Artifacts(Trace(harness="command")))
    return path


def test_merge(tmp_path):
    good = shard(tmp_path / "good", 1, [rollout(0, "P"), rollout(2, "P")])
    lost, _ = merge([good, good], tmp_path / "out")
    assert (lost.verdict, lost.lanes[0].graded) == ("insufficient", 2)
    assert lost.interrupted.startswith("Lost shard 2 of 2.")
    with pytest.raises(UsageError, match="other definitions"):
        merge([good, shard(tmp_path / "other", 2, [], "e")], tmp_path / "out")
    shard(tmp_path / "all/1", 1, [rollout(0, "F"), rollout(2, "P")])
    shard(tmp_path / "all/2", 2, [rollout(1, "F"), rollout(3, "F")])
    shard(tmp_path / "all/2-again", 2, [rollout(1, "P", 9), rollout(3, "P", 9)])
    result = firegoat("merge", "all", "--json", cwd=tmp_path)
    assert (result.returncode, json.loads(result.stdout)["lanes"][0]["passed"]) == (1, 1)
