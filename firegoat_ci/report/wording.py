"""The plain words and figures that every report shares. Nothing here is escaped for any medium."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import date

from firegoat_ci.gates.tally import gate_slots
from firegoat_ci.records.run import Baseline, Change, Gate, LaneResult, Run
from firegoat_ci.text import count, one_line

UNKNOWN = "–"
MEASURES = {
    "pass_rate": "pass rate",
    "time_s": "time",
    "cost_usd": "cost",
    "errors": "errors",
    "interruptions": "interruptions",
}


def percent(rate: float | None) -> str:
    if rate is None:
        return UNKNOWN
    # Rounding must not turn 199 of 200 into "100%".
    return f"{min(max(rate, 0.01), 0.99) if 0 < rate < 1 else rate:.0%}"


def interval(bounds: tuple[float, float] | None) -> str:
    return f"{min(bounds[0], 0.99) * 100:.0f}–{max(bounds[1], 0.01):.0%}" if bounds else UNKNOWN


def money(usd: float | None) -> str:
    if usd is None:
        return UNKNOWN
    return f"${usd:.3f}" if 0.0005 <= usd < 0.01 else f"${usd:,.2f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds < 9.95:
        return f"{seconds:.{2 if seconds < 0.095 else 1}f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def day(moment: date) -> str:
    return f"{moment.day} {moment:%b %Y}"


def code_parts(text: str) -> list[str]:
    """Plain text and `code` by turns. Blank code is text: left out, it would join its neighbours."""
    return re.split(r"(?<!`)`(?!\s*`)([^`]+)`(?!`)", text)


def figure(measure: str, value: float | None) -> str:
    if value is None:
        return UNKNOWN
    if show := {"pass_rate": percent, "time_s": duration, "cost_usd": money}.get(measure):
        return show(value)
    return f"{round(value, 1):g}"


def delta(change: Change) -> str:
    """Such as "+12s". Empty when it rounds to nothing."""
    gap = abs(change.after - change.before)
    size = f"{gap * 100:.0f} pts" if change.measure == "pass_rate" else figure(change.measure, gap)
    if not any(digit in size for digit in "123456789"):
        return ""
    return ("+" if change.after > change.before else "−") + size


def is_worse(change: Change) -> bool:
    return (change.after < change.before) == (change.measure == "pass_rate")


def change_text(change: Change) -> str:
    before, after = figure(change.measure, change.before), figure(change.measure, change.after)
    return f"{MEASURES[change.measure]} {before} → {after}"


def baseline_line(baseline: Baseline) -> str:
    if not baseline.series:
        return f"No baseline: {baseline.missing_because}"
    against = f"the baseline of {count(baseline.series.graded, 'rollout')}"
    if not baseline.changes:
        return f"Too little is graded to compare with {against}."
    if real := [change_text(change) for change in baseline.changes if change.significant]:
        return f"More than noise against {against}: {', '.join(real)}."
    return f"Within noise of {against}."


def gate_text(gate: Gate, planned: int) -> str:
    slots = gate_slots(gate, planned)
    if not gate.blocking:
        return "not gated"
    rule = "" if gate.rule == "observed" else f", {gate.rule}"
    return f"{gate.passes_needed} of {slots} ({gate.min_pass_rate * 100:.4g}%{rule})"


def caveats(lane: LaneResult) -> list[str]:
    """What a reader must know beside the lane's count of passes."""
    ungraded = [f"{lane.ungraded} ungraded"] if lane.ungraded else []
    return ungraded + (["stopped early"] if lane.stopped_early else [])


def short_reason(lane: LaneResult) -> str:
    """Without the commonest cause, which ends it, for where the causes are listed."""
    return lane.reason.partition(". ")[0].removesuffix(".") + "."


def needs_attention(lane: LaneResult) -> bool:
    return lane.gate.blocking and lane.verdict != "passed"


def worst_first(run: Run) -> list[LaneResult]:
    order = ("failed", "insufficient", "passed")
    return sorted(run.lanes, key=lambda lane: (not lane.gate.blocking, order.index(lane.verdict)))


def lane_titles(run: Run) -> dict[str, str]:
    """By lane id: its name, or its id where lanes share a name."""
    names = Counter(lane.name for lane in run.lanes)
    return {lane.id: lane.name if names[lane.name] == 1 else lane.id for lane in run.lanes}


def some_lanes(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else count(len(names), "lane")


def agent(lane: LaneResult) -> str:
    return " · ".join(filter(None, (lane.harness, lane.model, lane.world)))


def headline(run: Run) -> str:
    gated = [lane for lane in run.lanes if lane.gate.blocking]
    verdicts = Counter(lane.verdict for lane in gated)
    word = {"passed": "Passed", "failed": "Failed", "insufficient": "No verdict"}[run.verdict]
    if not run.lanes:
        return "Nothing to run" if run.verdict == "passed" else f"{word}: nothing ran"
    if not gated:
        return f"{word}: {count(len(run.lanes), 'lane')} reported, none gated"
    number = verdicts[run.verdict]
    if not number:
        return f"{word}: {one_line(run.interrupted or 'the run is incomplete', 100)}"
    if len(gated) == 1:
        who = one_line(gated[0].name, 60)
    else:
        every = "both lanes" if number == 2 else f"all {number} lanes"
        who = every if number == len(gated) else f"{number} of {len(gated)} lanes"
    did = {"passed": "cleared the gate", "failed": "missed the gate", "insufficient": "could not be decided"}
    # "1 of 3 lanes missed the gate" alone would say that the other two cleared it.
    undecided = verdicts["insufficient"] if run.verdict == "failed" else 0
    rest = f", and {undecided} {did['insufficient']}" if undecided else ""
    return f"{word}: {who} {did[run.verdict]}{rest}"


def lane_line(lane: LaneResult) -> str:
    """At most 140 characters, which is what a commit status holds."""
    if lane.verdict == "insufficient" and lane.reason:
        return one_line(lane.reason, 140)
    if lane.graded:
        parts = [f"{lane.passed}/{lane.graded} passed ({percent(lane.pass_rate)})"]
    else:
        parts = ["Nothing graded"]
    if lane.gate.blocking:
        parts.append(f"needs {lane.gate.passes_needed} of {gate_slots(lane.gate, lane.planned)}")
    return ", ".join(parts + caveats(lane))


def totals(run: Run) -> list[str]:
    # A competitor's passes are not ours.
    lanes = [lane for lane in run.lanes if not lane.competitor] or run.lanes
    graded, passed = sum(lane.graded for lane in lanes), sum(lane.passed for lane in lanes)
    parts = [f"{passed:,} of {count(graded, 'rollout')} passed" if graded else "no rollout was graded"]
    if ungraded := sum(lane.ungraded for lane in lanes):
        parts.append(f"{ungraded:,} ungraded")
    if not run.shard and (unrun := sum(lane.planned for lane in lanes) - graded - ungraded):
        parts.append(f"{unrun:,} not run")
    if run.skipped:
        parts.append(f"{count(len(run.skipped), 'lane')} skipped")
    if run.finished_at:
        parts.append(duration((run.finished_at - run.started_at).total_seconds()))
    parts.append("cost unknown" if run.cost_usd is None else money(run.cost_usd))
    if run.release:
        parts.append(f"release {run.release}")
    if run.shard:
        parts.append(f"shard {run.shard[0]} of {run.shard[1]}")
    if run.regraded_from:
        parts.append(f"regraded from {run.regraded_from}")
    return parts
