"""A run: every rollout of one invocation, by lane. This is `run.json`."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from firegoat_ci.records.base import FORMAT_VERSION, Record, now
from firegoat_ci.records.rollout import Rollout

Verdict = Literal["passed", "failed", "insufficient"]
Rule = Literal["observed", "strict", "tolerant"]
Cadence = Literal["daily", "weekly", "bi-weekly", "monthly", "none"]

EXIT_CODES: dict[Verdict, int] = {"passed": 0, "failed": 1, "insufficient": 3}


class Gate(Record):
    """A lane's thresholds, resolved before the run so that the verdict needs only counts."""

    min_pass_rate: float  # for display: `passes_needed` came from the exact fraction
    min_rollouts: int
    rule: Rule = "observed"
    passes_needed: int
    blocking: bool = True  # false for `gate: false` and for competitors


class LaneResult(Record):
    id: str
    name: str
    prompt: str  # the prompt's id
    scenario: str | None = None
    competitor: str | None = None
    harness: str
    model: str | None = None
    world: str | None = None  # NAME@VERSION
    task: str  # what the agent was asked
    fingerprint: str
    # By slug: all that a `run` or `browser` check says, files included. A regrade looks for changes.
    check_digests: dict[str, str] = Field(default_factory=dict)
    cadence: Cadence = "weekly"
    gate: Gate
    must_reach: list[str] = Field(default_factory=list)
    planned: int  # its slots, over all shards

    # The rest follows from `rollouts`: see `gates.tally`.
    verdict: Verdict = "insufficient"
    reason: str = ""  # one line: why this verdict
    graded: int = 0
    passed: int = 0
    ungraded: int = 0  # slots that were tried and have no grade
    pass_rate: float | None = None
    interval: tuple[float, float] | None = None
    stopped_early: bool = False
    reached: dict[str, int] = Field(default_factory=dict)  # graded rollouts, by mapped host or package
    rollouts: list[Rollout] = Field(default_factory=list)


class SkippedLane(Record):
    id: str
    reason: str
    gated: bool


class Preview(Record):
    host: str
    # The URL or directory. Null where production was tested, because no deployment applied.
    target: str | None


class Source(Record):
    """The commit under test."""

    repository: str | None = None
    commit: str | None = None
    branch: str | None = None
    pull_request: int | None = None
    event: str | None = None
    url: str | None = None  # of the CI job


class Series(Record):
    """A summary of one lane's graded rollouts. Metrics are means."""

    graded: int
    passed: int
    time_s: float | None = None
    cost_usd: float | None = None
    errors: float | None = None
    interruptions: float | None = None


class Change(Record):
    """One measure of a lane, against its baseline."""

    measure: Literal["pass_rate", "time_s", "cost_usd", "errors", "interruptions"]
    before: float
    after: float
    significant: bool  # more than noise


class Baseline(Record):
    series: Series | None = None
    changes: list[Change] = Field(default_factory=list)
    missing_because: str | None = None  # set where `series` is null


class Run(Record):
    format_version: int = FORMAT_VERSION
    id: str  # sorts by time
    verdict: Verdict = "insufficient"
    started_at: datetime = Field(default_factory=now)
    finished_at: datetime | None = None
    # Equal for runs of the same lanes, gates and previews: only those merge or resume.
    digest: str
    builds: str | None = None  # a hash of the `packages` and the url-map's directories, which a resume needs
    shard: tuple[int, int] | None = None  # I (from 1) of N
    release: str | None = None
    regraded_from: str | None = None
    source: Source = Field(default_factory=Source)
    sandbox: str | None = None
    judge_model: str | None = None
    early_stop: bool = False
    budget_usd: float | None = None
    cost_usd: float | None = 0.0  # agents, judge and retries
    # Why it ended before its lanes did: a cancel, the budget, a lost shard.
    interrupted: str | None = None
    previews: list[Preview] = Field(default_factory=list)
    packages: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)  # one line each, for every report
    skipped: list[SkippedLane] = Field(default_factory=list)
    baselines: dict[str, Baseline] = Field(default_factory=dict)  # by lane id; empty with no history
    lanes: list[LaneResult] = Field(default_factory=list)

    def all_rollouts(self) -> list[Rollout]:
        return [rollout for lane in self.lanes for rollout in lane.rollouts]
