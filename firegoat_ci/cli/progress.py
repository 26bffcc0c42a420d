"""How a run is going, on stderr: a live view on a terminal, and plain lines elsewhere."""

import os
import sys
import time
from typing import TYPE_CHECKING, Self

from firegoat_ci.engine.options import Listener
from firegoat_ci.records.rollout import Rollout
from firegoat_ci.records.run import LaneResult, Run
from firegoat_ci.report import findings, terminal, wording
from firegoat_ci.text import count, one_line

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live
    from rich.text import Text

BAR_WIDTH = 24
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class Progress(Listener):
    def __init__(self) -> None:
        self._live: Live | None = None
        self._run: Run | None = None
        self._status = "Starting"
        self._running: dict[str, str] = {}  # lanes, by rollout id
        self._told: dict[tuple[str, str], int] = {}  # the slot that first had a cause, by lane and cause
        self._began = time.monotonic()

    def __enter__(self) -> Self:
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            from rich.console import Console
            from rich.live import Live

            console = Console(stderr=True, markup=False, highlight=False, emoji=False)
            self._live = Live(
                console=console,
                get_renderable=self._draw,
                transient=True,
                redirect_stdout=False,
                refresh_per_second=8,
            )
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._live.stop()

    def status(self, message: str) -> None:
        self._status = one_line(message)
        if not self._live:
            self._say(self._status)

    def started(self, run: Run) -> None:
        self._run, self._status = run, "Running"
        slots = count(sum(lane.planned for lane in run.lanes), "rollout")
        share = f"shard {run.shard[0]} of {run.shard[1]} of " if run.shard else ""
        where = f", on {run.sandbox}" if run.sandbox else ""
        most = "up to " if run.early_stop else ""
        self._say(f"Run {run.id}: {share}{most}{slots} in {count(len(run.lanes), 'lane')}{where}")
        for note in run.notes:
            self._say(f"Note: {note}")

    def rollout_started(self, run: Run, rollout: Rollout) -> None:
        self._run, self._status = run, "Running"
        self._running[rollout.id] = rollout.lane

    def rollout_finished(self, run: Run, rollout: Rollout) -> None:
        self._run = run
        self._running.pop(rollout.id, None)
        name = f"{rollout.lane} #{rollout.slot + 1}"
        took = "" if rollout.metrics.time_s is None else f" in {wording.duration(rollout.metrics.time_s)}"
        if rollout.outcome == "succeeded":
            line = f"✓ {name} passed{took}"
        elif rollout.outcome:
            line = f"✗ {name} failed{took}"
        else:
            line = f"? {name} {'will be retried' if rollout.retried_as else 'is ungraded'}"
        cause = findings.cause_of(rollout)
        if cause and (rollout.lane, cause) not in self._told:
            self._told[rollout.lane, cause] = rollout.slot
            self._say(f"{line}: {cause}")
        elif not self._live:  # where the bars do not show it
            self._say(f"{line}: same cause as #{self._told[rollout.lane, cause] + 1}" if cause else line)

    def _say(self, line: str) -> None:
        if self._live:
            self._live.console.print(one_line(line, 500), soft_wrap=True)
        else:
            terminal.show([line], err=True)

    def _state(self, lane: LaneResult, running: int) -> str:
        # Any decided lane with slots to go reads as `stopped_early`, even while it carries on.
        stopped = lane.stopped_early and not running and self._run and self._run.early_stop
        parts = {
            f"{lane.passed}/{lane.graded} passed": lane.graded,
            f"{lane.ungraded} ungraded": lane.ungraded,
            f"{running} running": running,
            "stopped early": stopped,
        }
        return ", ".join(text for text, holds in parts.items() if holds) or "waiting"

    def _draw(self) -> "RenderableType":
        """Called from Rich's thread, so it only reads."""
        from rich.console import Group
        from rich.table import Table
        from rich.text import Text

        elapsed = time.monotonic() - self._began
        lanes = list(self._run.lanes) if self._run else []
        running = list(self._running.values())
        room = max(self._live.console.height - 4, 1) if self._live else 1
        shown = lanes if len(lanes) <= room else sorted(lanes, key=lambda x: x.id not in running)[:room]
        grid = Table.grid(padding=(0, 2))
        for lane in shown:
            busy = running.count(lane.id)
            grid.add_row(Text(one_line(lane.id, 50)), _bar(lane, busy), Text(self._state(lane, busy), "dim"))
        facts = [wording.duration(elapsed)]
        if self._run:
            done = sum(lane.graded + lane.ungraded for lane in lanes)
            total = sum(lane.planned for lane in lanes)
            facts = [f"{done} of {total} done", *facts, wording.money(self._run.cost_usd)]
        spinner = SPINNER[int(elapsed * 8) % len(SPINNER)]
        return Group(grid, Text.assemble((spinner, "cyan"), f" {self._status}  ", (" · ".join(facts), "dim")))


def _bar(lane: LaneResult, running: int) -> "Text":
    from rich.text import Text

    width = min(lane.planned, BAR_WIDTH)
    parts = [(lane.passed, "■", "green"), (lane.graded - lane.passed, "✗", "red")]
    parts += [(lane.ungraded, "?", "yellow"), (running, "□", "cyan"), (lane.planned, "·", "dim")]
    bar, slots = Text(), 0
    for number, mark, style in parts:
        slots = min(slots + number, lane.planned)
        bar.append(mark * (round(slots * width / lane.planned) - len(bar)), style)
    return bar
