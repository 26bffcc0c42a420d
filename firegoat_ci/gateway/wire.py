"""Byte streams in both directions, plain or under TLS."""

import asyncio
import ssl
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, cast

_BUFFER_BYTES = 256 << 10
_TLS_RECORD_BYTES = 16 << 10


class Broken(OSError):
    """The peer did not keep to its protocol."""


def describe(error: BaseException) -> str:
    """The cause in a few words, for the network log."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    if isinstance(error, ssl.SSLError) and error.reason:
        return error.reason.lower().replace("_", " ")
    if isinstance(error, ConnectionRefusedError):
        return "the connection was refused"
    if isinstance(error, ConnectionResetError | BrokenPipeError):
        return "the connection was reset"
    return str(error) or ("it timed out" if isinstance(error, TimeoutError) else type(error).__name__)


class Wire(Protocol):
    @property
    def idle(self) -> bool:
        """Open, with nothing to read."""

    async def read(self, timeout_s: float | None = None) -> bytes:
        """Whatever has come, or nothing at the end. Safe to cancel. Raises `OSError`."""

    def unread(self, data: bytes) -> None: ...

    def write(self, data: bytes) -> None: ...

    async def drain(self) -> None:
        """Waits until the peer can take more. Raises `OSError` if it is gone."""

    def write_eof(self) -> None: ...

    def close(self) -> None: ...

    def abort(self) -> None: ...


class TcpWire(asyncio.Protocol):
    def __init__(self) -> None:
        self.on_lost: Callable[[], object] | None = None
        self._loop = asyncio.get_running_loop()
        self._chunks: deque[bytes] = deque()
        self._buffered = 0
        self._paused = False
        self._ended = False
        self._error: Exception | None = None
        self._readable: asyncio.Future[None] | None = None
        self._writable = asyncio.Event()
        self._writable.set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._chunks.append(data)
        self._buffered += len(data)
        if self._buffered > _BUFFER_BYTES and not self._paused:
            self._paused = True
            self._transport.pause_reading()
        self._wake()

    def eof_received(self) -> bool:
        self._ended = True
        self._wake()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._error = None if self._ended else exc
        self.eof_received()
        self._writable.set()
        if self.on_lost:
            self.on_lost()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def _wake(self) -> None:
        if self._readable and not self._readable.done():
            self._readable.set_result(None)

    @property
    def idle(self) -> bool:
        return not (self._chunks or self._ended)

    async def read(self, timeout_s: float | None = None) -> bytes:
        if self.idle:
            self._readable = self._loop.create_future()
            timer = self._loop.call_later(timeout_s, self._wake) if timeout_s else None
            try:
                await self._readable
            finally:
                if timer:
                    timer.cancel()
            if self.idle:
                raise TimeoutError(f"nothing came for {timeout_s:g} s")
        if not self._chunks:
            if self._error:
                raise ConnectionResetError from self._error
            return b""
        data = self._chunks.popleft()
        self._buffered -= len(data)
        if self._paused and not self._chunks:
            self._paused = False
            self._transport.resume_reading()
        return data

    def unread(self, data: bytes) -> None:
        if data:
            self._chunks.appendleft(data)
            self._buffered += len(data)

    def write(self, data: bytes) -> None:
        if data and not self._transport.is_closing():
            self._transport.write(data)

    async def drain(self) -> None:
        await self._writable.wait()
        if self._transport.is_closing():
            raise ConnectionResetError

    def write_eof(self) -> None:
        if not self._transport.is_closing():
            self._transport.write_eof()

    def close(self) -> None:
        self._transport.close()

    def abort(self) -> None:
        self._transport.abort()


class TlsWire:
    """Unlike `loop.start_tls`, this can start after the client's hello has been looked at."""

    def __init__(self, inner: Wire, context: ssl.SSLContext, server_name: str | None = None) -> None:
        """It is the server's side unless `server_name` is given."""
        self._inner = inner
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)
        self._unread = b""
        self._ended = False

    async def handshake(self, timeout_s: float) -> None:
        while True:
            try:
                return self._tls.do_handshake()
            except ssl.SSLWantReadError:
                pass
            finally:
                self._flush()
            if not (data := await self._inner.read(timeout_s)):
                raise Broken("the connection was closed during the handshake")
            self._incoming.write(data)

    @property
    def http2(self) -> bool:
        return self._tls.selected_alpn_protocol() == "h2"

    @property
    def idle(self) -> bool:
        return self._inner.idle and not (self._ended or self._unread or self._incoming.pending)

    async def read(self, timeout_s: float | None = None) -> bytes:
        data, self._unread = self._unread, b""
        while not (data := data or self._decrypt()) and not self._ended:
            if sealed := await self._inner.read(timeout_s):
                self._incoming.write(sealed)
            else:
                self._ended = True
        return data

    def _decrypt(self) -> bytes:
        records = []
        try:
            while self._incoming.pending and not self._ended:
                records.append(self._tls.read(_TLS_RECORD_BYTES))
                self._ended = not records[-1]
        except ssl.SSLWantReadError:
            self._flush()
        except ssl.SSLZeroReturnError:
            self._ended = True
        return b"".join(records)

    def _flush(self) -> None:
        self._inner.write(self._outgoing.read())

    def unread(self, data: bytes) -> None:
        self._unread = data + self._unread

    def write(self, data: bytes) -> None:
        if data:
            self._tls.write(data)
            self._flush()

    async def drain(self) -> None:
        await self._inner.drain()

    def write_eof(self) -> None:
        with suppress(ssl.SSLError):
            self._tls.unwrap()
        self._flush()

    def close(self) -> None:
        self.write_eof()
        self._inner.close()

    def abort(self) -> None:
        self._inner.abort()


async def splice(one: Wire, other: Wire) -> None:
    """Copies both ways until both have ended. Raises `OSError` if either breaks."""

    async def copy(source: Wire, sink: Wire) -> None:
        while data := await source.read():
            sink.write(data)
            await sink.drain()
        sink.write_eof()

    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(copy(one, other))
            group.create_task(copy(other, one))
    except* OSError as errors:
        raise errors.exceptions[0] from None
