"""What a reply from the model's API cost, and whether it failed through the API's fault."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import orjson

from firegoat_ci.models.prices import anthropic_usage, openai_usage
from firegoat_ci.models.proxy_rules import Api
from firegoat_ci.models.stream import Json, StreamedMessage
from firegoat_ci.records.rollout import Usage

# Errors in a stream have no status, and some that have one mean another.
_STATUS_OF_KIND: Mapping[str, int] = {
    "authentication_error": 401,
    "invalid_api_key": 401,
    "billing_error": 402,
    "billing_hard_limit_reached": 402,
    "insufficient_quota": 402,
    "permission_error": 403,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
    "server_is_overloaded": 529,
}
_PROVOKED = re.compile(r"invalid_\w+|\w*policy\w*|\w*image\w*|context_length_exceeded|request_too_large")
# Anthropic answers these with a 400.
_NO_CREDIT = re.compile(
    r"Your credit balance|You have reached your specified|This organization has been disabled"
)
_USAGE_CHUNK = re.compile(rb'^data:.*"choices": ?\[\].*"usage": ?\{.*\r?\n\r?\n', re.MULTILINE)


@dataclass(frozen=True)
class ApiError:
    status: int
    message: str
    unknown_model: bool = False


@dataclass
class Reading:
    """As much of a reply as arrived."""

    usage: Usage | None = None
    whole: bool = False
    error: ApiError | None = None


def read_reply(api: Api, status: int, streamed: bool, body: bytes) -> Reading:
    reading = Reading()
    if status != 200:
        reading.error = ApiError(status, body.decode(errors="replace"))
    # A reply of another shape is simply not whole.
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        if status != 200:
            reading.error = _error(orjson.loads(body)["error"], status)
        elif api == "count_tokens":
            reading.whole = "input_tokens" in orjson.loads(body)
        elif api == "messages":
            _read_message(reading, streamed, body)
        else:
            for event in _openai_events(body) if streamed else [orjson.loads(body)]:
                _read_openai(reading, event)
    return reading


def without_usage_chunk(stream: bytes) -> bytes:
    return _USAGE_CHUNK.sub(b"", stream)


def _read_message(reading: Reading, streamed: bool, body: bytes) -> None:
    if not streamed:
        reading.usage, reading.whole = anthropic_usage(orjson.loads(body)["usage"]), True
        return
    stream = StreamedMessage()
    with suppress(ValueError):
        stream.read(body)
    if stream.message["usage"]:
        reading.usage = anthropic_usage(stream.message["usage"])
    reading.whole, reading.error = stream.whole, _error(stream.error) if stream.error else None


def _openai_events(stream: bytes) -> Iterator[Json]:
    for line in stream.splitlines():
        if line.startswith(b"data:") and line[5:].strip() != b"[DONE]":
            yield orjson.loads(line[5:])


def _read_openai(reading: Reading, event: Json) -> None:
    """Both of OpenAI's APIs give the usage last, so a reply that has it is whole."""
    reply = event.get("response") or event
    if reply.get("usage"):
        reading.usage, reading.whole = openai_usage(reply["usage"]), True
    if reply.get("error") or event.get("type") == "error":
        reading.error = _error(reply.get("error") or event)


def _error(error: Json, status: int | None = None) -> ApiError:
    kind, message = str(error.get("code") or error.get("type")), str(error.get("message"))
    if _STATUS_OF_KIND.get(kind) == 402 or _NO_CREDIT.match(message):
        return ApiError(402, message)
    if kind == "model_not_found" or (kind == "not_found_error" and message.startswith("model")):
        return ApiError(404, message, unknown_model=True)
    return ApiError(status or _STATUS_OF_KIND.get(kind, 400 if _PROVOKED.fullmatch(kind) else 500), message)
