"""One HTTP/1.1 connection to a server."""

import asyncio

from multidict import CIMultiDict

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

_MAX_INTERIM_RESPONSES = 20


class Http1Client:
    def __init__(self, wire: Wire, silence_s: float) -> None:
        self._wire = wire
        self._silence_s = silence_s
        self._reader: Reader | None = None  # set once a response allows another request
        self._upload: asyncio.Task[bool] | None = None

    async def send(self, request: Request, authority: str, target: str) -> Response:
        self._reader = self._upload = None
        await self._start(request, authority, target)
        reader = Reader(self._wire, requests=False, silence_s=self._silence_s)
        head = await self._final_head(reader)
        response = Response(head.status, headers=end_to_end(head.headers))
        if head.status == 101:
            if not (request.websocket and head.websocket):
                raise Broken("it switched protocols unasked")
            self._upload = asyncio.create_task(self._send_frames(request))
            response.body = raw_stream(self._wire)
            return response
        if has_body(request.method, head.status):
            response.body = reader.body(response.trailers, until_close=not head.delimited)
        else:
            reader.in_body = False
        if head.keep_alive:
            self._reader = reader
        return response

    async def _start(self, request: Request, authority: str, target: str) -> None:
        line = f"{request.method} {target} HTTP/1.1"
        headers = CIMultiDict(Host=authority)
        headers.extend(end_to_end(request.headers))
        if request.websocket:
            headers.update({"Connection": "Upgrade", "Upgrade": "websocket"})
        if not isinstance(request.body, bytes):
            # The server may answer while the body is still being sent.
            self._upload = asyncio.create_task(self._send_body(line, headers, request))
        elif request.body or "Content-Length" in headers or request.method in ("POST", "PUT", "PATCH"):
            await write_message(self._wire, line, headers, request.body, request.trailers)
        else:
            self._wire.write(render_head(line, headers))

    async def _send_body(self, line: str, headers: CIMultiDict[str], request: Request) -> bool:
        try:
            await write_message(self._wire, line, headers, request.body, request.trailers)
        except OSError:
            self._wire.abort()
            return False
        return True

    async def _send_frames(self, request: Request) -> bool:
        try:
            await write_stream(self._wire, b"", request.websocket or b"")
            self._wire.write_eof()
        except OSError:
            self._wire.abort()
        return False

    async def _final_head(self, reader: Reader) -> Head:
        for _ in range(_MAX_INTERIM_RESPONSES):
            if not (head := await reader.head()):
                raise Broken("the connection was closed with no response")
            if head.status >= 200 or head.status == 101:
                return head
        raise Broken("it sent only interim responses")

    @property
    def reusable(self) -> bool:
        reader, upload = self._reader, self._upload
        sent = not upload or (upload.done() and not upload.cancelled() and upload.result())
        return bool(sent and reader and not reader.in_body and not reader.surplus and self._wire.idle)

    def close(self) -> None:
        if self._upload:
            self._upload.cancel()
        self._wire.abort()
