"""From the GenAI spans of one OpenTelemetry trace to one conversation."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from firegoat_ci.agents.vendor_events import NO_RESULT, fields, string
from firegoat_ci.evals.traces.builder import Builder, as_text, unpacked
from firegoat_ci.evals.traces.genai_messages import Item, items_of
from firegoat_ci.evals.traces.spans import Span
from firegoat_ci.records.trace import ToolCall, Trace

_NOT_CAPTURED = "[the span does not hold the result]"


def read(spans: Sequence[Span]) -> Trace:
    conversation = _Conversation()
    for at_ns, step in sorted(_steps(spans), key=lambda timed: timed[0]):
        conversation.builder.at = datetime.fromtimestamp(at_ns / 1e9, UTC) if at_ns else None
        if isinstance(step, Span):
            conversation.ran(step)
        else:
            conversation.heard(step)
    trace = conversation.builder.trace
    trace.model = _first(spans, "gen_ai.request.model")
    trace.harness = _first(spans, "gen_ai.agent.name") or trace.harness
    return trace


def _first(spans: Sequence[Span], key: str) -> str | None:
    return next(filter(None, (string(span.attributes.get(key)) for span in spans)), None)


def _steps(spans: Sequence[Span]) -> Iterator[tuple[int, Span | list[Item]]]:
    for span in spans:
        if span.attributes.get("gen_ai.operation.name", "execute_tool") == "execute_tool" and (
            "gen_ai.tool.name" in span.attributes
        ):
            yield span.end_ns, span
            continue
        sent, answered = items_of(span)
        yield span.start_ns, sent
        yield span.end_ns, sent + answered


class _Conversation:
    def __init__(self) -> None:
        self.builder = Builder("opentelemetry")
        self._known: Counter[tuple[str, str]] = Counter()
        self._waiting: dict[str, ToolCall] = {}  # calls with no result yet, by id

    def heard(self, items: list[Item]) -> None:
        """Each span repeats the history, and a wrapper repeats the span inside it: only the news is added."""
        here: Counter[tuple[str, str]] = Counter()
        for item in items:
            key = (item.kind, item.call_id or item.name or as_text(item.content).strip())
            here[key] += 1
            if here[key] > self._known[key]:
                self._known[key] += 1
                self._add(item)

    def ran(self, span: Span) -> None:
        found = span.attributes
        call_id, name = string(found.get("gen_ai.tool.call.id")), string(found.get("gen_ai.tool.name"))
        arguments = found.get("gen_ai.tool.call.arguments") or found.get("gcp.vertex.agent.tool_call_args")
        call = self._called(call_id, name) or self._call(call_id, name, arguments)
        result = found.get("gen_ai.tool.call.result", found.get("gcp.vertex.agent.tool_response"))
        self._answer(call, result, failed=span.failed or bool(found.get("error.type")))

    def _add(self, item: Item) -> None:
        match item.kind:
            case "call":
                self._call(item.call_id, item.name, item.content)
            case "result":
                call = self._called(item.call_id, item.name)
                if call and call.output in (NO_RESULT, _NOT_CAPTURED):
                    self._answer(call, item.content, failed=call.is_error and call.output == _NOT_CAPTURED)
            case "agent":
                self.builder.agent(item.content)
            case "user" | "system":
                self.builder.turn(item.kind, item.content)

    def _call(self, call_id: str, name: str, arguments: Any) -> ToolCall:
        call = self.builder.call(call_id, name, arguments)
        if call.output == NO_RESULT:
            self._waiting[call.id] = call
        return call

    def _called(self, call_id: str, name: str) -> ToolCall | None:
        """By its id or, where a span has none, the oldest of that name that still waits."""
        waiting = (call for call in self._waiting.values() if name in ("", call.name))
        return self.builder.calls.get(call_id) if call_id else next(waiting, None)

    def _answer(self, call: ToolCall, result: Any, *, failed: bool) -> None:
        self._waiting.pop(call.id, None)
        wrapped = fields(unpacked(result))
        if "isError" in wrapped and "content" in wrapped:  # as MCP returns it
            result = wrapped["content"]
        failed = failed or bool(wrapped.get("isError") or wrapped.get("error"))
        self.builder.result(call.id, _NOT_CAPTURED if result is None else result, failed=failed)
