"""One HTTP/2 connection to a server. It carries one request at a time, so it is pooled like any other."""

import asyncio

from multidict import CIMultiDict

from firegoat_ci.gateway.handler import Request, Response
from firegoat_ci.gateway.http1 import end_to_end
from firegoat_ci.gateway.http2 import Link, Stream, regular
from firegoat_ci.gateway.tls import TlsWire
from firegoat_ci.gateway.wire import Broken, Wire


class Http2Client:
    def __init__(self, wire: Wire, silence_s: float) -> None:
        self._scheme = "https" if isinstance(wire, TlsWire) else "http"
        self._link = Link(wire, client=True, silence_s=silence_s)
        self._reading = asyncio.create_task(self._link.run())
        self._upload: asyncio.Task[None] | None = None
        self._stream: Stream | None = None

    async def send(self, request: Request, authority: str, target: str) -> Response:
        self._link.streams.clear()
        stream = self._stream = self._link.open(self._link.h2.get_next_available_stream_id())
        head = CIMultiDict(
            {":method": request.method, ":scheme": self._scheme, ":authority": authority, ":path": target}
        )
        head.extend(end_to_end(request.headers))
        if isinstance(request.body, bytes) and (request.body or "Content-Length" in head):
            head["Content-Length"] = str(len(request.body))
        self._upload = asyncio.create_task(self._send_body(stream, head, request))
        await stream.until(lambda: stream.head)
        assert stream.head
        if not (status := stream.head[":status"]).isdecimal() or not 200 <= int(status) <= 999:
            raise Broken("its status is not valid")
        headers = end_to_end(regular(stream.head))
        return Response(int(status), headers=headers, body=stream.body(), trailers=stream.trailers)

    async def _send_body(self, stream: Stream, head: CIMultiDict[str], request: Request) -> None:
        try:
            await stream.send(head, request.body, request.trailers)
        except OSError as error:
            stream.fail(error)

    @property
    def reusable(self) -> bool:
        finished = self._stream and self._stream.ended and self._upload and self._upload.done()
        alive = not self._reading.done() and not self._link.h2.going_away
        return bool(finished and alive and not self._link.h2.open_outbound_streams)

    def close(self) -> None:
        if self._upload:
            self._upload.cancel()
        self._reading.cancel()
        self._link.wire.abort()
