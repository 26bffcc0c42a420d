"""What the engine runs: definitions with defaults, scenarios, variables and options all applied.

Paths are absolute. Only `Plan.secrets` holds a secret's value; everything else names it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from firegoat_ci.records.rollout import CheckKind
from firegoat_ci.records.run import Cadence, Gate, SkippedLane

DEFAULT_MODEL = "claude-sonnet-5-6"


@dataclass(frozen=True)
class Secret:
    """The value of this variable in the caller's environment."""

    name: str


Env = Mapping[str, str | Secret]


@dataclass(frozen=True, kw_only=True)
class Check:
    kind: ClassVar[CheckKind]
    slug: str
    criterion: str  # the sentence, command, tool name or pattern, as written
    required: bool = True


@dataclass(frozen=True, kw_only=True)
class JudgeCheck(Check):
    kind = "judge"
    default: bool = False  # one of the default checks, which alone may be `not_applicable`


@dataclass(frozen=True, kw_only=True)
class Apart:
    """A check's own sandbox, which gets nothing of the agent's but the `carried` paths."""

    image: "str | Dockerfile"
    workdir: str
    limits: "Limits"
    carried: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class RunCheck(Check):
    kind = "run"
    apart: Apart | None = None
    files: Path | None = None  # a folder whose contents are laid over the workspace first
    env: Env | None = None  # if set, even empty, it runs in a fresh sandbox on a copy of the workspace
    timeout_s: float = 300


@dataclass(frozen=True, kw_only=True)
class ToolCheck(Check):
    kind = "tool"


@dataclass(frozen=True, kw_only=True)
class RequestCheck(Check):
    kind = "request"
    method: str  # upper case, or `*`
    host: str  # lower case; `*` matches any run of characters
    path: str  # starts with `/`; `*` matches any run of characters
    status: str | None = None  # three characters, such as `201` or `2xx`
    never: bool = False


@dataclass(frozen=True, kw_only=True)
class BrowserCheck(Check):
    kind = "browser"
    url: str


@dataclass(frozen=True, kw_only=True)
class HumanCheck(Check):
    kind = "human"


@dataclass(frozen=True, kw_only=True)
class WorldCheck(Check):
    """`{world: COLLECTION, where: {FIELD: VALUE}, count: N}`, on the world's final state."""

    kind = "world"
    collection: str
    where: Mapping[str, Any] = field(default_factory=dict)
    count: int | None = None  # exactly this many; at least one if unset


@dataclass(frozen=True, kw_only=True)
class AgentSpec:
    harness: str = "builtin"
    model: str | None = DEFAULT_MODEL  # null only for a `command` agent with no model
    version: str | None = None  # of a vendor's binary
    run: str | None = None  # a `command` agent's script
    resume: str | None = None  # the script that hands a `command` agent the user's answer
    files: Path | None = None  # a folder that a `command` agent finds at `$FIREGOAT_AGENT_DIR`
    mcp_servers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    skills: tuple[Path, ...] = ()  # folders, each with a SKILL.md


@dataclass(frozen=True)
class Dockerfile:
    path: Path  # its folder is the build's context


@dataclass(frozen=True)
class Hook:
    run: str
    env: Env = field(default_factory=dict)


@dataclass(frozen=True)
class Limits:
    memory_bytes: int = 4 << 30
    disk_bytes: int = 4 << 30
    processes: int = 1024


@dataclass(frozen=True)
class WorldRef:
    name: str
    path: Path
    version: str  # a hash of the folder's content


@dataclass(frozen=True)
class Competitor:
    name: str
    url: str
    rewrite: bool  # the lane's task and end goal are still the parent's, for a model to rewrite


@dataclass(frozen=True, kw_only=True)
class Lane:
    id: str
    name: str
    prompt: str  # the prompt's id
    scenario: str | None = None
    competitor: Competitor | None = None
    task: str
    agent: AgentSpec = AgentSpec()
    checks: tuple[Check, ...]  # the end goal, then the default checks, then the user's own
    scaffold: Path | None = None
    image: str | Dockerfile | None = None
    workdir: str = "/workspace"
    setup: str | None = None
    snapshot: bool = True
    before_each: Hook | None = None
    after_each: Hook | None = None
    env: Env = field(default_factory=dict)
    persona: str = ""
    world: WorldRef | None = None
    must_reach: tuple[str, ...] = ()
    slots: int = 5  # those that are run; a larger `min_rollouts` adds open ones to the gate
    gate: Gate
    concurrency: int | None = None
    timeout_s: float = 900
    max_turns: int | None = None
    max_cost_usd: float | None = None
    limits: Limits = Limits()
    cadence: Cadence = "weekly"
    fingerprint: str
    check_digests: Mapping[str, str] = field(default_factory=dict)  # see `LaneResult`


@dataclass(frozen=True, kw_only=True)
class Target:
    """Where a production hostname leads: exactly one of `url`, `directory` and `deployment`."""

    url: str | None = None
    directory: Path | None = None
    # The Action replaces this with a `url`. Left as it is, production is tested.
    deployment: str | None = None
    paths: tuple[str, ...] = ()
    headers: Env = field(default_factory=dict)


@dataclass(frozen=True)
class NetworkPolicy:
    allow: tuple[str, ...] = ()  # HOST:PORT, where HOST may start with `*.`
    internet: bool = True


@dataclass(frozen=True, kw_only=True)
class Plan:
    lanes: tuple[Lane, ...]
    skipped: tuple[SkippedLane, ...] = ()
    url_map: Mapping[str, Target] = field(default_factory=dict)
    packages: tuple[Path, ...] = ()
    network: NetworkPolicy = NetworkPolicy()
    judge_model: str = DEFAULT_MODEL
    redact: tuple[str, ...] = ()  # extra regular expressions
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    concurrency: int = 4
    budget_usd: float | None = 25
    release: str | None = None
    notes: tuple[str, ...] = ()  # said at the start, and kept in the report
    digest: str  # see `Run.digest`

    def values(self, env: Env) -> dict[str, str]:
        return {key: self.secrets[v.name] if isinstance(v, Secret) else v for key, v in env.items()}
