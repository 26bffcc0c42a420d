"""The rules of HTTP/1.1 messages, and writing them to a wire."""

import re
from collections.abc import AsyncIterator

from multidict import CIMultiDict

from firegoat_ci.gateway.handler import Body
from firegoat_ci.gateway.wire import Broken, Wire

_HOP_BY_HOP = (
    "Connection",
    "Expect",
    "Host",
    "HTTP2-Settings",
    "Keep-Alive",
    "Proxy-Authorization",
    "Proxy-Connection",
    "Transfer-Encoding",
    "Upgrade",
)
_LINE_BREAK = re.compile("[\r\n\0]")


def decode(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def end_to_end(headers: CIMultiDict[str]) -> CIMultiDict[str]:
    """A copy without the headers that describe one connection."""
    kept = headers.copy()
    for name in _HOP_BY_HOP:
        kept.popall(name, None)
    return kept


def has_body(method: str, status: int) -> bool:
    return method != "HEAD" and status >= 200 and status not in (204, 304)


async def raw_stream(wire: Wire) -> AsyncIterator[bytes]:
    while data := await wire.read():
        yield data


def render_head(first_line: str, headers: CIMultiDict[str]) -> bytes:
    lines = [first_line, *[f"{name}: {value}" for name, value in headers.items()], "", ""]
    if _LINE_BREAK.search("".join(lines)):
        raise Broken("a header holds a line break")
    return encode("\r\n".join(lines))


async def write_message(
    wire: Wire, first_line: str, headers: CIMultiDict[str], body: Body, trailers: CIMultiDict[str]
) -> None:
    """Sets the framing headers. A stream is held to its Content-Length, or else chunked."""
    if isinstance(body, bytes) and not trailers:
        headers["Content-Length"] = str(len(body))
        wire.write(render_head(first_line, headers) + body)
    elif not isinstance(body, bytes) and "Content-Length" in headers:
        await write_stream(wire, render_head(first_line, headers), _exactly(body, headers["Content-Length"]))
    else:
        headers.popall("Content-Length", None)
        headers["Transfer-Encoding"] = "chunked"
        await write_stream(wire, render_head(first_line, headers), _chunked(body, trailers))


async def write_stream(wire: Wire, head: bytes, body: Body) -> None:
    wire.write(head)
    async for data in chunks_of(body):
        wire.write(data)
        await wire.drain()


async def chunks_of(body: Body) -> AsyncIterator[bytes]:
    if isinstance(body, bytes):
        yield body
    else:
        async for data in body:
            yield data


async def _exactly(body: AsyncIterator[bytes], length: str) -> AsyncIterator[bytes]:
    left = int(length) if length.isdecimal() else -1
    async for data in body:
        left -= len(data)
        if left < 0:
            break
        yield data
    if left:
        raise Broken("the body does not match its Content-Length")


async def _chunked(body: Body, trailers: CIMultiDict[str]) -> AsyncIterator[bytes]:
    async for data in chunks_of(body):
        if data:
            yield b"%x\r\n%b\r\n" % (len(data), data)
    yield render_head("0", trailers)
