"""What callers get. No model here has a field that could hold a secret."""

from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from firegoat_ci.definitions.schema import PromptStatus
from firegoat_ci.records.rollout import CheckKind, Ending, Outcome, Result
from firegoat_ci.records.run import Cadence
from firegoat_ci.records.trace import Phase, Source
from firegoat_ci.server.inputs import Agent, Check, HarnessModel
from firegoat_ci.store.history_records import CardStatus

RunStatus = Literal["pending", "running", "completed", "failed"]
PromptKind = Literal["prompt", "scenario", "competitor"]


class Output(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, from_attributes=True
    )


class Issue(Output):
    path: list[str]
    message: str


class Error(Output):
    error: str = Field(description="For people.")
    message: str
    code: str = Field(description="Such as `UNAUTHORIZED`, `BAD_REQUEST` or `NOT_FOUND`.")
    issues: list[Issue] | None = Field(default=None, description="Only for invalid input.")


class RunStarted(Output):
    run_id: str
    status_url: str
    run_url: str


class Prompt(Output):
    """A scenario or a competitor shows what it inherits."""

    id: str
    kind: PromptKind
    source: Literal["api", "file"] = Field(description="A prompt from the `file` is edited there.")
    parent_prompt_id: str | None
    title: str
    text: str
    end_goal: Check
    checks: dict[str, Check]
    default_checks: bool
    status: PromptStatus
    template_vars: list[str]
    template_defaults: dict[str, str]
    frequency: Cadence
    runs_per_eval: int
    env: list[str] = Field(description="The keys only.")
    setup_command: str | None
    scaffold: str
    login_hints: str
    harness_model: Agent
    timeout_seconds: int
    url: str | None = Field(description="A competitor's site.")
    created_at: datetime | None


class CreatedPrompt(Prompt):
    runs: list[RunStarted] = Field(description="Its first eval.")
    not_started_because: str | None


class Metrics(Output):
    """Unknown is null, never 0."""

    time_s: float | None
    cost_usd: float | None
    errors: int | None
    interruptions: int | None


class Dimension(Output):
    slug: str
    kind: CheckKind
    criterion: str
    required: bool
    result: Result
    reason: str
    turns: list[int]
    reviewer: str | None


class Recommendation(Output):
    title: str
    detail: str
    turns: list[int]


class Friction(Output):
    description: str
    turns: list[int]


class ReportSummary(Output):
    slug: str
    run_id: str
    prompt_id: str
    outcome: Outcome | None = Field(description="Null while a required check waits for a person.")
    score: int | None
    grade: str | None
    cause: str | None
    ending: Ending | None
    metrics: Metrics
    dimensions: list[Dimension]
    recommendations: list[Recommendation]
    friction: list[Friction]
    reached: list[str] = Field(description="The mapped hosts that the agent reached.")
    unreached: list[str] = Field(
        description="The mapped hosts that its task names and the agent never reached. It did not test them."
    )
    warnings: list[str]
    created_at: datetime | None


class Call(Output):
    name: str
    arguments: dict[str, Any]
    output: str
    is_error: bool


class Step(Output):
    number: int
    source: Source
    phase: Phase
    text: str
    calls: list[Call]
    at: datetime | None


class Report(ReportSummary):
    timeline: list[Step] = Field(description="Long text is shortened here, and whole in the trace.")


class Trace(Output):
    run_id: str
    total_turns: int
    turns: list[Step]


class Run(Output):
    id: str
    prompt_id: str
    eval_id: str
    status: RunStatus
    outcome: Outcome | None
    report_slug: str | None
    report: ReportSummary | None
    failure_reason: str | None
    retried_as: str | None
    harness: str
    model: str | None
    run_url: str
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class Credential(Output):
    id: str
    name: str
    created_at: datetime


class Sandbox(Output):
    id: str
    name: str
    image: str | None
    files: list[str]
    created_at: datetime


class Feedback(Output):
    id: str
    message: str
    prompt_id: str | None
    run_id: str | None
    created_at: datetime


class Organization(Output):
    name: str
    harness_model: HarnessModel | None
    run_budget_usd: float | None
    daily_budget_usd: float | None
    spent_today_usd: float


class Comment(Output):
    by: str
    at: datetime
    text: str


class Insight(Output):
    id: str
    title: str
    detail: str
    status: CardStatus
    assignee: str | None
    runs: int = Field(description="How many runs gave this advice.")
    run_ids: list[str] = Field(description="The newest of them.")
    prompt_ids: list[str]
    comments: list[Comment]
    first_seen: datetime
    last_seen: datetime


class Benchmark(Output):
    """One lane's recent runs. Runs with a `urlMap` test a preview, so they are left out."""

    prompt_id: str
    title: str
    scenario: str | None
    competitor: str | None
    harness: str
    model: str | None
    graded: int
    passed: int
    pass_rate: float | None = Field(description="By every required check.")
    interval: list[float] | None = Field(description="95%, by Wilson's method.")
    end_goal_graded: int
    end_goal_met: int
    end_goal_rate: float | None = Field(description="By the end goal alone, as `comparison` is.")
    end_goal_interval: list[float] | None
    mean_time_s: float | None
    mean_cost_usd: float | None
    comparison: str | None = Field(description="A competitor's gap, and whether it is more than noise.")
    last_run_on: date


class Question(Output):
    run_id: str
    prompt_id: str
    slug: str
    kind: CheckKind
    criterion: str
