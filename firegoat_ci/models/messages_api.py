"""One attempt at one call to the Messages API. Importing this imports the SDK."""

from collections.abc import Callable
from contextlib import suppress

import anthropic
import httpx2

from firegoat_ci.models.backoff import CallFailed
from firegoat_ci.models.budget import Meter
from firegoat_ci.models.client import ContextFull
from firegoat_ci.models.prices import anthropic_usage
from firegoat_ci.models.providers import Endpoint
from firegoat_ci.models.stream import Json, StreamedMessage
from firegoat_ci.text import one_line

_LONGEST_STREAM = 64 << 20
_STATUS_OF_EVENT = {"rate_limit_error": 429, "overloaded_error": 529}
_ADVICE = {
    401: "Check ANTHROPIC_API_KEY.",
    402: "Check the account's credit.",
    403: "Check that the key may use this model.",
    404: "Check the model's name and ANTHROPIC_BASE_URL.",
}


class MessagesApi:
    def __init__(self, endpoint: Endpoint, patience_s: float) -> None:
        self._patience_s = patience_s
        self._key = endpoint.key
        self._sdk = anthropic.AsyncAnthropic(
            api_key=endpoint.key,
            base_url=endpoint.url,
            max_retries=0,
            timeout=anthropic.Timeout(300, connect=10),
            open_telemetry=False,
        )

    async def send(self, body: bytes, model: str, meter: Meter) -> Json:
        """The whole message, or `CallFailed`. Whatever tokens the API reported are metered either way."""
        received, streamed, wasted = bytearray(), StreamedMessage(), True
        try:
            try:
                with meter.listening(self._patience_s) as heard:
                    await self._post(body, received, heard)
            finally:
                with suppress(ValueError):
                    streamed.read(bytes(received))
            self._require_usable(streamed)
            wasted = False
            return streamed.message
        finally:
            if streamed.message["usage"]:
                meter.add(model, anthropic_usage(streamed.message["usage"]), wasted=wasted)

    async def close(self) -> None:
        await self._sdk.close()

    async def _post(self, body: bytes, received: bytearray, heard: Callable[[], None]) -> None:
        # A ready-made body and a raw response spare the SDK's walk over the whole history.
        try:
            response = await self._sdk.post(
                "/v1/messages",
                cast_to=httpx2.Response,
                content=body,
                stream=True,
                options={"follow_redirects": False},
            )
            try:
                async for chunk in response.aiter_bytes():
                    heard()
                    received += chunk
                    if len(received) > _LONGEST_STREAM:
                        raise CallFailed("The model's API sent a reply of over 64 MB.")
            finally:
                await response.aclose()
        except anthropic.APIStatusError as error:
            raise self._refusal(error) from error
        except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
            cause = error.__cause__ or error
            detail = self._quoted(str(cause) or type(cause).__name__)
            raise CallFailed(f"The connection to the model's API failed: {detail}") from error

    def _refusal(self, error: anthropic.APIStatusError) -> Exception:
        status, detail = error.status_code, error.body
        for key in ("error", "message"):
            if isinstance(detail, dict):
                detail = detail.get(key, detail)
        said = self._quoted(detail or error.response.reason_phrase)
        if status == 413 or (status == 400 and "prompt is too long" in said):
            return ContextFull(said)
        reason = f"The model's API answered {status}: {said.rstrip('.')}. {_ADVICE.get(status, '')}"
        return CallFailed(reason.strip(), status, error.response.headers)

    def _require_usable(self, streamed: StreamedMessage) -> None:
        if error := streamed.error:
            reason = f"The model's API broke off its reply: {self._quoted(error.get('message'))}"
            raise CallFailed(reason, _STATUS_OF_EVENT.get(str(error.get("type"))))
        if not streamed.whole:
            raise CallFailed("The model's API did not send a whole reply.")
        if streamed.message["stop_reason"] == "schema_enforcement_failed":
            raise CallFailed("The model's API could not keep its reply to the schema.")

    def _quoted(self, detail: object) -> str:
        return one_line(str(detail).replace(self._key, "[secret:ANTHROPIC_API_KEY]"), 300)
