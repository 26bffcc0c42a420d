"""The REST API, the MCP server and the dashboard as one application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

import orjson
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from firegoat_ci.server import apart, dashboard, mcp_server, rest
from firegoat_ci.server.guard import Guard, refused
from firegoat_ci.server.outputs import Error
from firegoat_ci.server.refusals import FAILED, Refusal, of_validation
from firegoat_ci.server.state import State

_REFUSALS = {
    400: "The input is invalid. `issues` says where.",
    401: "The key is missing, wrong or revoked.",
    404: "It does not exist, or belongs to another organisation.",
    409: "Its state does not allow this.",
    413: "The body is too large.",
    429: "The day's budget is spent, or the queue is full.",
}


def create_app(state: State) -> ASGIApp:
    mcp = mcp_server.over_http()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        apart.prepare()
        async with mcp.run():
            yield

    app = FastAPI(
        title="Firegoat CI",
        version=version("firegoat-ci"),
        description="Start evals of coding agents, and read their reports. A run is one graded attempt.",
        openapi_url=None,
        separate_input_output_schemas=False,
        redirect_slashes=False,
        lifespan=lifespan,
    )
    errors: dict[int | str, Any] = {
        code: {"model": Error, "description": why} for code, why in _REFUSALS.items()
    }
    app.router.routes.append(Route(f"{rest.router.prefix}/runs/{{id}}", rest.poll))
    app.include_router(rest.router, responses=errors)
    document = cache(lambda: orjson.dumps(_openapi(app)))

    class Mcp:
        async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
            await mcp.handle_request(scope, receive, send)

    async def openapi(request: Request) -> Response:
        return Response(await asyncio.to_thread(document), media_type="application/json")

    app.router.routes += [
        Route("/api/openapi", openapi),
        Route("/api/health", Response(b'{"status":"ok"}', media_type="application/json"), methods=["GET"]),
        Route("/api/mcp", Mcp(), methods=["POST"]),
        *dashboard.Dashboard(state).routes(),
    ]
    for kind in (Refusal, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _explain)
    return Guard(app, state)


def _openapi(app: FastAPI) -> dict[str, Any]:
    document = app.openapi()
    components = document["components"]
    components["securitySchemes"] = {"bearerAuth": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"bearerAuth": []}]
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["tags"] = [path.split("/")[3]]
            operation["responses"].pop("422", None)
            if body := operation.get("requestBody"):
                # An empty body reads as `{}`.
                schema = body["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
                body["required"] = "required" in components["schemas"][schema]
    return document


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, Refusal):
        return refused(error)
    if isinstance(error, RequestValidationError):
        return refused(of_validation(error.errors(), skip=1))
    if not isinstance(error, HTTPException):
        return refused(Refusal(500, FAILED))
    reason = f"{error.detail}. /api/openapi lists what this server answers."
    response = refused(Refusal(error.status_code, reason))
    if error.status_code == 405:
        allowed = (
            method
            for method in ("GET", "POST", "PATCH")
            for route in request.app.routes
            if route.matches({**request.scope, "method": method})[0] == Match.FULL
        )
        response.headers["Allow"] = ", ".join(dict.fromkeys(allowed))
    return response
