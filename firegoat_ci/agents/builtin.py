"""The builtin harness: a tool-using loop that runs outside the sandbox, with only its tools inside."""

import re
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import cache
from importlib import metadata

from firegoat_ci.agents.builtin_editor import editor_tool
from firegoat_ci.agents.builtin_tools import Tool, Toolbox, shell_tool
from firegoat_ci.agents.protocol import Assignment, Stop
from firegoat_ci.definitions.plan import DEFAULT_MODEL, AgentSpec
from firegoat_ci.errors import CostCapReached, UsageError
from firegoat_ci.models.client import ContextFull
from firegoat_ci.models.providers import provider_of
from firegoat_ci.models.stream import Json
from firegoat_ci.records.trace import Turn
from firegoat_ci.sandbox.protocol import SharedFolder

CALLS_FROM_SANDBOX = False

# It says how this place works, and nothing on how to go about a task: that is what is being measured.
SYSTEM = """\
You are a coding agent. A user has given you a task on a Linux machine, where your working folder is \
{workdir}. Use your tools to carry it out.

The user reads only the message that ends your turn. End your turn when you have finished, saying what you \
did, or when you need something that only the user can tell you, asking for it.

In tool results, secrets are replaced by marks such as [secret:NAME]. The real values are still there in \
variables, files and pipes."""

_GO_ON = "Your reply was cut off. Go on from there, in smaller steps."
_MOST_CUT_REPLIES = 3
_CACHE = {"type": "ephemeral"}


async def prepare(spec: AgentSpec, machine: str | None = None) -> Sequence[SharedFolder]:
    if provider_of(spec.model or DEFAULT_MODEL) != "anthropic":
        raise UsageError(
            f"The builtin harness speaks Anthropic's API, and {spec.model} is OpenAI's. "
            f"Use `harness: codex` with it, or a model such as {DEFAULT_MODEL}."
        )
    if spec.skills:
        from firegoat_ci.agents.builtin_skills import read_skills

        read_skills(spec.skills)
    return ()


def start(assignment: Assignment) -> "BuiltinAgent":
    return BuiltinAgent(assignment)


class BuiltinAgent:
    can_resume = True
    _toolbox: Toolbox

    def __init__(self, assignment: Assignment) -> None:
        self._job = assignment
        self._settings: Json = {}  # all of a request but its messages, fixed from the first
        self._history: list[Json] = []  # append-only, or signatures and the cache would break
        self._turns = 0
        self._held = AsyncExitStack()
        assignment.trace.harness_version = _version()

    async def tell(self, message: str) -> Stop:
        if not self._settings:
            await self._equip()
        self._add_from_user([_text(message)])
        try:
            return await self._work()
        except CostCapReached:
            return Stop("max_cost")
        except ContextFull:
            return Stop("context")

    async def close(self) -> None:
        await self._held.aclose()

    async def _equip(self) -> None:
        job, model = self._job, self._job.spec.model or DEFAULT_MODEL
        shell = job.sandbox.shell(job.env, job.redactor.known_values)
        self._held.callback(shell.close)
        tools: list[Tool] = [shell_tool(shell), editor_tool(job.sandbox, job.redactor)]
        notes: list[str] = []
        if job.spec.skills or job.spec.mcp_servers:
            from firegoat_ci.agents.builtin_extras import extras

            more, notes = await extras(job, self._held)
            tools += more
        self._toolbox = Toolbox(tools, job.redactor)
        system = "\n\n".join([SYSTEM.format(workdir=job.sandbox.workdir), *notes])
        self._settings = {
            "model": model,
            "system": [{**_text(system), "cache_control": _CACHE}],
            "tools": self._toolbox.definitions,
        }
        if _thinks_adaptively(model):
            # Without this, the narration between tool calls arrives empty.
            self._settings["thinking"] = {"type": "adaptive", "display": "summarized"}

    async def _work(self) -> Stop:
        job, cut_replies = self._job, 0
        while job.max_turns is None or self._turns < job.max_turns:
            reply = await job.models.reply(job.meter, **self._settings, messages=_marked(self._history))
            turn, reason = self._record(reply), reply["stop_reason"]
            calls = [block for block in reply["content"] if block["type"] == "tool_use"]
            if reason == "refusal":
                return Stop("refused", turn.text)
            is_cut = reason in ("max_tokens", "pause_turn")
            cut_replies = cut_replies + 1 if is_cut else 0
            if reason == "model_context_window_exceeded" or cut_replies == _MOST_CUT_REPLIES:
                return Stop("context", turn.text)
            if is_cut:
                self._add_from_user([*(self._toolbox.skip(call, turn) for call in calls), _text(_GO_ON)])
            elif calls:
                self._add_from_user([await self._toolbox.use(call, turn) for call in calls])
            else:
                return Stop("finished", turn.text)
        return Stop("max_turns")

    def _record(self, reply: Json) -> Turn:
        self._turns += 1
        # The API sends blank text, and replies of thinking alone, but takes neither back.
        blocks = [block for block in reply["content"] if block["type"] != "text" or block["text"].strip()]
        if any(block["type"] in ("text", "tool_use") for block in blocks):
            self._history.append({"role": "assistant", "content": blocks})
        return self._job.trace.add("agent", _joined(blocks, "text"), reasoning=_joined(blocks, "thinking"))

    def _add_from_user(self, blocks: list[Json]) -> None:
        self._history.append({"role": "user", "content": blocks})


@cache
def _version() -> str:
    return metadata.version("firegoat-ci")


def _text(text: str) -> Json:
    return {"type": "text", "text": text.encode(errors="replace").decode()}


def _joined(blocks: list[Json], kind: str) -> str:
    return "\n\n".join(block[kind] for block in blocks if block["type"] == kind and block[kind])


def _marked(history: list[Json]) -> list[Json]:
    """With cache marks at the end of this request and of the last, however many blocks lie between."""
    messages = history.copy()
    for index in (-1, -3) if len(messages) >= 3 else (-1,):
        *blocks, last = messages[index]["content"]
        if messages[index]["role"] == "user":
            messages[index] = {"role": "user", "content": [*blocks, {**last, "cache_control": _CACHE}]}
    return messages


def _thinks_adaptively(model: str) -> bool:
    """Claude 4.6 and later."""
    version = re.search(r"claude-[a-z]+-(\d+)(?:[-.](\d)(?!\d))?", model)
    return version is not None and (int(version[1]), int(version[2] or 0)) >= (4, 6)
