"""One attempt in a lane, and how it was graded."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from pydantic import Field

from firegoat_ci.errors import FaultKind
from firegoat_ci.records.base import FORMAT_VERSION, Record, now
from firegoat_ci.records.network import Exchange
from firegoat_ci.records.trace import Trace

Status = Literal["pending", "running", "completed", "failed", "cancelled"]
Outcome = Literal["goal_not_met", "check_failed", "succeeded"]
Result = Literal["pass", "fail", "pending", "error", "not_applicable"]
CheckKind = Literal["judge", "run", "tool", "request", "browser", "human", "world"]
# Why the agent stopped. All of these are its own doing, so the rollout is graded.
Ending = Literal[
    "finished", "timeout", "max_turns", "max_cost", "context", "refused", "limit", "sandbox_wrecked"
]

END_GOAL = "end-goal"


class Citation(Record):
    turn: int
    quote: str


class CheckResult(Record):
    slug: str
    kind: CheckKind
    criterion: str  # the sentence, command or pattern that it was graded with
    required: bool
    result: Result
    reason: str  # its first line stands alone, as the cause of a failure
    turns: list[int] = Field(default_factory=list)
    citations: list[Citation] = Field(default_factory=list)
    reviewer: str | None = None  # who decided a `human` check


class Usage(Record):
    """Tokens, with cached ones counted apart from `input_tokens`."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = 0.0  # null once any call had no known price


class Metrics(Record):
    """The agent's own figures. Unknown is null, never 0."""

    time_s: float | None = None
    cost_usd: float | None = None
    errors: int | None = None
    interruptions: int | None = None


class Recommendation(Record):
    """A change to the product or its docs that would have helped the agent."""

    title: str
    detail: str
    turns: list[int] = Field(default_factory=list)


class Friction(Record):
    """A place where the agent lost time."""

    description: str
    turns: list[int] = Field(default_factory=list)


class Rollout(Record):
    format_version: int = FORMAT_VERSION
    id: str  # safe as a folder's name, and unique across shards
    lane: str
    slot: int  # from 0; retries share it
    attempt: int = 1
    status: Status = "pending"
    # Null while a required check waits for a person: the slot is open until then.
    outcome: Outcome | None = None
    fault: FaultKind | None = None
    failure_reason: str | None = None  # of a failed or cancelled rollout
    retried_as: str | None = None
    ending: Ending | None = None
    started_at: datetime = Field(default_factory=now)
    finished_at: datetime | None = None
    score: int | None = None
    grade: str | None = None
    # One line for people: what went wrong. Set when the outcome is not `succeeded`.
    cause: str | None = None
    checks: list[CheckResult] = Field(default_factory=list)
    metrics: Metrics = Field(default_factory=Metrics)
    recommendations: list[Recommendation] = Field(default_factory=list)
    friction: list[Friction] = Field(default_factory=list)
    agent_usage: Usage = Field(default_factory=Usage)
    # The judge, the browser agent and the simulated user.
    judge_usage: Usage = Field(default_factory=Usage)
    reached: list[str] = Field(default_factory=list)  # mapped hosts and packages, by the agent
    reached_in_setup: list[str] = Field(default_factory=list)  # which `must-reach` does not count
    world_requests: int = 0
    world_misses: int = 0
    warnings: list[str] = Field(default_factory=list)  # such as a failed TLS handshake


@dataclass
class Artifacts:
    """The bulky part of a rollout, stored beside its record."""

    trace: Trace
    network: list[Exchange] = field(default_factory=list)
    diff: str = ""
    images: dict[str, bytes] = field(default_factory=dict)  # PNGs, by the paths in `ToolCall.images`
