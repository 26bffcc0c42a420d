"""What a rollout's token may ask of the model's API."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NoReturn

from firegoat_ci.models.providers import Provider, provider_of
from firegoat_ci.models.stream import Json

Api = Literal["messages", "count_tokens", "responses", "chat"]

_APIS: Mapping[Provider, Mapping[str, Api]] = {
    "anthropic": {"/v1/messages": "messages", "/v1/messages/count_tokens": "count_tokens"},
    "openai": {"/v1/responses": "responses", "/v1/chat/completions": "chat"},
}
# Tools that the client runs, and tool search, which reads only the request's own tools.
_CLIENT_TOOL = re.compile(
    r"custom|function|namespace|local_shell|apply_patch|computer(_use_preview)?|tool_search"
    r"|(bash|text_editor|memory|computer)_\d{8}|tool_search_tool_(bm25|regex)(_\d{8})?"
)
_AT_THE_PROVIDER = "would run at the provider, outside the sandbox and its url-map"
_REFUSED_FIELDS = {
    **dict.fromkeys(
        ("mcp_servers", "container", "web_search_options", "plugins", "prompt"), _AT_THE_PROVIDER
    ),
    **dict.fromkeys(("fallbacks", "models"), "could switch to another model"),
    "background": "would leave the call unmetered",
    "billing_policy": "would bill another account",
}
_LIST_PRICE_TIERS = (None, "auto", "default", "standard", "standard_only", "flex")
# Not schemas or a call's arguments, where any key may mean anything.
_HOLDERS = ("tools", "tool", "system", "messages", "content", "source", "output")
_JUDGED_FIELDS = {
    *("model", "speed", "service_tier", "stream", "stream_options", "input", "type", "definition"),
    *("environment", "image_url", "file_url", *_HOLDERS, *_REFUSED_FIELDS),
}


class Refused(Exception):
    """The proxy's own answer to a request that it does not pass on."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class Call:
    api: Api
    body: bytes  # to send
    streamed: bool
    is_turn: bool  # it offers tools, unlike a side call such as the summary of a page
    usage_added: bool  # we asked for a usage chunk that the client does not expect


def api_at(model: str, method: str, path: str) -> Api:
    apis = _APIS[provider_of(model)]
    if method != "POST" or path not in apis:
        raise Refused(404, f"For {model}, only POST {' and '.join(apis)} are served.")
    return apis[path]


def vet(model: str, api: Api, body: bytes) -> Call:
    """Raises `Refused` unless the request is for the pinned model alone, at its list price."""
    request = _parse(body)
    if request.get("model") != model:
        raise Refused(400, f"This rollout is pinned to {model}. Ask for that model.")
    for name, why in _REFUSED_FIELDS.items():
        if request.get(name) not in (None, False, []):
            raise Refused(400, f"`{name}` is refused: it {why}.")
    for name in ("speed", "service_tier"):
        if request.get(name) not in _LIST_PRICE_TIERS:
            raise Refused(400, f"That `{name}` is refused: it costs more than the list price.")
    streamed = request.get("stream")
    if not isinstance(streamed, bool | None):
        raise Refused(400, "`stream` must be true or false.")
    tools = list(_tools(request))
    for tool in tools:
        _require_client_tool(tool)
    options = request.get("stream_options")
    options = options if isinstance(options, dict) else {}
    usage_added = api == "chat" and bool(streamed) and options.get("include_usage") is not True
    if usage_added:
        # The one change ever made to a body: without it, this stream would not say what it cost.
        body = json.dumps(request | {"stream_options": options | {"include_usage": True}}).encode()
    return Call(api, body, bool(streamed), bool(tools) and api != "count_tokens", usage_added)


def _parse(body: bytes) -> Json:
    """Stricter than any server, so that none can read it another way."""
    try:
        request = json.loads(body.decode(), object_pairs_hook=_without_repeats, parse_constant=_not_json)
    except (ValueError, RecursionError) as error:
        raise Refused(400, f"The body must be JSON in UTF-8: {error}") from error
    if not isinstance(request, dict):
        raise Refused(400, "The body must be a JSON object.")
    return request


def _without_repeats(pairs: list[tuple[str, object]]) -> Json:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("an object repeats a key")
    return fields


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a number")


def _require_lower_case(fields: Json) -> None:
    # Some servers match keys whatever their case.
    for key in fields:
        if key not in _JUDGED_FIELDS and key.casefold() in _JUDGED_FIELDS:
            raise Refused(400, f"The field `{key}` must be written in lower case.")


def _tools(request: Json) -> Iterator[object]:
    """Every tool on offer, those inside the conversation too. Refuses any URL for the provider to fetch."""
    pending: list[object] = [request, request.get("input")]
    while pending:
        part = pending.pop()
        if isinstance(part, list):
            pending += part
        if not isinstance(part, dict):
            continue
        _require_lower_case(part)
        _require_inline(part)
        listed = part.get("tools") or []
        yield from listed if isinstance(listed, list) else [listed]
        if part.get("type") == "tool_definition":
            yield part.get("definition")
        pending += [part.get(key) for key in _HOLDERS]


def _require_inline(part: Json) -> None:
    image = part.get("image_url")
    urls = [part.get("file_url"), image.get("url") if isinstance(image, dict) else image]
    if part.get("type") == "url" or any(url and not str(url).startswith("data:") for url in urls):
        raise Refused(400, f"A file given by URL is refused: its fetch {_AT_THE_PROVIDER}. Send its content.")


def _require_client_tool(tool: object) -> None:
    kind = (tool.get("type") or "custom") if isinstance(tool, dict) else None
    if isinstance(tool, dict) and kind == "shell" and tool.get("environment") == {"type": "local"}:
        return
    if not isinstance(kind, str) or not _CLIENT_TOOL.fullmatch(kind):
        raise Refused(400, f"The tool type {str(kind)[:60]} is refused: it {_AT_THE_PROVIDER}.")
