"""The errors that cross layers. Each front catches `FiregoatError` once, at its top."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


class FiregoatError(Exception):
    """Nothing could run. The message names the cause and what to do next."""

    exit_code = 3


class UsageError(FiregoatError):
    """What was asked for makes no sense, or an input is malformed."""

    exit_code = 2


@dataclass(frozen=True)
class Problem:
    message: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return f"{place}: {self.message}" if place else self.message


class DefinitionError(UsageError):
    """Every problem found in the definitions, at once."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = list(problems)


FaultKind = Literal["setup", "model", "engine", "judge"]


class Fault(Exception):
    """Leaves a rollout ungraded. Only for faults seen from outside the sandbox, never the agent's doing.

    A `passing` fault may not happen again, so the rollout is retried in its slot.
    """

    def __init__(self, kind: FaultKind, reason: str, *, passing: bool) -> None:
        super().__init__(reason)
        self.kind = kind
        self.reason = reason
        self.passing = passing


class BudgetSpent(Exception):
    """The run's budget is used up. The rollout is cancelled, so its slot stays open."""


class CostCapReached(Exception):
    """The agent used up its own `max-cost`. That is its doing, so it is graded."""
