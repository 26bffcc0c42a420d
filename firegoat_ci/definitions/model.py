"""The definitions as read: defaults and scenarios applied, variables and options not yet."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from firegoat_ci.definitions.plan import (
    AgentSpec,
    Check,
    Competitor,
    Dockerfile,
    Env,
    Hook,
    Limits,
    Target,
)
from firegoat_ci.definitions.schema import FileKeys, GateKeys, PromptStatus
from firegoat_ci.definitions.yaml_file import Document, Keys
from firegoat_ci.errors import Problem
from firegoat_ci.records.run import Cadence


@dataclass(frozen=True)
class Place:
    """Somewhere in a file: where to report a problem, and what its paths are relative to."""

    document: Document
    folder: Path
    keys: Keys = ()

    def __truediv__(self, key: str | int) -> "Place":
        return replace(self, keys=(*self.keys, key))

    def problem(self, message: str) -> Problem:
        return self.document.problem(self.keys, message)

    def report(self, message: str) -> None:
        self.document.problems.append(self.problem(message))

    @property
    def damaged(self) -> bool:
        """Something here was malformed and left out, so what seems to be missing may not be."""
        return any(keys[: len(self.keys)] == self.keys for keys in self.document.dropped)


@dataclass(frozen=True, kw_only=True)
class Variant:
    """A prompt, a scenario or a competitor. It becomes one lane for each of its agents."""

    place: Place = field(compare=False, repr=False)
    # Where each YAML key was last set: the defaults, the prompt or the scenario.
    places: Mapping[str, Place] = field(default_factory=dict, compare=False, repr=False)
    prompt: str = ""  # the prompt's id
    scenario: str | None = None
    competitor: Competitor | None = None
    name: str = ""
    task: str = ""
    end_goal: Check | None = None
    checks: Mapping[str, Check] = field(default_factory=dict)
    checks_off: frozenset[str] = frozenset()  # of the default checks
    agents: tuple[AgentSpec, ...] = (AgentSpec(),)
    scaffold: Path | None = None
    image: str | Dockerfile | None = None
    setup: str | None = None
    snapshot: bool = True
    before_each: Hook | None = None
    after_each: Hook | None = None
    env: Env = field(default_factory=dict)
    shell_variables: tuple[str, ...] = ()
    persona: str = ""
    world: Path | None = None
    world_pin: str | None = None
    must_reach: tuple[str, ...] | None = None
    paths: tuple[str, ...] = ()
    rollouts: int | None = None
    gate: GateKeys | bool | None = None
    concurrency: int | None = None
    timeout_s: float = 900
    max_turns: int | None = None
    max_cost_usd: float | None = None
    limits: Limits = Limits()  # noqa: RUF009 (frozen)
    status: PromptStatus = "active"
    cadence: Cadence = "weekly"

    @property
    def id(self) -> str:
        if self.competitor:
            return f"{self.prompt}~{self.competitor.name}"
        return f"{self.prompt}/{self.scenario}" if self.scenario else self.prompt

    def at(self, key: str) -> Place:
        return self.places.get(key, self.place)


@dataclass(frozen=True, kw_only=True)
class Definitions:
    top: Place = field(compare=False, repr=False)
    keys: FileKeys  # the top-level keys as written
    variants: tuple[Variant, ...]
    url_map: Mapping[str, Target]
    files: tuple[Path, ...]  # the YAML files that were read

    @property
    def base(self) -> Path:
        return self.top.folder

    @property
    def worlds(self) -> Path:
        return self.base / (self.keys.worlds or "worlds")
