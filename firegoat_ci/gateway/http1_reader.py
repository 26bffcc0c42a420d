"""Reads HTTP/1.1 messages from a wire. llhttp does the parsing."""

import re
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass

import httptools
from multidict import CIMultiDict

from firegoat_ci.gateway.handler import Body
from firegoat_ci.gateway.http1 import decode, render_head
from firegoat_ci.gateway.wire import Broken, Wire

MAX_HEAD_BYTES = 128 << 10
_TARGET = re.compile(rb"[A-Z]+ ([!-~\x80-\xff]+) HTTP/")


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
        if not requests:  # as clients are, and no client sees these slips: each message is written out anew
            self._parser.set_dangerous_leniencies(
                lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
            )
        self._events: deque[Head | bytes | CIMultiDict[str]] = deque()  # trailers end each message
        self._fields: CIMultiDict[str] = CIMultiDict()
        self._target = self._raw_target = b""
        self._between_messages = True
        self._error: Broken | None = None
        self._head_bytes = 0
        self._fruitless_bytes = 0
        self._replaying = False
        self.in_body = False

    def on_message_begin(self) -> None:
        self._between_messages = False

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
            head.method, head.target = parser.get_method().decode(), decode(self._raw_target or self._target)
            self._raw_target = b""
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
        self._fields, self._head_bytes, self._between_messages = CIMultiDict(), 0, True

    def _feed(self, data: bytes) -> None:
        if self._between_messages and (line := _TARGET.match(data)) and not line[1].isascii():
            # curl sends a query as it was typed. The parser refuses that, and many servers do not.
            self._raw_target, data = line[1], data[: line.start(1)] + b"/" + data[line.end(1) :]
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
            self._error = Broken(f"it is not valid HTTP ({error})")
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
            if self._error:
                raise self._error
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
        return bool(self._error) or any(not isinstance(event, CIMultiDict) for event in self._events)
