"""What the readers share: loose JSON in, a trace out."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from pydantic_core import from_json, to_json

from firegoat_ci.agents.vendor_events import NO_RESULT, text_of
from firegoat_ci.records.trace import Source, ToolCall, Trace, Turn

# JavaScript tools write half of a character where they cut a string.
_SURROGATES = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.I)


def load_json(text: str) -> Any:
    """Raises `ValueError`, also for more than 200 levels of nesting."""
    return from_json(_SURROGATES.sub(lambda found: found[1] or "\ufffd", text))


def unpacked(value: Any) -> Any:
    """The list or object that a string holds as JSON. Anything else stays as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return load_json(value)
    return value


def as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    is_blocks = isinstance(value, list) and all(isinstance(item, dict) and "type" in item for item in value)
    if is_blocks and any("text" in item or "image" in str(item["type"]) for item in value):
        return text_of(value)
    return to_json(value).decode()


def moment(value: Any) -> datetime | None:
    with suppress(TypeError, ValueError):
        return datetime.fromisoformat(value)
    return None


class Builder:
    def __init__(self, harness: str) -> None:
        self.trace = Trace(harness=harness)
        self.at: datetime | None = None  # the time of what is being read
        self.calls: dict[str, ToolCall] = {}

    def turn(self, source: Source, text: str = "", reasoning: str = "") -> Turn:
        turn = self.trace.add(source, text, reasoning=reasoning)
        turn.at = self.at
        return turn

    def agent(self, text: str = "", reasoning: str = "") -> Turn:
        """What the agent thinks, says and then calls is one turn."""
        last = self.trace.turns[-1] if self.trace.turns else None
        if last is None or last.source != "agent" or last.calls or (last.text and (text or reasoning)):
            return self.turn("agent", text, reasoning)
        last.text += text
        last.reasoning = "\n\n".join(filter(None, (last.reasoning, reasoning)))
        return last

    def call(self, call_id: str, name: str, arguments: Any) -> ToolCall:
        """It counts as failed until it has a result, so that one cut short passes no `tool` check."""
        if call_id not in self.calls:
            call_id = call_id or f"call-{len(self.calls) + 1}"
            if not isinstance(arguments := unpacked(arguments), dict):
                arguments = {"input": arguments} if arguments else {}
            call = ToolCall(
                id=call_id, name=name or "unknown", arguments=arguments, output=NO_RESULT, is_error=True
            )
            self.calls[call_id] = call
            self.agent().calls.append(call)
        return self.calls[call_id]

    def result(self, call_id: str, output: Any, *, failed: bool) -> None:
        if call := self.calls.get(call_id):
            call.output, call.is_error = as_text(output), failed
