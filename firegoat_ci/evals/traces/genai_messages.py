"""The messages in one span, under any of the GenAI conventions that instrumentations use."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from firegoat_ci.agents.vendor_events import fields, objects, string
from firegoat_ci.evals.traces.builder import as_text, unpacked
from firegoat_ci.evals.traces.spans import Span
from firegoat_ci.models.stream import Json

Kind = Literal["system", "user", "agent", "call", "result"]
_SPEAKERS: dict[str, Kind] = {
    "user": "user",
    "human": "user",
    "assistant": "agent",
    "model": "agent",
    "ai": "agent",
}


@dataclass(frozen=True)
class Item:
    kind: Kind
    content: Any  # words, a call's arguments or a result
    call_id: str = ""
    name: str = ""


def items_of(span: Span) -> tuple[list[Item], list[Item]]:
    """What the model was sent, and what it answered."""
    sent, answered = _messages(span)
    return (
        [item for message in sent for item in _items(message, "user")],
        [item for message in answered for item in _items(message, "assistant")],
    )


def _messages(span: Span) -> tuple[list[Json], list[Json]]:
    found: Json = {key: value for _, event in span.events for key, value in event.items()} | span.attributes

    def listed(*keys: str) -> list[Json]:
        value = next((unpacked(found[key]) for key in keys if found.get(key)), None)
        return [{"content": value}] if isinstance(value, str) else objects(value) or objects([value])

    request = fields(unpacked(found.get("gcp.vertex.agent.llm_request")))
    response = fields(unpacked(found.get("gcp.vertex.agent.llm_response")))
    sent = (
        listed("gen_ai.input.messages", "gen_ai.prompt")
        or _numbered(found, "gen_ai.prompt.")
        or [
            _event(name, event)
            for name, event in span.events
            if name.endswith(".message") and "gen_ai" in name
        ]
        or objects(request.get("contents"))
    )
    answered = (
        listed("gen_ai.output.messages", "gen_ai.completion")
        or _numbered(found, "gen_ai.completion.")
        or [_event("gen_ai.assistant.", event) for name, event in span.events if name == "gen_ai.choice"]
        or objects([response.get("content")])
    )
    return sent, answered


def _event(name: str, event: Json) -> Json:
    body = fields(unpacked(event.get("gen_ai.event.content"))) or event
    message = unpacked(body.get("message", body))
    return {"role": name.split(".")[1], **(message if isinstance(message, dict) else {"content": message})}


def _numbered(attributes: Json, prefix: str) -> list[Json]:
    """`PREFIX.0.role`, `PREFIX.0.tool_calls.0.name` and so on, as a list of objects."""
    entries: dict[int, Json] = {}
    for key, value in attributes.items():
        index, _, rest = key.removeprefix(prefix).partition(".")
        if key.startswith(prefix) and index.isdecimal():
            entries.setdefault(int(index), {})[rest] = value
    return [entries[index] for index in sorted(entries)]


def _items(message: Json, usual_role: str) -> Iterator[Item]:
    role = string(message.get("role")).lower() or usual_role
    content = message.get("parts") or message.get("content")
    if role in ("tool", "function") and "parts" not in message:
        call_id = string(message.get("tool_call_id") or message.get("id"))
        yield Item("result", content, call_id, string(message.get("name")))
        return
    speaker = _SPEAKERS.get(role, "system")
    parts = [item for part in objects(unpacked(content)) if (item := _part(part, speaker))]
    if not parts and isinstance(content, str):
        parts = [Item(speaker, content)]
    yield from (item for item in parts if item.kind != speaker or item.content.strip())
    for call in objects(unpacked(message.get("tool_calls"))) or _numbered(message, "tool_calls."):
        function = fields(call.get("function")) or call
        yield Item("call", function.get("arguments"), string(call.get("id")), string(function.get("name")))


def _part(part: Json, speaker: Kind) -> Item | None:
    if call := fields(part.get("function_call")):
        return Item("call", call.get("args"), string(call.get("id")), string(call.get("name")))
    if reply := fields(part.get("function_response")):
        return Item("result", reply.get("response"), string(reply.get("id")), string(reply.get("name")))
    call_id, name = string(part.get("id") or part.get("tool_use_id")), string(part.get("name"))
    match part.get("type", "text"):
        case "tool_call" | "tool_use":
            return Item("call", part.get("arguments") or part.get("input"), call_id, name)
        case "tool_call_response":
            return Item("result", part.get("response", part.get("result")), call_id, name)
        case "tool_result":
            return Item("result", {"content": part.get("content"), "isError": part.get("is_error")}, call_id)
        case "text" | "input_text" | "output_text" if text := part.get("text") or part.get("content"):
            return Item(speaker, as_text(text))
    return None
