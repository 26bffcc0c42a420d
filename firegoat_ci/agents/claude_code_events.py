"""Claude Code's `stream-json` protocol."""

from collections.abc import Callable
from uuid import uuid4

from firegoat_ci.agents.protocol import Stop
from firegoat_ci.agents.vendor_events import MOST_ENTRIES, Events, fields, key, objects, string, text_of
from firegoat_ci.models.stream import Json
from firegoat_ci.records.trace import Trace, Turn


class ClaudeCodeEvents(Events):
    def __init__(self, trace: Trace, redact: Callable[[str], str] = str) -> None:
        super().__init__(trace, redact)
        self.background_commands = 0  # the end of one wakes the agent again
        self._turns: dict[int, Turn] = {}  # by message: each of its blocks comes as an event
        self._running = False
        self._unheard = False  # our last message is still in its queue

    @property
    def at_rest(self) -> bool:
        """A result is not the end while a subagent works."""
        return self.stop is not None and not self._running

    def tell(self, message: str) -> None:
        self.stop, self._unheard = None, True
        event: Json = {"type": "user", "uuid": str(uuid4()), "message": {"role": "user", "content": message}}
        # Or else an answer such as `/v1/orders` would be taken for a slash command.
        self._send(event | ({"client_composed": True} if message.lstrip().startswith("/") else {}))

    def _ask_to_stop(self) -> None:
        self._send({"type": "control_request", "request_id": "stop", "request": {"subtype": "interrupt"}})

    def _take(self, event: Json) -> None:
        message = fields(event.get("message"))
        match event.get("type"):
            case "system":
                self._take_system(event)
            case "assistant" if message.get("model") != "<synthetic>":
                self._take_blocks(message)
            case "user" if event.get("isReplay"):
                self._unheard = False
            case "user":
                self._take_results(message)
            case "result" if not self._unheard or not self.has_acted:
                self.stop = self._stop_of(event)

    def _take_system(self, event: Json) -> None:
        match event.get("subtype"):
            case "init":
                if not self.has_acted:
                    self.trace.harness_version = self._name(event.get("claude_code_version")) or "unknown"
                for server in objects(event.get("mcp_servers")):
                    if server.get("status") in ("failed", "needs-auth"):
                        self.note(f"The MCP server {string(server.get('name'))} did not start.")
            case "session_state_changed":
                self._running = event.get("state") != "idle"
            case "background_tasks_changed":
                self.background_commands = len(objects(event.get("tasks")))

    def _take_blocks(self, message: Json) -> None:
        turn = self._turns.get(key(message.get("id"))) or self._new_turn()
        if len(self._turns) < MOST_ENTRIES:
            self._turns[key(message.get("id"))] = turn
        for block in objects(message.get("content")):
            match block.get("type"):
                case "text":
                    turn.text = self._joined(turn.text, block.get("text"))
                case "thinking":
                    turn.reasoning = self._joined(turn.reasoning, block.get("thinking"))
                case "tool_use":
                    self._add_call(turn, block.get("id"), string(block.get("name")), block.get("input"))

    def _take_results(self, message: Json) -> None:
        for block in objects(message.get("content")):
            if call := self._answered(block.get("tool_use_id")):
                call.output = self._kept(text_of(block.get("content")))
                call.is_error = bool(block.get("is_error"))

    def _stop_of(self, result: Json) -> Stop:
        said = string(result.get("result"))
        if result.get("stop_reason") == "refusal":
            return self._failed(said, "refused")
        if not result.get("is_error"):
            return Stop("finished", self._kept(said))
        full = result.get("terminal_reason") in ("prompt_too_long", "blocking_limit")
        return self._failed(said or string(result.get("subtype")), "context" if full else "finished")
