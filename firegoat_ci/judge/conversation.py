"""A conversation in which the judge's model uses tools and then fills in a form."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from firegoat_ci.errors import BudgetSpent, CostCapReached, Fault
from firegoat_ci.judge.evidence import Judge
from firegoat_ci.models.client import ContextFull

if TYPE_CHECKING:
    from anthropic.types import Message, ToolUseBlock

ATTEMPTS = 3
CALLS_AT_ONCE = 12
_CACHED = {"type": "ephemeral"}
_AGAIN = "Answer again in the same form. The rest is kept from your last answer, so give it no quotes."

Content = str | list[dict[str, Any]]


class Form(BaseModel):
    """What the model fills in: a tool's input, or its answer."""


Answer = TypeVar("Answer", bound=Form)


class ToolError(Exception):
    """Goes back to the model, which can try something else."""


class NoAnswer(Exception):
    """The model gave nothing that can be used. The message is for people."""


@dataclass(frozen=True)
class Tool:
    name: str
    form: type[Form]  # its docstring describes the tool
    use: Callable[[Any], Awaitable[Content]]


class Conversation(Generic[Answer]):
    """Its history is only ever added to, as prompt caching and thinking blocks both need."""

    def __init__(
        self,
        judge: Judge,
        system: str,
        tools: Sequence[Tool],
        form: type[Answer],
        rounds: int,
        *,
        asked_as: type[Form] | None = None,
        goes_on: bool = True,
    ) -> None:
        """`asked_as` is a narrower form to send. `goes_on` is whether the model is likely to use a tool."""
        self._judge = judge
        self._system = system
        self._form = form
        self._asked_as = asked_as or form
        self._goes_on = goes_on
        self._tools = {tool.name: tool for tool in tools}
        self._rounds_left = rounds
        self._messages: list[Any] = []

    @cached_property
    def _prefix(self) -> dict[str, Any]:
        from anthropic import transform_schema

        schemas = {name: transform_schema(tool.form) for name, tool in self._tools.items()}
        return {
            "model": self._judge.model,
            "system": [{"type": "text", "text": self._system, "cache_control": _CACHED}],
            "tools": [
                {"name": name, "description": schema.pop("description"), "input_schema": schema}
                for name, schema in schemas.items()
            ],
            "output_config": {"format": {"type": "json_schema", "schema": transform_schema(self._asked_as)}},
        }

    async def settle(self, opening: Content, accept: Callable[[Answer], Awaitable[list[str]]]) -> None:
        """Asks until `accept` finds no problem with the answer. Raises `NoAnswer`."""
        await asyncio.shield(self._judge.models.warm())  # the SDK loads in a thread, not on the loop
        self._messages.append({"role": "user", "content": opening})
        for _ in range(ATTEMPTS):
            reply = await self._work()
            text = next((block.text for block in reversed(reply.content) if block.type == "text"), "")
            if reply.stop_reason != "end_turn" or not text.strip():
                # A reply that was cut short is no part of the history: the same request goes again.
                problems = [f"Its reply ended ({reply.stop_reason}) with no verdict."]
                continue
            try:
                problems = await accept(self._form.model_validate_json(text))
            except ValidationError:
                problems = ["The reply is not the JSON that was asked for."]
            if not problems:
                return
            again = "\n".join(["That cannot be accepted.", *problems, _AGAIN])
            self._messages += [reply.to_param(), {"role": "user", "content": again}]
        raise NoAnswer(f"The judge gave no usable verdict in {ATTEMPTS} tries. {problems[0]}")

    async def _work(self) -> "Message":
        while True:
            reply = await self._send()
            calls = [block for block in reply.content if block.type == "tool_use"]
            if reply.stop_reason != "tool_use" or not calls or self._rounds_left <= 0:
                return reply
            self._rounds_left -= 1
            results = [await self._answer(call, index) for index, call in enumerate(calls)]
            if self._rounds_left == 0:
                results.append({"type": "text", "text": "That was the last use of tools. Answer now."})
            self._messages += [reply.to_param(), {"role": "user", "content": results}]

    async def _send(self) -> "Message":
        params = {**self._prefix, "messages": self._messages}
        if self._goes_on or len(self._messages) > 1:
            # Writing to the cache costs extra, which only a later request earns back.
            params["cache_control"] = _CACHED
        if self._rounds_left <= 0:
            params["tool_choice"] = {"type": "none"}
        try:
            return await self._judge.models.create(self._judge.meter, **params)
        except BudgetSpent as error:
            raise NoAnswer(str(error)) from error
        except (Fault, ContextFull, CostCapReached) as error:
            raise NoAnswer(f"The judge's model failed: {error}") from error

    async def _answer(self, call: "ToolUseBlock", index: int) -> dict[str, Any]:
        result = {"type": "tool_result", "tool_use_id": call.id}
        try:
            if index >= CALLS_AT_ONCE:
                raise ToolError(f"Make at most {CALLS_AT_ONCE} calls at once.")
            if (tool := self._tools.get(call.name)) is None:
                raise ToolError("There is no such tool.")
            return {**result, "content": await tool.use(tool.form.model_validate(call.input))}
        except ValidationError:
            return {**result, "content": "The input does not fit the tool's schema.", "is_error": True}
        except ToolError as error:
            return {**result, "content": str(error), "is_error": True}
