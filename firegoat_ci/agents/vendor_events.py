"""What the vendors' event streams share: JSON lines in, a bounded trace out, whatever the bytes.

Nothing here does I/O. The agent can write to its own harness's output, so no event's shape is trusted.
"""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from firegoat_ci.agents.protocol import Stop
from firegoat_ci.models.proxy import OUT_OF_TURNS
from firegoat_ci.models.stream import Json
from firegoat_ci.records.rollout import Ending
from firegoat_ci.records.trace import ToolCall, Trace, Turn
from firegoat_ci.text import clip, plain

LONGEST_LINE = 32 << 20  # a picture that the agent reads is in its event twice
LONGEST_TEXT = 50_000
MOST_TEXT = 20_000_000  # past this, only `_SHORT_TEXT` of each text is kept
MOST_ENTRIES = 20_000  # turns and calls
NO_RESULT = "[no result: the call did not finish]"
_SHORT_TEXT = 200
_LONGEST_NAME = 200
_DEEPEST_ARGUMENT = 30


def fields(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def key(value: object) -> int:
    """Stands for an id of any length."""
    return hash(string(value))


def text_of(content: object) -> str:
    """Of a string or a list of blocks. Blocks with no text, such as pictures, are named."""
    if isinstance(content, str):
        return content
    return "\n".join(
        string(block["text"])
        if "text" in block
        else f"[{string(block.get('tool_name') or block.get('type'))}]"
        for block in objects(content)
    )


class Events(ABC):
    """One conversation with a vendor's binary: `feed` it the output, and send what is in `outbox`."""

    def __init__(self, trace: Trace, redact: Callable[[str], str] = str) -> None:
        self.trace = trace
        self.outbox = bytearray()
        self.stop: Stop | None = None  # how its work on the last message ended
        self.failure = ""  # the last error that the binary reported
        self.has_acted = False  # a model has answered
        self.interrupted = False
        self._redact = redact
        self._unanswered: set[int] = set()  # calls that the model waits on
        self._line = bytearray()
        self._too_long = False
        self._calls: dict[int, ToolCall] = {}
        self._notes: set[str] = set()
        self._entries = 0
        self._room = MOST_TEXT

    @abstractmethod
    def tell(self, message: str) -> None:
        """Hands over the task or an answer, and clears `stop`."""

    @abstractmethod
    def _ask_to_stop(self) -> None: ...

    @abstractmethod
    def _take(self, event: Json) -> None: ...

    @property
    def at_rest(self) -> bool:
        return self.stop is not None

    @property
    def in_call(self) -> bool:
        return bool(self._unanswered) or self._entries >= MOST_ENTRIES

    def interrupt(self) -> None:
        self.interrupted = True
        self._ask_to_stop()

    def feed(self, chunk: bytes) -> None:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            self._extend_line(end)
            self._end_line()
        self._extend_line(rest)

    def note(self, text: str) -> None:
        """Something that happened to the harness. Said once."""
        text = self._kept(text, 2000)
        if text not in self._notes and self._admits():
            self._notes.add(text)
            self.trace.add("system", text)

    def _extend_line(self, part: bytes) -> None:
        self._too_long |= len(self._line) + len(part) > LONGEST_LINE
        if self._too_long:
            self._line.clear()
        else:
            self._line += part

    def _end_line(self) -> None:
        line, self._line = self._line, bytearray()
        if self._too_long:
            self._too_long = False
            self.note("An event of over 32 MB was left out of the trace.")
        elif line.startswith(b"{"):
            self._take(parsed(line.decode(errors="replace")))

    def _send(self, message: Json) -> None:
        self.outbox += json.dumps(message).encode() + b"\n"

    def _failed(self, reason: str, ending: Ending = "finished") -> Stop:
        """Every ending is graded, so the binary's word can pick among them. Only the proxy names a fault."""
        if OUT_OF_TURNS in reason:
            return Stop("max_turns")
        self.failure = self._kept(reason, 2000)
        if not self.interrupted:
            self.note(f"The harness stopped with an error: {reason}")
        return Stop(ending)

    def _admits(self) -> bool:
        self._entries += 1
        if self._entries == MOST_ENTRIES:
            self.trace.add("system", "The trace is full, and the rest of the agent's work was left out.")
        return self._entries < MOST_ENTRIES

    def _new_turn(self) -> Turn:
        self.has_acted = True
        return self.trace.add("agent") if self._admits() else Turn(number=0, source="agent")

    def _joined(self, old: str, new: object) -> str:
        if old and self._room <= 0:
            return old
        return clip("\n\n".join(filter(None, (old, self._kept(string(new))))), 2 * LONGEST_TEXT)

    def _add_call(self, turn: Turn, call_id: object, name: str, arguments: object) -> None:
        """A call counts as failed until it has a result, so that one cut short passes no `tool` check."""
        if key(call_id) not in self._calls and self._admits():
            call = self._calls[key(call_id)] = ToolCall(
                id=self._name(call_id) or f"call-{self._entries}",
                name=self._name(name) or "unknown",
                arguments=self._kept_value(fields(arguments), _DEEPEST_ARGUMENT),
                output=NO_RESULT,
                is_error=True,
            )
            turn.calls.append(call)
            self._unanswered.add(key(call_id))

    def _answered(self, call_id: object) -> ToolCall | None:
        """The call that a result belongs to. An interruption's own results leave their calls unfinished."""
        if self.interrupted:
            return None
        self._unanswered.discard(key(call_id))
        return self._calls.get(key(call_id))

    def _name(self, value: object) -> str:
        return self._kept(string(value))[:_LONGEST_NAME]

    def _kept(self, text: str, limit: int = LONGEST_TEXT) -> str:
        text = clip(self._redact(plain(text)), limit if self._room > 0 else _SHORT_TEXT)
        self._room -= len(text)
        return text

    def _kept_value(self, value: Any, depth: int) -> Any:
        """What any JSON library can write again."""
        self._room -= 100  # about what a small value takes in memory
        if isinstance(value, dict | list):
            if not depth or self._room <= 0 or len(value) > 10_000:
                return {"omitted": "too large to keep"}
            if isinstance(value, list):
                return [self._kept_value(item, depth - 1) for item in value]
            return {self._name(name): self._kept_value(item, depth - 1) for name, item in value.items()}
        writable = isinstance(value, int) and abs(value) < 1 << 63
        if value is None or writable or (isinstance(value, float) and math.isfinite(value)):
            return value
        return self._kept(str(value))


def parsed(text: str) -> Json:
    """Empty unless it is a JSON object. Not orjson, which refuses the half characters of a cut string."""
    try:
        return fields(json.loads(text))
    except (ValueError, RecursionError):
        return {}
