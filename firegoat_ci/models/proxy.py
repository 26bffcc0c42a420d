"""The model proxy: how an agent inside a sandbox reaches its pinned model without the real key.

A reply is held back until it is whole, so that a call that breaks off is retried unseen by the agent.
"""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from multidict import CIMultiDict

from firegoat_ci.errors import BudgetSpent, CostCapReached, Fault
from firegoat_ci.gateway.handler import Onward, Request, Response, TooLarge
from firegoat_ci.models.backoff import CallFailed
from firegoat_ci.models.budget import Meter
from firegoat_ci.models.client import Models
from firegoat_ci.models.providers import KEY_VARIABLES, provider_of
from firegoat_ci.models.proxy_errors import error_event, refusal_response
from firegoat_ci.models.proxy_replies import ApiError, read_reply, without_usage_chunk
from firegoat_ci.models.proxy_rules import Call, Refused, api_at, vet
from firegoat_ci.text import one_line

HOST = "model.firegoat.internal"
# A harness that sends this gets that many answers to requests that offer tools, then a refusal.
MAX_TURNS_HEADER = "x-firegoat-max-turns"
OUT_OF_TURNS = "The agent has used all of its max-turns."

_LARGEST_REQUEST = 32 << 20  # the Messages API's own limit
_LARGEST_REPLY = 64 << 20
_CALLS_AT_ONCE = 8  # bounds our memory, and how far a burst of calls can pass `max-cost`
_SHORTEST_REAL_KEY = 16  # a local server's key may be a word such as `test`, which replies hold by chance
# Nothing that picks an account, a project or a workspace.
_ASKED_HEADERS = re.compile(
    r"accept|user-agent|anthropic-(version|beta)|openai-beta|originator|(session|thread|x-client-request)-id"
    r"|x-app|x-(claude-code|codex|openai|stainless)-.*"
)
_ANSWERED_HEADERS = ("content-type", "request-id", "x-request-id", "x-codex-turn-state")


