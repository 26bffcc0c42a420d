"""A Messages API reply, put together from its event stream.

The SDK's own accumulator builds a model for every event, which costs more than all the rest of a call.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import orjson

Json = dict[str, Any]

_DEEPEST_INPUT = 100  # orjson could not write much more into a trace
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class StreamedMessage:
    """As much of a message as arrived. `read` raises `ValueError` at anything that is not such a stream."""

    def __init__(self) -> None:
        self.message: Json = {"content": [], "usage": {}}
        self.error: Json | None = None  # from an `error` event
        self._stopped = False
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)

    @property
    def whole(self) -> bool:
        return self._stopped and self.message.get("stop_reason") is not None

    def read(self, stream: bytes) -> None:
        try:
            for event in _events(stream):
                self._take(event)
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError("a malformed event") from error

    def _take(self, event: Json) -> None:
        match event["type"]:
            case "content_block_delta":
                if field := _DELTA_FIELDS.get(event["delta"]["type"]):
                    self._pieces[field].append(event["delta"][field])
            case "content_block_start":
                self._end_block()
                self.message["content"].append(event["content_block"])
            case "message_start":
                self.message |= {**event["message"], "content": [], "usage": {**event["message"]["usage"]}}
            case "message_delta":
                self.message |= event["delta"]
                # Running totals, not increments.
                self.message["usage"] |= {k: v for k, v in event["usage"].items() if v is not None}
            case "message_stop":
                self._end_block()
                self._stopped = True
            case "error":
                self.error = {**event["error"]}

    def _end_block(self) -> None:
        for field, pieces in self._pieces.items():
            block, text = self.message["content"][-1], "".join(pieces)
            if field == "partial_json":
                block["input"] = _tool_input(text)
            else:
                block[field] = block.get(field, "") + text
        self._pieces.clear()


def _events(stream: bytes) -> Iterator[Json]:
    data: list[bytes] = []
    for line in stream.splitlines():
        if line.startswith(b"data:"):
            data.append(line[5:])
        elif data and not line:
            yield orjson.loads(b"\n".join(data))
            data = []


def _tool_input(text: str) -> Json:
    """Empty where `max_tokens` cut the call short, or it is nested too deeply."""
    try:
        arguments = orjson.loads(text)
    except ValueError:
        return {}
    return arguments if isinstance(arguments, dict) and not is_deeper(arguments, _DEEPEST_INPUT) else {}


def is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    parts = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(is_deeper(part, levels - 1) for part in parts)
