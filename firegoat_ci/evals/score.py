"""Applying a prompt's checks to traces from production."""

import os
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

from firegoat_ci.definitions.hashing import data_hash
from firegoat_ci.definitions.plan import Check, Lane, Plan
from firegoat_ci.errors import UsageError
from firegoat_ci.evals.bench import Bench, left_out, without
from firegoat_ci.evals.traces.files import Recorded
from firegoat_ci.judge.evidence import Evidence, result_of
from firegoat_ci.records.base import now
from firegoat_ci.records.rollout import Artifacts, CheckResult, Metrics, Rollout
from firegoat_ci.records.run import LaneResult, Run, Source
from firegoat_ci.records.trace import Trace
from firegoat_ci.store.results import RunFolder

EVENT = "score"  # the `source.event` of a run made here
TASK = "Whatever the user asks for in the trace."
_NEEDS = {"run": "a sandbox", "browser": "a running app", "world": "a world", "request": "a network log"}


async def score(
    plan: Plan,
    traces: Sequence[Recorded],
    out: Path,
    *,
    skip: Collection[str] = (),
    environ: Mapping[str, str] = os.environ,
) -> tuple[Run, RunFolder]:
    """A run with a rollout for each trace, by the plan's first lane, which must have a slot for each."""
    lane = plan.lanes[0]
    if lane.slots < len(traces):
        raise UsageError(f"{lane.id} was planned with {lane.slots} rollouts, for {len(traces)} traces.")
    (checks,) = without(skip, [lane.checks])
    bench = Bench(plan, out, environ)
    bench.prepare(checks)
    beyond = {check.slug: result for check in checks if (result := beyond_a_trace(check))}

    async def grade_one(slot: int, recorded: Recorded) -> None:
        artifacts = bench.redactor.artifacts(Artifacts(recorded.trace))
        rollout = Rollout(id=f"trace-{slot + 1}", lane=lane.id, slot=slot, metrics=_metrics(artifacts.trace))
        artifacts.trace.add("system", bench.redactor.text(f"Read from {recorded.name}"), phase="check")
        await bench.grade(rollout, checks, Evidence(TASK, artifacts, recorded.ending, bare=True), beyond)
        rollout.finished_at = now()
        bench.folder.add(bench.redactor.rollout(rollout), artifacts)

    series = data_hash([EVENT, lane.fingerprint, sorted(skip)])[: len(lane.fingerprint)]
    run = Run(
        id="", digest=bench.folder.path.name, source=Source(event=EVENT), lanes=[_lane(lane, series, traces)]
    )
    run.notes = ["These are traces from production: no agent ran.", *left_out(skip)]
    run.notes += [
        f"{slug}: {result.reason} `--skip {slug}` scores without it." for slug, result in beyond.items()
    ]
    return await bench.work(run, [partial(grade_one, slot, recorded) for slot, recorded in enumerate(traces)])


def beyond_a_trace(check: Check) -> CheckResult | None:
    if check.kind not in _NEEDS:
        return None
    return result_of(check, "error", f"It cannot be applied to a trace: it needs {_NEEDS[check.kind]}.")


def _lane(lane: Lane, fingerprint: str, traces: Sequence[Recorded]) -> LaneResult:
    harnesses = {recorded.trace.harness for recorded in traces}
    models = {recorded.trace.model for recorded in traces}
    return LaneResult(
        id=lane.id,
        name=lane.name,
        prompt=lane.prompt,
        scenario=lane.scenario,
        harness=harnesses.pop() if len(harnesses) == 1 else "various",
        model=models.pop() if len(models) == 1 else None,
        task=TASK,
        fingerprint=fingerprint,
        cadence="none",
        gate=lane.gate,
        planned=lane.slots,
    )


def _metrics(trace: Trace) -> Metrics:
    times = [turn.at.timestamp() for turn in trace.turns if turn.at]
    # A log does not tell a user's answer from a new request, so interruptions are unknown.
    return Metrics(
        time_s=round(max(times) - min(times), 3) if len(times) > 1 else None,
        errors=sum(call.is_error for _, call in trace.agent_calls()),
    )
