"""How the builtin agent's tool calls are run, traced and answered, and its shell tool."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from firegoat_ci.models.stream import Json
from firegoat_ci.records.trace import ToolCall, Turn
from firegoat_ci.redaction import Redactor
from firegoat_ci.sandbox.protocol import Shell
from firegoat_ci.text import clip, plain

T = TypeVar("T")

LONGEST_OUTPUT = 30_000
_USUAL_COMMAND_S = 120
_LONGEST_COMMAND_S = 3600
_UNFINISHED = "[The agent was stopped before this call ended.]"
_NOT_RUN = "This call was not run, because the reply that made it was cut off."


class ToolFailed(Exception):
    """Its message is what the model gets."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Json
    run: Callable[[Json], Awaitable[str]]  # may raise `ToolFailed`


class Toolbox:
    def __init__(self, tools: Sequence[Tool], redactor: Redactor) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._redactor = redactor
        self.definitions = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
            for tool in tools
        ]

    async def use(self, block: Json, turn: Turn) -> Json:
        """Runs a `tool_use` block and returns its `tool_result`. The call is in the trace from its start."""
        call = _traced(block, turn, _UNFINISHED)
        try:
            if call.name not in self._tools:
                raise ToolFailed(f"There is no tool named {call.name}.")
            output = await self._tools[call.name].run(call.arguments)
            call.is_error = False
        except ToolFailed as failure:
            output = str(failure)
        call.output = shown(output, self._redactor.text, LONGEST_OUTPUT)
        return _result(call, shown(output, self._redactor.known_values, LONGEST_OUTPUT))

    def skip(self, block: Json, turn: Turn) -> Json:
        return _result(_traced(block, turn, _NOT_RUN), _NOT_RUN)


def shown(text: str, redact: Callable[[str], str], limit: int) -> str:
    """Text from the sandbox, fit for the model or the trace."""
    redacted = redact(text)
    readable = plain(redacted)
    # Taking out colour codes can join the halves of a secret.
    return clip(redacted if readable == redacted else redact(readable), limit)


def _traced(block: Json, turn: Turn, output: str) -> ToolCall:
    call = ToolCall(
        id=block["id"], name=block["name"], arguments=block["input"], output=output, is_error=True
    )
    turn.calls.append(call)
    return call


def _result(call: ToolCall, output: str) -> Json:
    content = output if output.strip() else "(no output)"
    return {"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": call.is_error}


def argument(arguments: Json, name: str, kind: type[T], default: T | None = None) -> T:
    value = default if arguments.get(name) is None else arguments[name]
    if not isinstance(value, kind):
        raise ToolFailed(f"`{name}` is missing, or is not of the type that the tool's schema gives.")
    return value


def shell_tool(shell: Shell) -> Tool:
    async def run(arguments: Json) -> str:
        if arguments.get("restart") is True:
            await shell.restart()
            if not arguments.get("command"):
                return "The shell was restarted."
        timeout_s = min(max(argument(arguments, "timeout_s", int, _USUAL_COMMAND_S), 1), _LONGEST_COMMAND_S)
        done = await shell.run(argument(arguments, "command", str), timeout_s)
        if done.timed_out:
            note = f"[Killed after {timeout_s} s. The next command gets a new shell.]"
        elif done.ended_shell:
            note = f"[The shell ended with exit code {done.exit_code}. The next command gets a new one.]"
            if not done.exit_code:
                return f"{done.output}{note}"
        elif done.exit_code:
            note = f"[Exit code {done.exit_code}]"
        else:
            return done.output
        raise ToolFailed(f"{done.output.rstrip()}\n{note}".lstrip("\n"))

    description = (
        "Runs a command in a shell, and returns its stdout and stderr together. The folder and the variables "
        "carry over from call to call. There is no terminal and stdin is empty. Start a server in the "
        "background, with `&`. The middle of a very long output is left out."
    )
    properties = {
        "command": {"type": "string"},
        "timeout_s": {
            "type": "integer",
            "description": f"Its time limit: {_USUAL_COMMAND_S} s if unset, at most {_LONGEST_COMMAND_S}.",
        },
        "restart": {"type": "boolean", "description": "Start a new shell first."},
    }
    return Tool("bash", description, {"type": "object", "properties": properties}, run)
