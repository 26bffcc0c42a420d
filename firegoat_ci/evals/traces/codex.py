"""Codex's session logs, and what `codex exec --json` prints."""

import re
from collections.abc import Sequence

from firegoat_ci.agents.vendor_events import fields, string, text_of
from firegoat_ci.evals.traces.builder import Builder, as_text, moment, unpacked
from firegoat_ci.models.stream import Json
from firegoat_ci.records.rollout import Ending
from firegoat_ci.records.trace import Trace

_CONTEXT = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions")
# A log has no flag for a failed call: Codex says so in the output's first lines.
_FAILED = re.compile(
    r"^(?:Exit code:|Process exited with code) -?[1-9]"
    r"|\A(?:Script failed|err(?:or)?:|aborted|unsupported call|tool call error|.{0,40}\bfailed\b)",
    re.I | re.M,
)


def recognises(events: Sequence[Json]) -> bool:
    return any(event.get("type") in ("session_meta", "response_item", "thread.started") for event in events)


def read(events: Sequence[Json]) -> tuple[Trace, Ending]:
    builder = Builder("codex")
    refused = set()
    for event in events:
        builder.at = moment(event.get("timestamp"))
        payload = fields(event.get("payload"))
        match event.get("type"):
            case "session_meta":
                builder.trace.harness_version = string(payload.get("cli_version")) or "unknown"
            case "turn_context":
                builder.trace.model = string(payload.get("model")) or None
            case "response_item":
                _logged(builder, payload)
            case "event_msg" if payload.get("type") == "mcp_tool_call_end":
                result = fields(payload.get("result"))
                if "Err" in result or fields(result.get("Ok")).get("isError"):
                    refused.add(string(payload.get("call_id")))
            case "item.completed":
                _printed(builder, fields(event.get("item")))
    for call_id in refused & builder.calls.keys():
        builder.calls[call_id].is_error = True
    return builder.trace, "finished"


def _logged(builder: Builder, item: Json) -> None:
    call_id = string(item.get("call_id"))
    match item.get("type"):
        case "message" if item.get("role") == "assistant":
            builder.agent(text_of(item.get("content")))
        case "message":
            text = text_of(item.get("content"))
            by_user = item.get("role") == "user" and not text.lstrip().startswith(_CONTEXT)
            builder.turn("user" if by_user else "system", text)
        case "reasoning":
            builder.agent(reasoning=text_of(item.get("summary")))
        case "function_call" | "custom_tool_call" | "local_shell_call":
            name = string(item.get("name")) or "shell"
            if (namespace := string(item.get("namespace"))) not in ("", "functions"):
                name = f"{namespace.removesuffix('__')}__{name}"
            builder.call(call_id, name, item.get("arguments") or item.get("input") or item.get("action"))
        case "function_call_output" | "custom_tool_call_output":
            wrapped = fields(unpacked(item.get("output")))
            if "metadata" in wrapped and "output" in wrapped:
                builder.result(
                    call_id, wrapped["output"], failed=bool(fields(wrapped["metadata"]).get("exit_code"))
                )
            else:
                output = as_text(item.get("output"))
                failed = wrapped.get("isError") or _FAILED.search(output.partition("\nOutput:")[0][:300])
                builder.result(call_id, output, failed=bool(failed))


def _printed(builder: Builder, item: Json) -> None:
    match item.get("type"):
        case "agent_message":
            builder.agent(string(item.get("text")))
            return
        case "reasoning":
            builder.agent(reasoning=string(item.get("text")))
            return
        case "command_execution":
            call = builder.call("", "exec_command", {"cmd": item.get("command")})
            output = item.get("aggregated_output")
        case "file_change":
            call = builder.call("", "apply_patch", {"changes": item.get("changes")})
            output = item.get("status")
        case "mcp_tool_call":
            call = builder.call("", f"mcp__{item.get('server')}__{item.get('tool')}", item.get("arguments"))
            output = fields(item.get("result")).get("content") or item.get("error")
        case _:
            return
    builder.result(call.id, output, failed=item.get("status") != "completed")
