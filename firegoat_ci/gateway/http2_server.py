"""Serves a sandbox's HTTP/2 connection."""

import asyncio
from contextlib import suppress
from functools import partial

from multidict import CIMultiDict

from firegoat_ci.gateway.handler import Response
from firegoat_ci.gateway.http1 import end_to_end, has_body
from firegoat_ci.gateway.http1_server import Front
from firegoat_ci.gateway.http2 import Link, Stream, regular
from firegoat_ci.gateway.wire import Wire


async def serve_http2(wire: Wire, front: Front) -> None:
    async with asyncio.TaskGroup() as group:

        def on_request(stream: Stream) -> None:
            task = group.create_task(_serve(stream, front))
            stream.on_reset = task.cancel
            task.add_done_callback(lambda _: stream.close(failed=True))

        await Link(wire, client=False).run(on_request)


async def _serve(stream: Stream, front: Front) -> None:
    head = stream.head or CIMultiDict()
    authority = head.get(":authority") or head.get("host", "")
    request = front.request(head[":method"], authority, head.get(":path", ""))
    request.headers, request.http2 = end_to_end(regular(head)), True
    request.body, request.trailers = stream.body(), stream.trailers
    with suppress(OSError):  # the exchange has logged it
        await front.exchange(request, authority, partial(_deliver, stream, request.method))
        stream.close(failed=False)


async def _deliver(stream: Stream, method: str, response: Response) -> None:
    head = CIMultiDict({":status": str(response.status)})
    head.extend(end_to_end(response.headers))
    if isinstance(response.body, bytes) and (response.body or method != "HEAD"):
        head.popall("Content-Length", None)
        if response.body and not response.trailers:
            head["Content-Length"] = str(len(response.body))
    await stream.send(head, response.body if has_body(method, response.status) else b"", response.trailers)
