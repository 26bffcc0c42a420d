"""What an agent said and did, in one form for every harness."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from firegoat_ci.records.base import Record, now

Source = Literal["system", "user", "agent"]
Phase = Literal["setup", "agent", "check"]


class ToolCall(Record):
    id: str
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    output: str = ""
    is_error: bool = False
    # Screenshots, as paths relative to the rollout's folder.
    images: list[str] = Field(default_factory=list)


class Turn(Record):
    number: int  # from 1; what citations name
    source: Source
    # Set-up and checks leave turns too, but only the `agent` phase is the agent's work.
    phase: Phase = "agent"
    text: str = ""
    reasoning: str = ""
    calls: list[ToolCall] = Field(default_factory=list)
    at: datetime | None = None


class Trace(Record):
    harness: str
    harness_version: str = "unknown"
    model: str | None = None
    turns: list[Turn] = Field(default_factory=list)

    def add(
        self,
        source: Source,
        text: str = "",
        *,
        calls: list[ToolCall] | None = None,
        reasoning: str = "",
        phase: Phase = "agent",
    ) -> Turn:
        turn = Turn(
            number=len(self.turns) + 1,
            source=source,
            phase=phase,
            text=text,
            reasoning=reasoning,
            calls=calls or [],
            at=now(),
        )
        self.turns.append(turn)
        return turn

    def agent_calls(self) -> list[tuple[Turn, ToolCall]]:
        return [(turn, call) for turn in self.turns if turn.phase == "agent" for call in turn.calls]
