"""The tools over MCP: on HTTP within the server, and on stdio as a bridge to that."""

import logging
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import mcp.types as wire
import orjson
from mcp.server import Server
from mcp.server.context import ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import ValidationError
from pydantic_core import to_jsonable_python
from starlette.concurrency import run_in_threadpool

from firegoat_ci.errors import FiregoatError
from firegoat_ci.server.client import Client
from firegoat_ci.server.guard import caller_of
from firegoat_ci.server.refusals import FAILED, Refusal, not_found, of_validation
from firegoat_ci.server.tools import TOOLS

Context = ServerRequestContext[Any, Any]
Answer = Callable[[Context, wire.CallToolRequestParams], wire.CallToolResult]

_INSTRUCTIONS = (
    "Firegoat CI tests whether coding agents can succeed with a product. A prompt is a task, a run is one "
    "graded attempt at it, and a completed run has a report."
)


def _server(answer: Answer) -> Server[Any]:
    async def list_tools(context: Context, params: object) -> wire.ListToolsResult:
        return wire.ListToolsResult(
            tools=[
                wire.Tool(
                    name=tool.name,
                    description=tool.description,
                    input_schema=tool.arguments.model_json_schema(),
                    annotations=wire.ToolAnnotations(read_only_hint=tool.only_reads),
                )
                for tool in TOOLS
            ]
        )

    async def call_tool(context: Context, params: wire.CallToolRequestParams) -> wire.CallToolResult:
        return await run_in_threadpool(answer, context, params)

    return Server(
        "firegoat-ci",
        version=version("firegoat-ci"),
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _failure(text: str) -> wire.CallToolResult:
    return wire.CallToolResult(content=[wire.TextContent(text=text)], is_error=True)


def _answer(context: Context, params: wire.CallToolRequestParams) -> wire.CallToolResult:
    assert context.request
    try:
        if not (tool := next((tool for tool in TOOLS if tool.name == params.name), None)):
            raise not_found("tool", params.name)
        try:
            arguments = tool.arguments.model_validate(params.arguments or {})
        except ValidationError as error:
            raise of_validation(error.errors()) from None
        result = to_jsonable_python(tool.call(caller_of(context.request), arguments))
    except Refusal as refusal:
        return _failure(refusal.json())
    except Exception:  # the library would send its text, which can name the server's files
        logging.getLogger(__name__).exception("The tool %s failed", params.name)
        return _failure(Refusal(500, FAILED).json())
    return wire.CallToolResult(
        content=[wire.TextContent(text=orjson.dumps(result).decode())],
        structured_content=result if isinstance(result, dict) else {"result": result},
    )


def over_http() -> StreamableHTTPSessionManager:
    """Stateless, so a key is checked at every call and a restart loses no session."""
    return StreamableHTTPSessionManager(_server(_answer), json_response=True, stateless=True)


async def over_stdio(client: Client) -> None:
    def forward(context: Context, params: wire.CallToolRequestParams) -> wire.CallToolResult:
        call = {"name": params.name, "arguments": params.arguments or {}}
        try:
            reply = client.send(
                "POST", "/api/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
            )
        except FiregoatError as error:
            return _failure(str(error))
        if "error" in reply:
            return _failure(reply["error"]["message"])
        return wire.CallToolResult.model_validate(reply["result"])

    server = _server(forward)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
