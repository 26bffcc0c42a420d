"""The process that runs rollouts, so that the engine's work never holds up an answer of the API.

It reads its settings from stdin, and stops when that closes, as it does however the server ends.
"""

import asyncio
import logging
import os
import shutil
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

from filelock import FileLock

from firegoat_ci.records.base import now
from firegoat_ci.server import cadence, queue, results
from firegoat_ci.server.execution import Execution, scratch_root
from firegoat_ci.server.settings import Settings
from firegoat_ci.server.state import Caller, State

_POLL_S = 0.05
_SUM_UP_S = 0.5
_CADENCE_S = 60


async def work(state: State) -> None:
    stopping, loop = asyncio.Event(), asyncio.get_running_loop()

    def stop() -> None:
        loop.remove_reader(sys.stdin)
        stopping.set()

    loop.add_reader(sys.stdin, stop)
    loop.add_signal_handler(signal.SIGTERM, stop)
    for row in queue.running(state.db):
        Execution(state, row, stopping).recover()
    shutil.rmtree(scratch_root(state), ignore_errors=True)

    in_progress: set[asyncio.Task[None]] = set()
    # If a task fails, as on a full disk, so does the process, and the next one recovers its runs.
    async with asyncio.TaskGroup() as group:
        every_org, stale = "SELECT id FROM orgs", "SELECT DISTINCT org FROM evals WHERE stale > 0"
        group.create_task(_chore(state, stopping, _SUM_UP_S, stale, results.sum_up))
        group.create_task(
            _chore(state, stopping, _CADENCE_S, every_org, lambda c: cadence.request_due(c, now()))
        )
        while not await _stops_within(stopping, _POLL_S):
            while len(in_progress) < state.settings.concurrency and (claimed := queue.claim(state)):
                in_progress.add(task := group.create_task(Execution(state, claimed, stopping).run()))
                task.add_done_callback(in_progress.discard)


async def _chore(
    state: State, stopping: asyncio.Event, period_s: float, orgs: str, chore: Callable[[Caller], None]
) -> None:
    while True:
        for (org,) in state.db.all(orgs):
            try:
                await asyncio.to_thread(chore, Caller(state, org))
            except Exception:
                logging.getLogger(__name__).exception("A chore of the server failed")
        if await _stops_within(stopping, period_s):
            return


async def _stops_within(stopping: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(stopping.wait(), seconds)
    return stopping.is_set()


def main() -> None:
    settings = Settings.model_validate_json(sys.stdin.buffer.readline())
    # The worker of a server that was killed may still be clearing up.
    with FileLock(settings.data / "worker.lock"):
        asyncio.run(work(State(settings, os.environ)))


if __name__ == "__main__":
    main()
