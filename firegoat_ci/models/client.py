"""The run's one model client: the anthropic SDK, with our retries and our meters."""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import orjson
from pydantic import BaseModel, ValidationError

from firegoat_ci.errors import Fault
from firegoat_ci.models.backoff import Backoff
from firegoat_ci.models.budget import Meter
from firegoat_ci.models.providers import KEY_VARIABLES, Endpoint, Provider, endpoint_of
from firegoat_ci.models.stream import Json

if TYPE_CHECKING:
    from anthropic.types import Message

    from firegoat_ci.models.messages_api import MessagesApi

Answer = TypeVar("Answer", bound=BaseModel)

# Thinking counts against it.
MAX_TOKENS = 32_000
_ASKS = 3


class ContextFull(Exception):
    """The conversation no longer fits in the model's context."""


class Models:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self.backoff = Backoff.from_environ(environ)
        self.secrets = {
            name: key for name in KEY_VARIABLES.values() if (key := environ.get(name, "").strip())
        }
        self._api: asyncio.Future[MessagesApi] | None = None

    def endpoint(self, provider: Provider) -> Endpoint:
        """Raises `UsageError` if its key is missing."""
        return endpoint_of(provider, self._environ)

    def warm(self) -> "asyncio.Future[MessagesApi]":
        """Starts loading the SDK and the prices in a thread, which takes a second. No need to await it."""
        if self._api is None:
            settings = self.endpoint("anthropic"), self.backoff.longest_delay_s
            self._api = asyncio.get_running_loop().run_in_executor(None, _load, *settings)
        return self._api

    async def reply(self, meter: Meter, **params: Any) -> Json:
        """One whole message in wire form, whatever its stop reason. `params` are the request's body.

        Raises `Fault`, `BudgetSpent`, `CostCapReached`, or `ContextFull` if the prompt is too long.
        """
        loading = self.warm()
        if not loading.done():
            with meter.waiting():
                await asyncio.shield(loading)
        api = loading.result()
        body = orjson.dumps({"max_tokens": MAX_TOKENS, **params, "stream": True}, default=_wire_form)
        return await self.backoff.run(meter, lambda: api.send(body, params["model"], meter))

    async def create(self, meter: Meter, **params: Any) -> "Message":
        """As `reply`, with the SDK's types. A reply that ran out of context raises `ContextFull` too."""
        message = await self.reply(meter, **params)
        if message["stop_reason"] == "model_context_window_exceeded":
            raise ContextFull("The model ran out of context while it answered.")
        from anthropic.types import Message

        return Message.construct(**message)

    async def ask(self, meter: Meter, model: str, system: str, prompt: str, form: type[Answer]) -> Answer:
        """One answer in that form. After three that are refused, cut short or malformed, a `Fault`."""
        await asyncio.shield(self.warm())
        from anthropic import transform_schema

        for _ in range(_ASKS):
            message = await self.reply(
                meter,
                model=model,
                system=system,
                messages=[{"role": "user", "content": prompt}],
                output_config={"format": {"type": "json_schema", "schema": transform_schema(form)}},
            )
            texts = [block["text"] for block in message["content"] if block["type"] == "text"]
            trouble = f"it stopped with {message['stop_reason']}"
            if message["stop_reason"] == "end_turn":
                try:
                    return form.model_validate_json(texts[-1] if texts else "")
                except ValidationError:
                    trouble = "its answer was not in the form asked for"
        raise Fault("model", f"{model} gave no usable answer in {_ASKS} tries: {trouble}.", passing=True)

    async def close(self) -> None:
        loading, self._api = self._api, None
        if loading is not None:
            await (await loading).close()


def _load(endpoint: Endpoint, patience_s: float) -> "MessagesApi":
    from firegoat_ci.definitions.plan import DEFAULT_MODEL
    from firegoat_ci.models.messages_api import MessagesApi
    from firegoat_ci.models.prices import has_price

    has_price(DEFAULT_MODEL)
    return MessagesApi(endpoint, patience_s)


def _wire_form(value: object) -> object:
    """The SDK's blocks go back into a conversation just as they came."""
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    raise TypeError(f"{type(value).__name__} cannot be sent to a model")
