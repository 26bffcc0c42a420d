"""The protocol of `codex app-server`: JSON-RPC, a message a line.

Raw items are what the model wrote and read. The other items are what Codex did about it: in code mode, one
raw `exec` call runs a script, and each tool that the script uses is an item with an id of its own.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress

from firegoat_ci.agents.protocol import Stop
from firegoat_ci.agents.vendor_events import NO_RESULT, Events, fields, key, objects, parsed, string, text_of
from firegoat_ci.models.stream import Json
from firegoat_ci.records.rollout import Ending
from firegoat_ci.records.trace import Trace, Turn

_UNUSED = ("item/agentMessage/delta", "item/commandExecution/outputDelta", "turn/diff/updated")
_ENDINGS: dict[str, Ending] = {
    "contextWindowExceeded": "context",
    **dict.fromkeys(("cyberPolicy", "bioPolicy", "misalignmentPolicyViolation"), "refused"),
}
# Raw results carry no flag, but Codex starts its own complaints in these ways.
_COMPLAINT = re.compile(r"unsupported |aborted|[\w ]{0,40}\bfailed\b")
_MOST_THREADS = 1000
_MOST_UNSENT = 1 << 20


class CodexEvents(Events):
    def __init__(self, trace: Trace, redact: Callable[[str], str] = str) -> None:
        super().__init__(trace, redact)
        self._thread = ""  # the main agent's; each subagent has its own
        self._turn = ""  # Codex's word for its work on one of our messages
        self._message = ""
        self._said = self._asked = ""
        self._latest: dict[int, Turn] = {}  # by thread
        self._answering: set[int] = set()  # threads whose model message is still coming
        self._with_status: set[int] = set()  # calls whose item says whether they failed
        self._requests = 0
        client = {"name": "firegoat_ci", "version": "1"}
        wishes = {"experimentalApi": True, "optOutNotificationMethods": _UNUSED}
        self._request("initialize", {"clientInfo": client, "capabilities": wishes})

    def tell(self, message: str) -> None:
        self.stop, self._message, self._said, self._asked = None, message, "", ""
        if self._thread:
            self._request(
                "turn/start", {"threadId": self._thread, "input": [{"type": "text", "text": message}]}
            )

    def _ask_to_stop(self) -> None:
        params = {"threadId": self._thread, "turnId": self._turn}
        self._send({"id": "stop", "method": "turn/interrupt", "params": params})

    def _request(self, method: str, params: Json) -> None:
        self._requests += 1
        self._send({"id": self._requests, "method": method, "params": params})

    def _take(self, event: Json) -> None:
        if "method" not in event:
            if event.get("id") == self._requests:
                self._take_reply(event)
        elif "id" not in event:
            self._take_notice(string(event["method"]), fields(event.get("params")))
        elif isinstance(event["id"], int | str) and len(self.outbox) < _MOST_UNSENT:
            self._send({"id": event["id"], "error": {"code": -32601, "message": "Nobody is here to answer."}})

    def _take_reply(self, reply: Json) -> None:
        result = fields(reply.get("result"))
        if "error" in reply:
            self.stop = self._failed(string(fields(reply["error"]).get("message")))
        elif self._requests == 1:
            self._send({"method": "initialized"})
            self._request("thread/start", {"model": self.trace.model, "experimentalRawEvents": True})
        elif not self._thread:
            thread = fields(result.get("thread"))
            self._thread = string(thread.get("id"))
            self.trace.harness_version = self._name(thread.get("cliVersion")) or "unknown"
            self.tell(self._message)
        else:
            self._turn = string(fields(result.get("turn")).get("id"))

    def _take_notice(self, method: str, params: Json) -> None:
        thread, item = key(params.get("threadId")), fields(params.get("item"))
        match method:
            case "rawResponseItem/completed":
                self._take_raw(thread, item)
            case "item/completed" if item.get("type") in ("agentMessage", "reasoning"):
                self._take_words(thread, item)
            case "item/started" | "item/completed":
                self._take_action(thread, item)
            case "rawResponse/completed" | "thread/tokenUsage/updated":
                self._answering.discard(thread)
            case "mcpServer/startupStatus/updated" if params.get("status") == "failed":
                name, why = string(params.get("name")), string(params.get("error"))
                self.note(f"The MCP server {name} did not start. {why}")
            case "turn/completed" if thread == key(self._thread):
                self._answering.discard(thread)
                self.stop = self._stop_of(fields(fields(params.get("turn")).get("error")))

    def _stop_of(self, error: Json) -> Stop:
        if not error:
            return Stop("finished", "\n\n".join(filter(None, (self._asked, self._said))))
        ending = _ENDINGS.get(string(error.get("codexErrorInfo")), "finished")
        return self._failed(string(error.get("message")), ending)

    def _message_turn(self, thread: int) -> Turn:
        if thread in self._answering:
            return self._latest[thread]
        turn = self._new_turn()
        if thread in self._latest or len(self._latest) < _MOST_THREADS:
            self._latest[thread] = turn
            self._answering.add(thread)
        return turn

    def _take_words(self, thread: int, item: Json) -> None:
        if item.get("delivery") == "async":
            # A question asked through a tool, while the work goes on. Its call is in the trace.
            self._asked = self._joined(self._asked, item.get("text"))
            return
        turn = self._message_turn(thread)
        if item["type"] == "reasoning":
            summary = item.get("summary")
            parts = map(string, summary) if isinstance(summary, list) else ()
            turn.reasoning = self._joined(turn.reasoning, "\n\n".join(parts))
        else:
            turn.text = self._joined(turn.text, item.get("text"))
            self._said = turn.text if thread == key(self._thread) else self._said

    def _take_raw(self, thread: int, item: Json) -> None:
        call_id, name = item.get("call_id"), string(item.get("name"))
        if (namespace := string(item.get("namespace"))) not in ("", "functions"):
            name = f"{namespace.removesuffix('__')}__{name}"
        match item.get("type"):
            case "function_call":
                self._add_call(
                    self._message_turn(thread), call_id, name, parsed(string(item.get("arguments")))
                )
            case "custom_tool_call":
                self._add_call(self._message_turn(thread), call_id, name, {"input": item.get("input")})
            case "tool_search_call":
                self._add_call(self._message_turn(thread), call_id, "tool_search", item.get("arguments"))
            case "function_call_output" | "custom_tool_call_output":
                self._take_output(call_id, text_of(item.get("output")))
            case "tool_search_output":
                found = (string(tool.get("name")) for tool in objects(item.get("tools")))
                self._take_output(call_id, f"Found: {', '.join(found)}")

    def _take_output(self, call_id: object, output: str) -> None:
        if call := self._answered(call_id):
            call.output = self._kept(output)
            if key(call_id) not in self._with_status:
                # An MCP tool that really ran has an item.
                call.is_error = call.name.startswith("mcp__") or bool(_COMPLAINT.match(output))

    def _take_action(self, thread: int, item: Json) -> None:
        action, call_key, status = _action(item), key(item.get("id")), item.get("status")
        if action is None:
            return
        name, arguments, output = action
        if call_key not in self._calls:
            turn = self._latest.get(thread) or self._message_turn(thread)
            self._add_call(turn, item.get("id"), name, arguments)
            self._unanswered.discard(call_key)  # the model waits on the script, not on this
        if not (call := self._calls.get(call_key)):
            return
        self._with_status.add(call_key)
        call.name = self._name(name)
        if status != "inProgress":
            call.output, call.is_error = self._kept(output), status != "completed"
        elif item["type"] == "commandExecution" and call.output == NO_RESULT:
            call.output, call.is_error = "[still running]", False


def _action(item: Json) -> tuple[str, object, str] | None:
    """The tool's name, its arguments and its output."""
    match item.get("type"):
        case "commandExecution":
            code = item.get("exitCode")
            ending = f"\n[exit code {code}]" if isinstance(code, int) and code else ""
            return "exec_command", {"cmd": item.get("command")}, string(item.get("aggregatedOutput")) + ending
        case "fileChange":
            return "apply_patch", {"changes": item.get("changes")}, string(item.get("status"))
        case "mcpToolCall":
            result = fields(item.get("result"))
            output = text_of(result.get("content")) or string(fields(item.get("error")).get("message"))
            if not output and result.get("structuredContent"):
                with suppress(RecursionError):
                    output = json.dumps(result["structuredContent"])
            return (
                f"mcp__{string(item.get('server'))}__{string(item.get('tool'))}",
                item.get("arguments"),
                output,
            )
    return None
