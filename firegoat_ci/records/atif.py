"""Traces to and from ATIF, the Agent Trajectory Interchange Format."""

from collections.abc import Iterator
from typing import Any

import orjson

from firegoat_ci.records.trace import ToolCall, Trace, Turn

SCHEMA_VERSION = "ATIF-v1.8"


def to_atif(trace: Trace, session_id: str) -> dict[str, Any]:
    agent = {"name": trace.harness, "version": trace.harness_version, "model_name": trace.model}
    # ATIF wants at least one step.
    turns = trace.turns or [Turn(number=1, source="system", phase="setup", text="Nothing ran.")]
    steps = [_step(turn) for turn in turns]
    return {"schema_version": SCHEMA_VERSION, "session_id": session_id, "agent": agent, "steps": steps}


def _step(turn: Turn) -> dict[str, Any]:
    step: dict[str, Any] = {"step_id": turn.number, "source": turn.source, "message": turn.text}
    step["extra"] = {"phase": turn.phase}
    if turn.at:
        step["timestamp"] = turn.at.isoformat()
    if turn.reasoning and turn.source == "agent":
        step["reasoning_content"] = turn.reasoning
    if not turn.calls:
        return step
    calls = [
        {
            "tool_call_id": call.id,
            "function_name": call.name,
            "arguments": call.arguments,
            "extra": {"is_error": call.is_error},
        }
        for call in turn.calls
    ]
    results = [{"content": _content(call)} for call in turn.calls]
    if turn.source == "agent":
        step["tool_calls"] = calls
        for result, call in zip(results, turn.calls, strict=True):
            result["source_call_id"] = call.id
    else:
        # ATIF allows `tool_calls` on the agent's steps alone, and set-up and checks run commands too.
        step["extra"]["commands"] = calls
    step["observation"] = {"results": results}
    return step


def _content(call: ToolCall) -> Any:
    images = [{"type": "image", "source": {"media_type": "image/png", "path": path}} for path in call.images]
    return [{"type": "text", "text": call.output}, *images] if images else call.output


def from_atif(document: dict[str, Any]) -> Trace:
    """Reads ours and other tools'. Raises `KeyError`, `TypeError` or `ValueError` on another shape."""
    agent = document["agent"]
    return Trace(
        harness=agent["name"],
        harness_version=agent.get("version") or "unknown",
        model=agent.get("model_name"),
        turns=[_turn(number, step) for number, step in enumerate(_steps(document), 1)],
    )


def _steps(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield from document["steps"]
    for subagent in document.get("subagent_trajectories") or []:
        for step in _steps(subagent):
            yield {**step, "source": "system"} if step["source"] == "user" else step


def _calls(number: int, step: dict[str, Any]) -> list[ToolCall]:
    extra = step.get("extra") or {}
    results = (step.get("observation") or {}).get("results") or []
    answered = {result.get("source_call_id") for result in results}
    calls = [
        ToolCall(
            id=call["tool_call_id"],
            name=call["function_name"],
            arguments=call.get("arguments") or {},
            # ATIF has no field for a failed call. One that never got a result did not succeed.
            is_error=_flagged(call) or _flagged(step) or not answered & {call["tool_call_id"], None},
        )
        for call in step.get("tool_calls") or extra.get("commands") or []
    ]
    by_id = {call.id: call for call in calls}
    for index, result in enumerate(results):
        if result.get("source_call_id") in by_id:
            call = by_id[result["source_call_id"]]
        elif calls:
            call = calls[min(index, len(calls) - 1)]
        else:
            calls.append(call := ToolCall(id=f"observation-{number}", name="observation"))
        content = result.get("content")
        call.output += ("\n" if call.output else "") + _text(content)
        call.is_error |= _flagged(result)
        if isinstance(content, list):
            call.images += [part["source"]["path"] for part in content if part.get("type") == "image"]
    return calls


def _flagged(entry: dict[str, Any]) -> bool:
    extra = entry.get("extra") or {}
    return bool(extra.get("is_error") or extra.get("tool_result_is_error"))


def _turn(number: int, step: dict[str, Any]) -> Turn:
    extra = step.get("extra") or {}
    return Turn(
        number=number,
        source=step["source"],
        phase=extra["phase"] if extra.get("phase") in ("setup", "check") else "agent",
        text=_text(step.get("message")),
        reasoning=step.get("reasoning_content") or "",
        calls=_calls(number, step),
        at=step.get("timestamp"),
    )


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if part.get("type") == "text")
    return content if isinstance(content, str) else orjson.dumps(content).decode() if content else ""
