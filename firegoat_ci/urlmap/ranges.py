"""Answers a Range request from the whole response."""

import re
from collections.abc import AsyncIterator

from firegoat_ci.gateway.handler import Body, Request, Response
from firegoat_ci.gateway.http1 import chunks_of

_ONE_RANGE = re.compile(r"bytes=(\d{0,18})-(\d{0,18})")


def narrow(request: Request, response: Response) -> None:
    """Leaves the response whole where that cannot be done, as HTTP allows."""
    wanted = _ONE_RANGE.fullmatch(request.headers.get("Range", ""))
    if not wanted or request.method != "GET" or response.status != 200 or "If-Range" in request.headers:
        return
    body, (first, last) = response.body, wanted.groups()
    length = str(len(body)) if isinstance(body, bytes) else response.headers.get("Content-Length", "")
    if not length.isdecimal() or not (first or last):
        return
    size = int(length)
    start = int(first) if first else max(0, size - int(last))
    end = min(size, int(last) + 1) if first and last else size
    if start >= end:
        response.status, response.body, response.headers["Content-Range"] = 416, b"", f"bytes */{size}"
        return
    response.status, response.body = 206, _part(body, start, end)
    response.headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    response.headers["Content-Length"] = str(end - start)


async def _part(body: Body, start: int, end: int) -> AsyncIterator[bytes]:
    offset = 0
    async for data in chunks_of(body):
        if part := data[max(0, start - offset) : end - offset]:
            yield part
        offset += len(data)
        if offset >= end:
            return
