"""What checks are decided on, and who decides the judged ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from firegoat_ci.definitions.plan import Check
from firegoat_ci.records.rollout import Artifacts, CheckResult, Citation, Ending, Result
from firegoat_ci.sandbox.protocol import Sandbox

if TYPE_CHECKING:
    from firegoat_ci.models.budget import Meter
    from firegoat_ci.models.client import Models
    from firegoat_ci.redaction import Redactor


@dataclass(frozen=True)
class Evidence:
    task: str
    # Already redacted. Grading adds `check` turns to its trace, so store these afterwards.
    artifacts: Artifacts
    ending: Ending
    sandbox: Sandbox | None = None
    # A trace from production: nobody recorded its network or its files.
    bare: bool = False


@dataclass(frozen=True)
class Judge:
    models: "Models"
    model: str
    meter: "Meter"
    redactor: "Redactor"


def result_of(
    check: Check,
    result: Result,
    reason: str,
    turns: Sequence[int] = (),
    citations: Sequence[Citation] = (),
) -> CheckResult:
    return CheckResult(
        slug=check.slug,
        kind=check.kind,
        criterion=check.criterion,
        required=check.required,
        result=result,
        reason=reason,
        turns=sorted({*turns, *(citation.turn for citation in citations)}),
        citations=list(citations),
    )
