"""A plan as a run that has no rollouts yet."""

import os

from firegoat_ci.definitions.hashing import content_hash, data_hash
from firegoat_ci.definitions.plan import Lane, Plan, Target
from firegoat_ci.engine.options import RunOptions
from firegoat_ci.records.run import LaneResult, Preview, Run
from firegoat_ci.redaction import Redactor


def outline(plan: Plan, options: RunOptions, run_id: str, redactor: Redactor) -> Run:
    previews = [Preview(host=host, target=_shown(target, redactor)) for host, target in plan.url_map.items()]
    in_production = {preview.host for preview in previews if preview.target is None}
    return Run(
        id=run_id,
        digest=plan.digest,
        builds=_builds(plan),
        shard=options.shard,
        release=plan.release,
        source=options.source,
        judge_model=plan.judge_model,
        early_stop=options.early_stop,
        previews=previews,
        notes=list(plan.notes),
        skipped=list(plan.skipped),
        lanes=[_lane(lane, in_production, redactor) for lane in plan.lanes],
    )


def _builds(plan: Plan) -> str | None:
    paths = [*plan.packages, *(target.directory for target in plan.url_map.values() if target.directory)]
    return data_hash(list(map(content_hash, paths)))[:16] if paths and plan.lanes else None


def _shown(target: Target, redactor: Redactor) -> str | None:
    if target.directory:
        relative = os.path.relpath(target.directory)
        return target.directory.name if relative.startswith("..") else relative
    return target.url and redactor.text(target.url)


def _lane(lane: Lane, in_production: set[str], redactor: Redactor) -> LaneResult:
    return LaneResult(
        id=lane.id,
        name=lane.name,
        prompt=lane.prompt,
        scenario=lane.scenario,
        competitor=lane.competitor.name if lane.competitor else None,
        harness=lane.agent.harness,
        model=lane.agent.model,
        world=f"{lane.world.name}@{lane.world.version}" if lane.world else None,
        task=redactor.text(lane.task),
        fingerprint=lane.fingerprint,
        check_digests=dict(lane.check_digests),
        cadence=lane.cadence,
        gate=lane.gate,
        must_reach=[name for name in lane.must_reach if name not in in_production],
        planned=lane.slots,
    )