class ModelProxy:
    """A gateway handler for one rollout."""

    url = f"http://{HOST}"
    route = "model"

    def __init__(self, model: str, models: Models, meter: Meter, *, keep_alive_s: float = 15) -> None:
        self.token = f"firegoat-{secrets.token_hex(20)}"
        # What ended the agent's access: a `Fault`, `BudgetSpent` or `CostCapReached`.
        self.stopped: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self._model = model
        self._provider = provider_of(model)
        self._endpoint = models.endpoint(self._provider)
        self._backoff = models.backoff
        self._meter = meter
        self._keep_alive_s = keep_alive_s
        self._room = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._calls: set[asyncio.Task[Response]] = set()
        self._retrying: dict[object, CallFailed] = {}  # by task: the last failure of a call in flight
        self._refusal: Refused | None = None  # the answer to everything, once access has ended
        self._turns = 0
        self._has_answered = False

    def revoke(self) -> None:
        """Ends the token, and the calls in flight."""
        self._end_access(Refused(401, "This token ended with its agent."))

    def require_no_outage(self) -> None:
        """Raises `Fault` if a call is being retried: an agent that ends then has run out of patience."""
        for failure in self._retrying.values():
            raise Fault("model", f"The agent gave up while its call was retried. {failure}", passing=True)

    def claims(self, host: str) -> bool:
        return host == HOST

    async def handle(self, request: Request, onward: Onward) -> Response:
        try:
            call = await self._admit(request)
        except Refused as refusal:
            return refusal_response(refusal)
        task = asyncio.create_task(self._forward(request, call, onward))
        self._calls.add(task)
        task.add_done_callback(self._release)
        async with _seen_through(task):
            await asyncio.wait([task], timeout=self._keep_alive_s if call.streamed else None)
        if task.done():
            return self._outcome(task)
        headers = CIMultiDict({"content-type": "text/event-stream"})
        return Response(200, route="model", headers=headers, body=self._kept_alive(task, call))

    async def _admit(self, request: Request) -> Call:
        """Takes a place in `_room`, unless it raises."""
        self._require_token(request)
        api = api_at(self._model, request.method, request.target.partition("?")[0])
        if any(coding != "identity" for coding in request.headers.getall("content-encoding", ())):
            raise Refused(415, "A compressed request is refused. Send plain JSON.")
        await self._room.acquire()
        try:
            try:
                call = vet(self._model, api, await request.read(_LARGEST_REQUEST))
            except TooLarge as error:
                raise Refused(413, "The request is larger than 32 MB.") from error
            self._require_token(request)
            limit = request.headers.get(MAX_TURNS_HEADER, "")
            if call.is_turn and re.fullmatch(r"[0-9]{1,9}", limit) and self._turns >= int(limit):
                raise Refused(402, OUT_OF_TURNS)
        except BaseException:
            self._room.release()
            raise
        self._turns += call.is_turn
        return call

    def _require_token(self, request: Request) -> None:
        bearer = request.headers.get("authorization", "").rpartition(" ")[2]
        offered = (key.encode(errors="replace") for key in (request.headers.get("x-api-key", ""), bearer))
        if not any(secrets.compare_digest(key, self.token.encode()) for key in offered):
            raise Refused(401, "Send this rollout's token, as `x-api-key` or as a bearer token.")
        if self._refusal:
            raise Refused(self._refusal.status, str(self._refusal))

    def _release(self, task: "asyncio.Task[Response]") -> None:
        self._calls.discard(task)
        self._retrying.pop(task, None)
        self._room.release()

    def _end_access(self, refusal: Refused) -> None:
        self._refusal = self._refusal or refusal
        for task in self._calls - {asyncio.current_task()}:
            task.cancel()

    def _outcome(self, task: "asyncio.Task[Response]") -> Response:
        return refusal_response(self._refusal) if task.cancelled() and self._refusal else task.result()

    async def _kept_alive(self, task: "asyncio.Task[Response]", call: Call) -> AsyncIterator[bytes]:
        """Comments while the model works, since clients give up on a silent connection."""
        async with _seen_through(task):
            while not task.done():
                yield b": waiting\n\n"
                await asyncio.wait([task], timeout=self._keep_alive_s)
        response = self._outcome(task)
        body = await response.read(_LARGEST_REPLY)
        yield body if response.status == 200 else error_event(call, body)

    async def _forward(self, request: Request, call: Call, onward: Onward) -> Response:
        headers = CIMultiDict(
            (k, v) for k, v in request.headers.items() if _ASKED_HEADERS.fullmatch(k.lower())
        )
        headers.update({"content-type": "application/json", "accept-encoding": "identity"})
        path, _, query = request.target.partition("?")
        if self._provider == "anthropic":
            headers["x-api-key"] = self._endpoint.key
            url = self._endpoint.url + path + ("?beta=true" if query == "beta=true" else "")
        else:
            headers["authorization"] = f"Bearer {self._endpoint.key}"
            url = self._endpoint.url + path.removeprefix("/v1")

        async def attempt() -> Response:
            outgoing = Request("POST", "https", HOST, 443, path, headers=headers.copy(), body=call.body)
            try:
                with self._meter.listening(self._backoff.longest_delay_s) as heard:
                    return await self._receive(call, await onward.send(outgoing, url), heard)
            except CallFailed as failure:
                self._retrying[asyncio.current_task()] = failure
                raise

        try:
            response = await self._backoff.run(self._meter, attempt)
        except (Fault, BudgetSpent, CostCapReached) as reason:
            if not self.stopped.done():
                self.stopped.set_result(reason)
            # Both vendors' clients give up at once on a 402.
            refusal = Refused(
                402, "The model is no longer available." if isinstance(reason, Fault) else str(reason)
            )
            self._end_access(refusal)
            return refusal_response(refusal)
        self._turns -= call.is_turn and response.status != 200
        return response

    async def _receive(self, call: Call, response: Response, heard: Callable[[], None]) -> Response:
        """The reply for the agent, or `CallFailed`. Whatever tokens the API reported are metered."""
        if response.error:
            raise CallFailed(f"The connection to the model's API failed: {self._quoted(response.error)}")
        received = bytearray()
        try:
            await _collect(response, received, heard)
        finally:
            body = bytes(received)
            reading = read_reply(call.api, response.status, call.streamed, body)
            if reading.usage:
                self._meter.add(self._model, reading.usage, wasted=bool(reading.error) or not reading.whole)
        if error := reading.error:
            if self._is_fault(call, error):
                raise CallFailed(self._explained(error), error.status, response.headers)
        elif not reading.whole:
            raise CallFailed("The model's API did not send a whole reply, with its token counts.")
        self._has_answered |= not error
        headers = CIMultiDict(
            {k: self._hidden(v) for k in _ANSWERED_HEADERS if (v := response.headers.get(k))}
        )
        body = without_usage_chunk(body) if call.usage_added else body
        if error or len(self._endpoint.key) >= _SHORTEST_REAL_KEY:
            body = body.replace(self._endpoint.key.encode(), self._hidden(self._endpoint.key).encode())
        return Response(response.status, route="model", headers=headers, body=body)

    def _is_fault(self, call: Call, error: ApiError) -> bool:
        """Any other refusal was provoked by the request, and is the agent's to deal with."""
        if error.status == 404:
            # After an answer the URL is known to be right. Many servers cannot count tokens.
            return error.unknown_model or not (self._has_answered or call.api == "count_tokens")
        return error.status in (401, 402, 403, 405, 407, 408, 409, 429) or error.status // 100 != 4

    def _explained(self, error: ApiError) -> str:
        advice = {
            401: f"Check {KEY_VARIABLES[self._provider]}.",
            402: "Check the account's credit.",
            403: f"Check that the key may use {self._model}.",
            404: f"Check the name {self._model} and {self._provider.upper()}_BASE_URL.",
        }.get(error.status, "")
        return f"The model's API answered {error.status}: {self._quoted(error.message)} {advice}".strip()

    def _hidden(self, text: str) -> str:
        return text.replace(self._endpoint.key, f"[secret:{KEY_VARIABLES[self._provider]}]")

    def _quoted(self, text: str) -> str:
        return one_line(self._hidden(text), 300)


@asynccontextmanager
async def _seen_through(task: "asyncio.Task[Response]") -> AsyncIterator[None]:
    """If the client hangs up, the call goes on to its end, where its cost is. Only `revoke` cuts it short."""
    try:
        yield
    except (asyncio.CancelledError, GeneratorExit):
        await asyncio.wait([task])
        raise


async def _collect(response: Response, received: bytearray, heard: Callable[[], None]) -> None:
    """What arrives before any break. Its content says whether the reply is whole."""
    if isinstance(response.body, bytes):
        received += response.body
        return
    with suppress(Exception):
        async for chunk in response.body:
            heard()
            received += chunk
            if len(received) > _LARGEST_REPLY:
                return
