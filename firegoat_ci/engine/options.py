"""How a front asks the engine for a run, and hears how it goes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from firegoat_ci.definitions.plan import NetworkPolicy
from firegoat_ci.gateway.handler import Handler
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
    hurried: bool = True  # a kill follows a cancel within seconds, as on a CI runner
    source: Source = field(default_factory=Source)
    # The url-map's URLs that a stranger chose, each with the policy that its addresses must pass.
    untrusted: Mapping[str, NetworkPolicy] = field(default_factory=dict)


class Observer(Handler, Protocol):
    """Comes ahead of the url-map in every rollout's chain, so it sees hosts by their production names."""

    def hide(self, secrets: Mapping[str, str]) -> None:
        """Is told the secrets that `before-each` made for a rollout."""


class Listener:
    """Hears nothing. A front overrides what it wants."""

    def status(self, message: str) -> None:
        """Slow work before the rollouts, such as building an image."""

    def started(self, run: Run) -> None: ...

    def rollout_started(self, run: Run, rollout: Rollout) -> None: ...

    def rollout_finished(self, run: Run, rollout: Rollout) -> None:
        """It is on disk, and its lane in `run` counts it."""
