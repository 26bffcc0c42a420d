"""How a front asks the engine for a run, and hears how it goes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from firegoat_ci.records.rollout import Rollout
from firegoat_ci.records.run import Run, Source

SandboxChoice = Literal["auto", "docker", "bubblewrap"]


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    out: Path = Path("firegoat-results")
    sandbox: SandboxChoice = "auto"
    early_stop: bool = False
    shard: tuple[int, int] | None = None
    resume: str | None = None  # a run's id under `out`, or its folder
    run_id: str | None = None  # for a front that must know it beforehand
    source: Source = field(default_factory=Source)
    # What `localhost` means in a url-map, where that is not this process's own loopback.
    localhost: str | None = None


class Listener:
    """Hears nothing. A front overrides what it wants."""

    def status(self, message: str) -> None:
        """Slow work before the rollouts, such as building an image."""

    def started(self, run: Run) -> None: ...

    def rollout_started(self, run: Run, rollout: Rollout) -> None: ...

    def rollout_finished(self, run: Run, rollout: Rollout) -> None:
        """It is on disk, and its lane in `run` counts it."""
