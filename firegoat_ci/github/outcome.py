"""What GitHub is told when the Action ends, however it ends."""

import re
from typing import Literal

from pydantic import Field

from firegoat_ci.definitions.plan import Plan
from firegoat_ci.records.base import Record
from firegoat_ci.records.run import Run, Verdict
from firegoat_ci.report import markdown, wording
from firegoat_ci.text import clip, one_line, plain

State = Literal["pending", "success", "failure", "error"]
# A status has no neutral state, and a verdict that is missing must block.
_STATES: dict[Verdict, State] = {"passed": "success", "failed": "failure", "insufficient": "error"}


class Status(Record):
    state: State
    description: str


class Outcome(Record):
    comment: str
    status: Status
    lanes: dict[str, Status] = Field(default_factory=dict)


def of_run(run: Run, link: str) -> Outcome:
    gated = [lane for lane in run.lanes if lane.gate.blocking]
    lanes = {
        lane.id: Status(state=_STATES[lane.verdict], description=wording.lane_line(lane)) for lane in gated
    }
    for skipped in run.skipped:
        if skipped.gated:
            lanes[skipped.id] = Status(state="success", description=f"Skipped: {skipped.reason}")
    return Outcome(
        comment=markdown.render(run, link=link),
        status=Status(state=_STATES[run.verdict], description=wording.headline(run)),
        lanes=lanes,
    )


def of_error(message: str, commit: str | None, link: str, plan: Plan | None = None) -> Outcome:
    """`message` is redacted already. It may quote a site or a file, so it stays in a block of code."""
    text = clip(plain(message), 4000)
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    status = Status(state="error", description=f"No verdict: {one_line(text)}")
    return Outcome(
        comment=f"{heading('⚠️ No verdict', commit, link)}\n\n{fence}text\n{text}\n{fence}\n",
        status=status,
        lanes={lane.id: status for lane in plan.lanes if lane.gate.blocking} if plan else {},
    )


def of_refusal(refusal: str, commit: str, link: str) -> Outcome:
    return Outcome(
        comment=f"{heading('🔒 Not run', commit, link)}\n\n{refusal}\n",
        status=Status(state="error", description=f"Not run: {refusal}"),
    )


def heading(title: str, commit: str | None, link: str) -> str:
    tested = f"`{commit[:7]}` · " if commit else ""
    return f"### {title}\n\nFiregoat CI · {tested}[Job log]({link})"
