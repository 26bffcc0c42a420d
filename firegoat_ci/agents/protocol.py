"""What a harness offers the engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from firegoat_ci.definitions.plan import AgentSpec
from firegoat_ci.records.rollout import Ending
from firegoat_ci.records.trace import Trace
from firegoat_ci.redaction import Redactor
from firegoat_ci.sandbox.protocol import Sandbox, SharedFolder

if TYPE_CHECKING:
    from firegoat_ci.models.budget import Meter
    from firegoat_ci.models.client import Models


@dataclass(frozen=True)
class ModelAccess:
    """How a process in the sandbox reaches its pinned model, through the model proxy."""

    url: str  # with no `/v1`
    token: str


@dataclass(frozen=True, kw_only=True)
class Assignment:
    """All that an agent has for one rollout."""

    spec: AgentSpec
    sandbox: Sandbox
    env: Mapping[str, str]
    trace: Trace  # it adds its turns as they happen, so that a time-out loses none
    max_turns: int | None
    redactor: Redactor  # for text that it must cut; the engine redacts the whole trace afterwards
    models: "Models"  # for a harness that runs outside the sandbox
    meter: "Meter"
    access: ModelAccess | None  # for one that runs inside
    shared: Sequence[SharedFolder] = ()  # as its `prepare` returned them


@dataclass(frozen=True)
class Stop:
    ending: Ending
    said: str = ""  # its closing words, which may be a question


class Agent(Protocol):
    can_resume: bool

    async def tell(self, message: str) -> Stop:
        """Works on the task, or on the user's answer, until it stops. The caller traces `message`.

        Cancelling it kills its running command. May raise `Fault`, `BudgetSpent` or `SandboxDied`.
        """

    async def close(self) -> None:
        """Lets go of what it holds. Servers that it left running stay up for the checks."""


class Harness(Protocol):
    """A module of `firegoat_ci.agents`, named in `agents.registry`."""

    # Whether its model calls come from the sandbox, and so need the model proxy.
    CALLS_FROM_SANDBOX: bool

    async def prepare(self, spec: AgentSpec, machine: str | None = None) -> Sequence[SharedFolder]:
        """Before anything is spent: fetches what it needs, or raises `FiregoatError`.

        `machine` is the sandboxes' architecture, where it may not be this computer's.
        """

    def start(self, assignment: Assignment) -> Agent: ...
