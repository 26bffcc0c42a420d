import json

import atif
import pytest
from support import SHARED, needs_shared

from firegoat_ci.errors import UsageError
from firegoat_ci.evals.traces.files import parse_traces, read_traces
from firegoat_ci.records.atif import to_atif


def parse(*documents):
    return parse_traces("\n".join(map(json.dumps, documents)).encode(), "t.json")


def calls_of(recorded):
    return [(call.name, call.is_error) for _, call in recorded.trace.agent_calls()]


@needs_shared
@pytest.mark.parametrize(
    ("name", "users", "failures", "calls"),
    [
        ("traces/atif-invalid-json.json", 1, 0, 4),
        ("traces/atif-timeout.json", 1, 0, 3),
        ("traces/claude-code.jsonl", 2, 1, 4),
        ("traces/codex.jsonl", 2, 2, 5),
        ("traces/otel-jaeger.json", 1, 0, 1),
        ("traces/otel-tempo.json", 1, 0, 1),
        ("harness/codex-patch-and-failed-command.jsonl", 0, 1, 2),
    ],
)
def test_real_traces_read_alike_however_they_were_saved(name, users, failures, calls):
    path = SHARED / "data" / name
    (recorded,) = read_traces(path)
    assert sum(turn.source == "user" for turn in recorded.trace.turns) == users
    assert (sum(failed for _, failed in calls_of(recorded)), len(calls_of(recorded))) == (failures, calls)
    atif.Trajectory.model_validate(to_atif(recorded.trace, "r"))
    windows = b"\xef\xbb\xbf\r\n" + path.read_bytes().replace(b"\n", b"\r\n\r\n")
    assert parse_traces(windows, "w")[0].trace == recorded.trace


def wrap(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(wrap, value))}}
    return {"kvlistValue": {"values": pairs(value)}} if isinstance(value, dict) else {"stringValue": value}


def pairs(attributes):
    return [{"key": key, "value": wrap(value)} for key, value in attributes.items()]


def span(start, attributes=(), events=(), trace="a", end=None, **more):
    return {
        "traceId": trace,
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(end or start + 1),
        "attributes": pairs(dict(attributes)),
        "events": [{"name": name, "attributes": pairs(fields)} for name, fields in events],
        **more,
    }


def otlp(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)[::-1]}]}]}


ASK = {"role": "user", "parts": [{"type": "text", "content": "Weather?"}]}
CALL = {
    "role": "assistant",
    "parts": [{"type": "tool_call", "id": "1", "name": "get", "arguments": {"at": "Oslo"}}],
}
RESULT = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": "rain"}]}
ANSWER = {"role": "assistant", "parts": [{"type": "text", "content": "It rains."}]}
OLD_CALLS = [{"id": "1", "function": {"name": "get", "arguments": '{"at": "Oslo"}'}}]
OLD = [
    {"role": "user", "content": "Weather?"},
    {"role": "assistant", "tool_calls": OLD_CALLS},
    {"role": "tool", "content": "rain", "tool_call_id": "1"},
]
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "get", "gen_ai.tool.call.id": "1"}


def chat(sent, answered, form=json.dumps):
    return {"gen_ai.input.messages": form(sent), "gen_ai.output.messages": form([answered])}


CONVENTIONS = {
    "messages, under an agent's span": [
        span(5, chat([ASK], ANSWER), end=90),
        span(10, chat([ASK], CALL)),
        span(20, TOOL),
        span(30, chat([ASK, CALL, RESULT], ANSWER)),
    ],
    "structured, on an event": [
        span(
            10,
            events=[("gen_ai.client.inference.operation.details", chat([ASK, CALL, RESULT], ANSWER, list))],
        )
    ],
    "a tool's span alone holds the call": [
        span(5, chat([ASK], ANSWER), end=90),
        span(20, {**TOOL, "gen_ai.tool.call.arguments": '{"at": "Oslo"}', "gen_ai.tool.call.result": "rain"}),
    ],
    "an event a message": [
        span(
            10,
            events=[
                *((f"gen_ai.{message['role']}.message", message) for message in OLD),
                ("gen_ai.choice", {"message": '{"content": "It rains."}'}),
            ],
        )
    ],
    "prompt and completion": [
        span(
            10,
            events=[
                ("gen_ai.content.prompt", {"gen_ai.prompt": json.dumps(OLD)}),
                ("gen_ai.content.completion", {"gen_ai.completion": "It rains."}),
            ],
        )
    ],
}


@pytest.mark.parametrize("spans", CONVENTIONS.values(), ids=CONVENTIONS)
def test_every_genai_convention_gives_the_same_conversation(spans):
    for documents in ([otlp(*spans)], [{"trace": otlp(*spans)}], map(otlp, spans)):
        (recorded,) = parse(*documents)
        turns = recorded.trace.turns
        assert [(turn.source, turn.text) for turn in turns] == [
            ("user", "Weather?"),
            ("agent", ""),
            ("agent", "It rains."),
        ]
        (call,) = turns[1].calls
        assert (call.name, call.arguments, call.output, call.is_error) == (
            "get",
            {"at": "Oslo"},
            "rain",
            False,
        )


def test_each_trace_of_a_file_is_read_apart_and_a_failed_call_stays_failed():
    failed, unanswered = parse(
        otlp(span(20, TOOL, status={"code": 2}), span(30, chat([ASK, CALL, RESULT], ANSWER))),
        otlp(span(10, chat([ASK], CALL), trace="b")),
    )
    assert (failed.name, unanswered.name) == ("t.json a", "t.json b")
    assert calls_of(failed) == calls_of(unanswered) == [("get", True)]


def test_an_atif_call_with_no_result_or_a_flagged_one_failed():
    calls = [{"tool_call_id": name, "function_name": name} for name in "abc"]
    results = [{"source_call_id": "a"}, {"source_call_id": "b", "extra": {"is_error": True}}]
    step = {"source": "agent", "tool_calls": calls, "observation": {"results": results}}
    helper = {"steps": [{"source": "agent", "tool_calls": calls[:1], "observation": {"results": [{}]}}]}
    (recorded,) = parse({"agent": {"name": "x"}, "steps": [step], "subagent_trajectories": [helper]})
    assert calls_of(recorded) == [("a", False), ("b", True), ("c", True), ("a", False)]


def test_half_characters_and_huge_numbers_are_read():
    use = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"a": "cut \ud83d", "b": "😀", "n": 2**70}}
    (recorded,) = parse({"type": "assistant", "message": {"content": [use]}})
    assert recorded.trace.turns[0].calls[0].arguments == {"a": "cut \ufffd", "b": "😀", "n": float(2**70)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is not JSON"),
        (b"[" * 100_000, "is not JSON"),
        (b"\x1f\x8b\x08", "is not UTF-8"),
        (b'{"log": {}}', "is not ATIF, a Claude Code"),
        (b'{"type": "user"}\n\n{"type": "assi', "t.json:3: the line is not JSON"),
        (b'{"steps": []}', "it lacks 'agent'"),
        (b'{"agent": {"name": "x"}, "steps": [1]}', "not a whole trace"),
        (json.dumps(otlp(span(1, {"http.method": "GET"}))).encode(), "only if message content is captured"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_trace_is_refused_with_its_cause(content, message):
    with pytest.raises(UsageError, match=message):
        parse_traces(content, "t.json")
