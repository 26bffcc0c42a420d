"""Claude Code's session logs, and what it prints with `--output-format stream-json`."""

from collections.abc import Sequence

from firegoat_ci.agents.vendor_events import fields, objects, string
from firegoat_ci.evals.traces.builder import Builder, moment
from firegoat_ci.models.stream import Json
from firegoat_ci.records.rollout import Ending
from firegoat_ci.records.trace import Trace

_LOCAL_COMMAND = ("<command-name>", "<command-message>", "<local-command-")


def recognises(events: Sequence[Json]) -> bool:
    return any(event.get("type") in ("user", "assistant") and "message" in event for event in events)


def read(events: Sequence[Json]) -> tuple[Trace, Ending]:
    builder = Builder("claude-code")
    ending: Ending = "finished"
    for event in events:
        builder.at = moment(event.get("timestamp"))
        if version := string(event.get("version") or event.get("claude_code_version")):
            builder.trace.harness_version = version
        message = fields(event.get("message"))
        content = message.get("content")
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else objects(content)
        match event.get("type"):
            case "assistant" if message.get("model") != "<synthetic>":
                builder.trace.model = builder.trace.model or string(message.get("model")) or None
                _assistant(builder, blocks)
            case "user":
                _user(builder, blocks, event)
            case "result":
                ending = "max_turns" if event.get("subtype") == "error_max_turns" else "finished"
    return builder.trace, ending


def _assistant(builder: Builder, blocks: list[Json]) -> None:
    for block in blocks:
        match block.get("type"):
            case "text":
                builder.agent(string(block.get("text")))
            case "thinking":
                builder.agent(reasoning=string(block.get("thinking")))
            case "tool_use":
                builder.call(string(block.get("id")), string(block.get("name")), block.get("input"))


def _user(builder: Builder, blocks: list[Json], event: Json) -> None:
    for block in blocks:
        if block.get("type") == "tool_result":
            builder.result(
                string(block.get("tool_use_id")), block.get("content"), failed=bool(block.get("is_error"))
            )
    if text := "\n".join(string(block.get("text")) for block in blocks if block.get("type") == "text"):
        # Claude Code files its own notes, and its briefs to subagents, as the user's.
        own = any(map(event.get, ("isMeta", "isSidechain", "isCompactSummary", "parent_tool_use_id")))
        builder.turn("system" if own or text.lstrip().startswith(_LOCAL_COMMAND) else "user", text)
