"""A small MCP client: it lists a server's tools and calls them. Whatever the server sends is hostile."""

import asyncio
import itertools
from contextlib import suppress
from typing import Any, TypeVar

import orjson
from pydantic import BaseModel, Field, ValidationError

from firegoat_ci.agents.mcp_transports import LARGEST_MESSAGE, McpError, Transport
from firegoat_ci.models.stream import Json

Shape = TypeVar("Shape", bound=BaseModel)

MOST_TOOLS = 500
_HANDSHAKE_VERSION = "2025-11-25"
_STATELESS_VERSION = "2026-07-28"
_CLIENT = {"name": "firegoat-ci", "version": "1"}
_STATELESS_META = {
    "io.modelcontextprotocol/protocolVersion": _STATELESS_VERSION,
    "io.modelcontextprotocol/clientInfo": _CLIENT,
    "io.modelcontextprotocol/clientCapabilities": {},
}


class ListedTool(BaseModel):
    name: str
    description: str | None = None
    input_schema: Json = Field(default_factory=dict, alias="inputSchema")


class _Greeting(BaseModel):
    version: str = Field(_STATELESS_VERSION, alias="protocolVersion", pattern=r"^[\w.-]{1,40}$")
    capabilities: Json
    instructions: str | None = None


class _Page(BaseModel):
    tools: list[ListedTool]
    cursor: str | None = Field(None, alias="nextCursor")


class _Outcome(BaseModel):
    content: list[Json] = Field(default_factory=list)
    structured: Any = Field(None, alias="structuredContent")
    is_error: bool | None = Field(None, alias="isError")
    kind: str = Field("complete", alias="resultType")


class McpClient:
    """One request at a time. Every way in which the server can fail is an `McpError`."""

    def __init__(self, transport: Transport, *, start_s: float = 60, call_s: float = 600) -> None:
        self.tools: list[ListedTool] = []
        self.instructions = ""
        self._transport = transport
        self._start_s = start_s
        self._call_s = call_s
        self._ids = itertools.count(1)
        self._stateless = False

    async def start(self) -> None:
        try:
            async with asyncio.timeout(self._start_s):
                await self._transport.open()
                greeting = await self._greet()
                self.instructions = greeting.instructions or ""
                if "tools" in greeting.capabilities:
                    await self._list_tools()
        except TimeoutError:
            raise McpError(
                f"It was not ready in {self._start_s:g} s.{self._transport.last_words()}"
            ) from None

    async def call(self, name: str, arguments: Json) -> str:
        """The result as text. A result that is an error raises too."""
        try:
            async with asyncio.timeout(self._call_s):
                outcome = await self._request("tools/call", {"name": name, "arguments": arguments}, _Outcome)
        except TimeoutError:
            raise McpError(f"The MCP server gave no answer in {self._call_s:g} s.") from None
        if outcome.kind != "complete":
            raise McpError("The MCP server asked for input that this client cannot give.")
        text = "\n".join(map(_text_of, outcome.content))
        if not text and outcome.structured is not None:
            text = _json(outcome.structured)
        if outcome.is_error:
            raise McpError(text)
        return text

    async def close(self) -> None:
        await self._transport.close()

    async def _greet(self) -> _Greeting:
        hello = {"protocolVersion": _HANDSHAKE_VERSION, "capabilities": {}, "clientInfo": _CLIENT}
        try:
            greeting = await self._request("initialize", hello, _Greeting)
        except McpError:
            # The newest revision has no handshake. If that fails too, the first error says more.
            self._stateless, self._transport.version = True, _STATELESS_VERSION
            with suppress(McpError):
                return await self._request("server/discover", {}, _Greeting)
            raise
        self._transport.version = greeting.version
        await self._transport.notify({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return greeting

    async def _list_tools(self) -> None:
        params: Json = {}
        size = 0
        for _ in range(MOST_TOOLS):
            page = await self._request("tools/list", params, _Page)
            self.tools += page.tools
            size += len(_json([tool.__dict__ for tool in page.tools]))
            if len(self.tools) > MOST_TOOLS or size > LARGEST_MESSAGE:
                break
            if not page.cursor:
                return
            params = {"cursor": page.cursor}
        raise McpError(f"Its list of tools goes on past {MOST_TOOLS} tools or {LARGEST_MESSAGE >> 20} MB.")

    async def _request(self, method: str, params: Json, shape: type[Shape]) -> Shape:
        number = next(self._ids)
        params = {**params, "_meta": _STATELESS_META} if self._stateless else params
        request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        async with self._transport.exchange(request) as messages:
            async for message in messages:
                if "method" in message:
                    await self._answer(message)
                elif message.get("id") in (number, None) and (error := message.get("error")):
                    said = error.get("message") if isinstance(error, dict) else error
                    raise McpError(
                        f"The MCP server refused {method}: {said if isinstance(said, str) else ''}"
                    )
                elif message.get("id") == number:
                    return _shaped(message.get("result"), shape, method)
        raise McpError(f"The MCP server ended its reply to {method} with no result.")

    async def _answer(self, request: Json) -> None:
        """We declare no capability, so a ping is all that a server may ask for."""
        if isinstance(request.get("id"), str | int):
            refusal = {"error": {"code": -32601, "message": "Method not found"}}
            answer = {"result": {}} if request["method"] == "ping" else refusal
            await self._transport.notify({"jsonrpc": "2.0", "id": request["id"], **answer})


def _shaped(result: object, shape: type[Shape], method: str) -> Shape:
    try:
        return shape.model_validate(result)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, ("result", *first["loc"])))
        raise McpError(f"The MCP server's reply to {method} is malformed: {place}: {first['msg']}") from None


def _text_of(block: Json) -> str:
    match block:
        case {"type": "text", "text": str(text)} | {"type": "resource", "resource": {"text": str(text)}}:
            return text
        case {"type": "resource_link", "uri": str(uri)}:
            return f"[A link to the resource {uri}]"
        case {"type": "image" | "audio" | "resource" as kind}:
            return f"[Binary content ({kind}) is left out.]"
    return "[Content of an unknown kind is left out.]"


def _json(value: object) -> str:
    try:
        return orjson.dumps(value).decode()
    except TypeError:
        raise McpError("The MCP server's reply is nested too deeply.") from None
