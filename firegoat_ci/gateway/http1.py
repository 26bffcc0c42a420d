"""HTTP/1.1 messages on a wire. llhttp does the parsing."""

import re
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass

import httptools
from multidict import CIMultiDict

from firegoat_ci.gateway.handler import Body
from firegoat_ci.gateway.wire import Broken, Wire

MAX_HEAD_BYTES = 128 << 10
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


@dataclass
class Head:
    headers: CIMultiDict[str]
    keep_alive: bool
    version: str
    method: str = ""
    target: str = ""
    status: int = 0

    @property
    def websocket(self) -> bool:
        return self.headers.get("Upgrade", "").lower() == "websocket"

    @property
    def delimited(self) -> bool:
        """Whether it says where its body ends."""
        return "Content-Length" in self.headers or "Transfer-Encoding" in self.headers


class Reader:
    """Reads a head, then a body, then the next head. Raises `OSError`."""

    def __init__(self, wire: Wire, *, requests: bool, silence_s: float | None = None) -> None:
        self._wire = wire
        self._silence_s = silence_s
        self._parser = (httptools.HttpRequestParser if requests else httptools.HttpResponseParser)(self)
        self._events: deque[Head | bytes | CIMultiDict[str]] = deque()  # trailers end each message
        self._fields: CIMultiDict[str] = CIMultiDict()
        self._target = b""
        self._head_bytes = 0
        self._fruitless_bytes = 0
        self._replaying = False
        self.in_body = False

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._head_bytes += len(name) + len(value) + 4
        self._fields.add(decode(name), decode(value).rstrip(" \t"))

    def on_headers_complete(self) -> None:
        parser = self._parser
        if self._head_bytes + len(self._target) > MAX_HEAD_BYTES:
            raise Broken
        head = Head(self._fields, parser.should_keep_alive(), parser.get_http_version())
        if isinstance(parser, httptools.HttpRequestParser):
            head.method, head.target = parser.get_method().decode(), decode(self._target)
        else:
            head.status = parser.get_status_code()
        if not self._replaying:
            self._events.append(head)
        self._last_head = head
        self._fields, self._target, self._head_bytes, self._replaying = CIMultiDict(), b"", 0, False

    def on_body(self, part: bytes) -> None:
        self._events.append(part)

    def on_message_complete(self) -> None:
        self._events.append(self._fields)
        self._fields, self._head_bytes = CIMultiDict(), 0

    def _feed(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._wire.unread(data[upgrade.args[0] :])
            if self._last_head.method and self._last_head.delimited:
                self._resume_body(self._last_head.headers)
        except httptools.HttpParserCallbackError:
            raise Broken("the headers are too large") from None
        except httptools.HttpParserError as error:
            # What follows a whole message, such as a body after a HEAD, must not lose that message.
            if not self._events:
                raise Broken(f"it is not valid HTTP ({error})") from None
        self._fruitless_bytes = 0 if self._events else self._fruitless_bytes + len(data)
        if self._fruitless_bytes > MAX_HEAD_BYTES:
            raise Broken("the headers are too large")

    def _resume_body(self, headers: CIMultiDict[str]) -> None:
        """The parser skips the body of a request that offers an upgrade, as Java's do for h2c."""
        self._events.pop()
        framing = {name: headers[name] for name in ("Content-Length", "Transfer-Encoding") if name in headers}
        self._parser, self._replaying = httptools.HttpRequestParser(self), True
        self._feed(render_head("POST / HTTP/1.1", CIMultiDict(framing)))

    async def _fill(self) -> bool:
        while not self._events:
            if not (data := await self._wire.read(self._silence_s)):
                return False
            self._feed(data)
        return True

    async def head(self) -> Head | None:
        """None if the connection ends first. Skips what is left of the last body."""
        while await self._fill():
            if isinstance(event := self._events.popleft(), Head):
                self.in_body = True
                return event
        return None

    def _take(self, trailers: CIMultiDict[str]) -> bytes:
        parts = []
        while self._events and self.in_body:
            event = self._events.popleft()
            if isinstance(event, bytes):
                parts.append(event)
            elif isinstance(event, CIMultiDict):
                trailers.extend(event)
                self.in_body = False
        return b"".join(parts)

    def body(self, trailers: CIMultiDict[str], *, until_close: bool = False) -> Body:
        """Bytes if all of it has come already."""
        start = self._take(trailers)
        return self._stream(start, trailers, until_close) if self.in_body else start

    async def _stream(
        self, start: bytes, trailers: CIMultiDict[str], until_close: bool
    ) -> AsyncIterator[bytes]:
        if start:
            yield start
        while self.in_body:
            if not await self._fill():
                if until_close:
                    return
                raise Broken("the connection was closed before the body ended")
            if data := self._take(trailers):
                yield data

    @property
    def surplus(self) -> bool:
        return any(not isinstance(event, CIMultiDict) for event in self._events)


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
