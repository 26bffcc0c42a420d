"""A server on the real mcp package. With no argument it speaks stdio; with `http`, it prints its port."""

import json
import socket
import sys
from contextlib import AsyncExitStack, asynccontextmanager

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.transport_security import TransportSecuritySettings
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Mount


def acme():
    server = MCPServer("acme", instructions="Add before you divide.")

    @server.tool()
    def add(a: int, b: int) -> int:
        """Adds."""
        return a + b

    @server.tool()
    def divide(a: int, b: int) -> float:
        raise ToolError("Cannot divide by zero")

    return server


def guarded(app):
    """Needs a token, and under /newest refuses the handshake, as a server of the newest revision may."""

    async def guard(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if scope["type"] == "http" and headers.get(b"authorization") != b"Bearer canary-7f3a9c1e5b2d":
            return await PlainTextResponse("Who are you?", 401)(scope, receive, send)
        if (
            scope.get("path", "").startswith("/newest")
            and headers.get(b"mcp-protocol-version") != b"2026-07-28"
        ):
            refusal = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32022, "message": "Unsupported version"}}
            return await PlainTextResponse(json.dumps(refusal), 400)(scope, receive, send)
        return await app(scope, receive, send)

    return guard


def serve_http():
    anyone = {"transport_security": TransportSecuritySettings(enable_dns_rebinding_protection=False)}
    apps = {
        "/events": acme().streamable_http_app(**anyone),
        "/json": acme().streamable_http_app(json_response=True, stateless_http=True, **anyone),
        "/newest": acme().streamable_http_app(**anyone),
        "/old": acme().sse_app(**anyone),
    }

    @asynccontextmanager
    async def lifespan(_):
        async with AsyncExitStack() as stack:
            for app in apps.values():
                await stack.enter_async_context(app.router.lifespan_context(app))
            yield

    root = Starlette(routes=[Mount(path, app) for path, app in apps.items()], lifespan=lifespan)
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(guarded(root), log_level="critical")).run([listener])


if __name__ == "__main__":
    serve_http() if sys.argv[1:] else acme().run()
