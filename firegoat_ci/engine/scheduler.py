"""Runs the open slots of every lane, interleaved, and starts none that cannot change a verdict."""

import asyncio
import re
import secrets
from collections import Counter, deque
from dataclasses import dataclass, field

from firegoat_ci.definitions.plan import Lane
from firegoat_ci.engine.options import Listener
from firegoat_ci.engine.resources import Resources
from firegoat_ci.engine.rollout import run_rollout
from firegoat_ci.engine.setup import LaneSetup
from firegoat_ci.gates.tally import gate_slots, keep_count
from firegoat_ci.records.rollout import Rollout
from firegoat_ci.records.run import LaneResult, Run
from firegoat_ci.store.results import RunFolder

RETRIES = 2
# After this many slots in a row end ungraded, the fault is not a passing one.
GIVE_UP_AFTER = 10


@dataclass
class _Queue:
    index: int  # in the run's lanes
    lane: Lane
    slots: deque[int]
    earlier_tries: Counter[int]  # by slot, before a resume
    setup: LaneSetup = field(default_factory=LaneSetup)
    in_flight: int = 0
    started: int = 0
    ungraded_in_a_row: int = 0


class Scheduler:
    def __init__(self, resources: Resources, run: Run, folder: RunFolder, listener: Listener) -> None:
        self._resources = resources
        self._run = run
        self._folder = folder
        self._listener = listener
        self._stopping = False
        self._queues = [
            _Queue(index, lane, _open_slots(run, index), Counter(r.slot for r in run.lanes[index].rollouts))
            for index, lane in enumerate(resources.plan.lanes)
        ]

    async def run(self) -> None:
        """On a cancel, it returns once every rollout in flight has its record on disk."""
        tasks: set[asyncio.Task[None]] = set()
        try:
            while True:
                while len(tasks) < self._resources.plan.concurrency and (queue := self._next()):
                    queue.in_flight += 1
                    queue.started += 1
                    tasks.add(asyncio.create_task(self._fill(queue, queue.slots.popleft())))
                if not tasks:
                    return
                done, tasks = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    task.result()
        finally:
            self._stopping = True
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _next(self) -> _Queue | None:
        if self._resources.budget.exhausted:
            return None
        ready = (queue for queue in self._queues if queue.slots and queue.in_flight < self._room(queue))
        return min(ready, key=lambda queue: (queue.in_flight, queue.started), default=None)

    def _room(self, queue: _Queue) -> int:
        """How many of the lane's rollouts may be in flight."""
        if queue.ungraded_in_a_row >= GIVE_UP_AFTER:
            return 0
        room = queue.lane.concurrency or queue.lane.slots
        return min(room, _useful(self._run.lanes[queue.index])) if self._run.early_stop else room

    async def _fill(self, queue: _Queue, slot: int) -> None:
        earlier = queue.earlier_tries[slot]
        rollout_id = _new_id(queue.lane, slot)
        for retry in range(RETRIES + 1):
            begun = Rollout(
                id=rollout_id, lane=queue.lane.id, slot=slot, attempt=earlier + retry + 1, status="running"
            )
            self._listener.rollout_started(self._run, begun)
            finished = await run_rollout(self._resources, queue.lane, queue.setup, begun)
            again = finished.worth_retrying and retry < RETRIES and not self._stopping
            if again:
                rollout_id = finished.rollout.retried_as = _new_id(queue.lane, slot)
            self._folder.add(finished.rollout, finished.artifacts)
            self._count(queue, finished.rollout)
            if not again:
                break
        queue.in_flight -= 1

    def _count(self, queue: _Queue, rollout: Rollout) -> None:
        run, lane = self._run, self._run.lanes[queue.index]
        run.lanes[queue.index] = keep_count(lane, rollout)
        run.cost_usd = self._resources.budget.spent_usd
        if not rollout.retried_as:
            queue.ungraded_in_a_row = queue.ungraded_in_a_row + 1 if rollout.status == "failed" else 0
            if queue.ungraded_in_a_row == GIVE_UP_AFTER and queue.slots:
                run.notes.append(f"{lane.id} was given up after {GIVE_UP_AFTER} ungraded rollouts in a row.")
        self._listener.rollout_finished(run, rollout)


def _open_slots(run: Run, index: int) -> deque[int]:
    lane = run.lanes[index]
    filled = {rollout.slot for rollout in lane.rollouts if rollout.status == "completed"}
    number, shards = run.shard or (1, 1)
    # Each lane begins where the one before ended, so that small lanes spread over the shards too.
    first = sum(before.planned for before in run.lanes[:index])
    own = (slot for slot in range(lane.planned) if (first + slot) % shards == number - 1)
    return deque(slot for slot in own if slot not in filled)


def _useful(lane: LaneResult) -> int:
    """How many more results would decide the lane, if they go the way that its results have so far."""
    if not lane.gate.blocking:
        # It is there for its rate, which stopping early would bias.
        return lane.planned
    if lane.verdict != "insufficient":
        return 0
    failures, gate = lane.graded - lane.passed, lane.gate
    to_fail = gate_slots(gate, lane.planned) - gate.passes_needed + 1 - failures
    to_pass = max(gate.passes_needed - lane.passed, gate.min_rollouts - lane.graded)
    # A lane with too few rollouts for its gate is never decided, and still runs them all.
    return max(1, to_fail if failures > lane.passed else to_pass)


def _new_id(lane: Lane, slot: int) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "-", lane.id).strip("-")[:60]
    return f"{name}-{slot + 1}-{secrets.token_hex(3)}"
