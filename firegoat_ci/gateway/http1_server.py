"""Serves a sandbox's HTTP/1.1 connection."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Protocol

from firegoat_ci.gateway.handler import Request, Response
from firegoat_ci.gateway.http1 import (
    end_to_end,
    has_body,
    raw_stream,
    render_head,
    write_message,
    write_stream,
)
from firegoat_ci.gateway.http1_reader import Head, Reader
from firegoat_ci.gateway.wire import Broken, Wire

Deliver = Callable[[Response], Awaitable[None]]

_ABSOLUTE_FORM = re.compile(r"https?://(?:[^/?#]*@)?([^/?#]*)/?(.*)", re.IGNORECASE)
_LINGER_S = 2


class Front(Protocol):
    """The rest of the gateway, as a connection's HTTP server sees it."""

    def request(self, method: str, authority: str, target: str) -> Request: ...

    def refuse(self, reason: str) -> Response:
        """Logs what could not be read as a request, and gives the answer to it."""

    async def exchange(self, request: Request, authority: str, deliver: Deliver) -> None: ...


async def serve_http1(wire: Wire, front: Front) -> None:
    reader = Reader(wire, requests=True)
    while head := await _next_head(wire, reader, front):
        authority, target = head.headers.get("Host", ""), head.target
        if not target.startswith("/") and (absolute := _ABSOLUTE_FORM.fullmatch(target)):
            authority, target = absolute[1], f"/{absolute[2]}"
        request = front.request(head.method, authority, target)
        request.headers = end_to_end(head.headers)
        request.body = reader.body(request.trailers)
        if head.websocket and not reader.in_body:
            request.websocket = raw_stream(wire)
        if reader.in_body and "Expect" in head.headers:
            wire.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        await front.exchange(request, authority, partial(_deliver, wire, head))
        if not head.keep_alive:
            # Closing on unread data would reset the connection, and lose the response.
            with suppress(TimeoutError):
                while reader.in_body and await wire.read(_LINGER_S):
                    pass
            return
        await wire.drain()


async def _next_head(wire: Wire, reader: Reader, front: Front) -> Head | None:
    try:
        return await reader.head()
    except Broken as error:
        refusal = front.refuse(f"the request was not understood: {error}")
        await _deliver(wire, Head(refusal.headers, keep_alive=False, version="1.1"), refusal)
        wire.close()
        raise


def _status_line(status: int) -> str:
    try:
        return f"HTTP/1.1 {status} {HTTPStatus(status).phrase}"
    except ValueError:
        return f"HTTP/1.1 {status} "


async def _deliver(wire: Wire, asked: Head, response: Response) -> None:
    line, headers, body = _status_line(response.status), end_to_end(response.headers), response.body
    if asked.version != "1.1" or asked.websocket or asked.method == "CONNECT":
        asked.keep_alive = False
    if response.status == 101:
        headers.update({"Connection": "Upgrade", "Upgrade": "websocket"})
        return await write_stream(wire, render_head(line, headers), body)
    if not asked.keep_alive:
        headers["Connection"] = "close"
    if not has_body(asked.method, response.status):
        if asked.method == "HEAD" and isinstance(body, bytes) and body:
            headers["Content-Length"] = str(len(body))
        return wire.write(render_head(line, headers))
    if asked.version != "1.1" and not isinstance(body, bytes):
        return await write_stream(wire, render_head(line, headers), body)
    return await write_message(wire, line, headers, body, response.trailers)
