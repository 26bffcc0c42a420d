"""The event parsers, on whatever a sandbox may send."""

import json
import re

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SHARED, needs_shared

from firegoat_ci.agents import vendor_events
from firegoat_ci.agents.claude_code_events import ClaudeCodeEvents
from firegoat_ci.agents.codex_events import CodexEvents
from firegoat_ci.agents.protocol import Stop
from firegoat_ci.records.atif import to_atif
from firegoat_ci.records.trace import Trace
from firegoat_ci.redaction import Redactor


def claude(kind, *blocks, message="m"):
    return {"type": kind, "message": {"id": message, "model": "m", "content": list(blocks)}}


def use(call_id, arguments):
    return claude(
        "assistant", {"type": "tool_use", "id": call_id, "name": "Bash", "input": arguments}, message=call_id
    )


def result_of(call_id, content):
    return claude(
        "user", {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": False}
    )


def codex(method, **item):
    return {"method": method, "params": {"threadId": "t", "item": item}}


CLAUDE_STREAM = [
    {
        "type": "system",
        "subtype": "init",
        "claude_code_version": "2",
        "mcp_servers": [{"name": "a", "status": "failed"}],
    },
    {"type": "system", "subtype": "background_tasks_changed", "tasks": [{"task_id": "b"}]},
    {"type": "user", "isReplay": True},
    claude("assistant", {"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Hi."}),
    use("1", {"command": "ls"}),
    result_of("1", [{"type": "text", "text": "a.txt"}, {"type": "image"}]),
    {
        "type": "result",
        "is_error": True,
        "result": "No.",
        "terminal_reason": "api_error",
        "stop_reason": None,
    },
    {"type": "system", "subtype": "session_state_changed", "state": "idle"},
]
CODEX_STREAM = [
    {"id": 1, "result": {}},
    {"id": 2, "result": {"thread": {"id": "t", "cliVersion": "1"}}},
    {"id": 7, "method": "mcpServer/elicitation/request"},
    {
        "method": "mcpServer/startupStatus/updated",
        "params": {"name": "a", "status": "failed", "error": "No."},
    },
    codex("item/completed", type="reasoning", summary=["Hm."]),
    codex("item/completed", type="agentMessage", text="Which?", delivery="async"),
    codex(
        "rawResponseItem/completed",
        type="function_call",
        call_id="1",
        name="a",
        namespace="b",
        arguments="{}",
    ),
    codex("rawResponseItem/completed", type="custom_tool_call", call_id="2", name="exec", input="1"),
    codex("rawResponseItem/completed", type="tool_search_output", call_id="1", tools=[{"name": "a"}]),
    {"method": "rawResponse/completed", "params": {"threadId": "t"}},
    codex("item/completed", type="commandExecution", id="3", command="ls", status="failed", exitCode=1),
    codex("item/started", type="fileChange", id="4", changes=[{"path": "a"}], status="inProgress"),
    codex(
        "item/completed",
        type="mcpToolCall",
        id="5",
        server="a",
        tool="b",
        result={"structuredContent": {"a": 1}},
    ),
    codex("rawResponseItem/completed", type="custom_tool_call_output", call_id="2", output=[{"text": "ok"}]),
    codex("item/completed", type="agentMessage", text="Waiting."),
    {"method": "turn/completed", "params": {"threadId": "t", "turn": {"error": None}}},
]
PARSERS = pytest.mark.parametrize(
    ("parser", "stream"),
    [(ClaudeCodeEvents, CLAUDE_STREAM), (CodexEvents, CODEX_STREAM)],
    ids=["claude", "codex"],
)
WRONG = [
    None,
    True,
    -1,
    10**30,
    float("nan"),
    "",
    "\ud83d\x00\x1b[2J",
    [],
    [None, [1]],
    {},
    {"type": {}, "text": []},
]


def lines(events):
    return b"".join(json.dumps(event).encode() + b"\n" for event in events)


def fed(parser, *chunks, redact=str):
    events = parser(Trace(harness="any"), redact)
    events.tell("Go.")
    for chunk in chunks:
        events.feed(chunk)
    return events


def stored(trace):
    """Raises unless the trace can be written in both of its forms."""
    orjson.dumps(to_atif(trace, "id"))
    return trace.model_dump_json(exclude={"turns": {"__all__": {"at"}}})


def spoilt(value):
    """Every way to put one wrong value somewhere in it."""
    yield from WRONG
    if isinstance(value, dict):
        yield from ({**value, name: wrong} for name, item in value.items() for wrong in spoilt(item))
        yield from ({k: v for k, v in value.items() if k != name} for name in value)
    elif isinstance(value, list):
        yield from (
            [*value[:n], wrong, *value[n + 1 :]] for n, item in enumerate(value) for wrong in spoilt(item)
        )


@PARSERS
def test_a_wrong_value_anywhere_leaves_a_trace_that_can_be_stored(parser, stream):
    for index, event in enumerate(stream):
        before, after = lines(stream[:index]), lines(stream[index + 1 :])
        for wrong in spoilt(event):
            assert not re.search(r"(?<!\\)\\u00", stored(fed(parser, before, lines([wrong]), after).trace))


@PARSERS
@given(noise=st.binary(), cut=st.integers(1, 200))
def test_noise_between_events_and_any_chunking_change_nothing(parser, stream, noise, cut):
    data = (noise + b"!\n").join(lines([event]) for event in stream)
    chunks = [data[start : start + cut] for start in range(0, len(data), cut)]
    assert stored(fed(parser, *chunks).trace) == stored(fed(parser, lines(stream)).trace)


def test_codex_is_not_kept_waiting_and_its_side_questions_reach_the_user():
    events = fed(CodexEvents, lines(CODEX_STREAM))
    assert events.stop == Stop("finished", "Which?\n\nWaiting.")
    assert json.loads(events.outbox.splitlines()[-1]).keys() == {"id", "error"}


def test_a_line_of_any_length_or_depth_loses_only_itself():
    deep = json.loads("[" * 400 + "]" * 400)
    endless = [b'{"type": "' + b"x" * (1 << 20)] * 40
    events = fed(
        ClaudeCodeEvents, *endless, b'\n{"a":' + b"[" * 100_000 + b"\n", lines([use("1", {"a": deep})])
    )
    note, turn = events.trace.turns
    assert "over 32 MB" in note.text
    assert "too large to keep" in stored(events.trace)
    assert (turn.calls[0].output, turn.calls[0].is_error) == (vendor_events.NO_RESULT, True)


def test_any_amount_of_events_gives_a_bounded_trace():
    large = (lines([use(f"large-{n}", {}), result_of(f"large-{n}", "x" * 60_000)]) for n in range(500))
    small = lines(use(str(n), {"command": "ls"}) for n in range(12_000))
    events = fed(
        ClaudeCodeEvents, *large, small, lines([CLAUDE_STREAM[2], {"type": "result", "result": "Done."}])
    )
    assert len(events.trace.turns) <= vendor_events.MOST_ENTRIES // 2 + 1
    assert sum(len(call.output) for _, call in events.trace.agent_calls()) < 1.1 * vendor_events.MOST_TEXT
    assert events.trace.turns[-1].text.startswith("The trace is full")
    assert events.stop == Stop("finished", "Done.")


def test_a_secret_is_hidden_before_the_text_around_it_is_cut():
    secret = "acme-0123456789-secret"
    output = "x" * (vendor_events.LONGEST_TEXT // 2 - 15) + secret + "y" * 50_000
    events = fed(
        ClaudeCodeEvents, lines([use("1", {}), result_of("1", output)]), redact=Redactor({"K": secret}).text
    )
    assert "acme-0123" not in stored(events.trace)


@needs_shared
def test_a_captured_stream_gives_a_turn_for_each_message():
    events = ClaudeCodeEvents(Trace(harness="claude-code"))
    events.feed((SHARED / "data/harness/claude-code-turn1.jsonl").read_bytes())
    first, second = events.trace.turns
    assert (first.reasoning, first.text) == ("I will write the file first.", "Creating the file.")
    assert [(call.name, call.output, call.is_error) for call in first.calls] == [("Bash", "hello", False)]
    assert events.stop == Stop("finished", second.text) == Stop("finished", "Which region should I use?")
    assert events.trace.harness_version == "2.1.358"
