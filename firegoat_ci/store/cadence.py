"""What is due. A lane runs once in each period of the calendar (UTC), so a late run delays no later one."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING

from firegoat_ci.records.run import Cadence, SkippedLane
from firegoat_ci.store.baseline import Subject, subject
from firegoat_ci.store.history_records import PastRun

if TYPE_CHECKING:
    from firegoat_ci.definitions.plan import Plan

LONGEST_PERIOD = timedelta(days=32)
_DAYS = {"daily": 1, "weekly": 7, "bi-weekly": 14}


def next_due(cadence: Cadence, last_run: datetime) -> date | None:
    """The first day of the period after the run's. Weeks start on Monday."""
    day = last_run.astimezone(UTC).date()
    if cadence == "none":
        return None
    if cadence == "monthly":
        return (day.replace(day=1) + LONGEST_PERIOD).replace(day=1)
    # Day 1 of the ordinals is a Monday, and counting from it keeps fortnights whole across years.
    return day + timedelta(days=_DAYS[cadence] - (day.toordinal() - 1) % _DAYS[cadence])


def due(plan: "Plan", newest_first: Iterable[PastRun], at: datetime) -> "Plan":
    if plan.release:
        return replace(plan, notes=(*plan.notes, "A release runs every lane, due or not."))
    settled: defaultdict[tuple[Subject, str], list[tuple[datetime, int]]] = defaultdict(list)
    for run in newest_first:
        for past in filter(run.settles, run.lanes):
            settled[subject(past), past.fingerprint].append((run.started_at, past.planned))
    lanes, skipped = [], list(plan.skipped)
    for lane in plan.lanes:
        competitor = lane.competitor.name if lane.competitor else None
        runs = settled[(lane.prompt, lane.scenario, competitor), lane.fingerprint]
        # A quick run of two rollouts does not stand in for the weekly fifty.
        ran = next((started for started, slots in runs if slots >= lane.slots), None)
        day = ran and next_due(lane.cadence, ran)
        # Not `gated`: a lane that is not due has earned no green status.
        if lane.cadence == "none":
            skipped.append(SkippedLane(id=lane.id, reason="its cadence is none", gated=False))
        elif day and day > at.astimezone(UTC).date():
            skipped.append(SkippedLane(id=lane.id, reason=f"not due until {day}", gated=False))
        else:
            lanes.append(lane)
    if len(lanes) == len(plan.lanes):
        return plan
    # Shards that disagree on what is due must not merge.
    digest = hashlib.sha256("\n".join([plan.digest, *(lane.id for lane in lanes)]).encode()).hexdigest()
    return replace(plan, lanes=tuple(lanes), skipped=tuple(skipped), digest=digest[: len(plan.digest)])
