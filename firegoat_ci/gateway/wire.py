"""Byte streams in both directions."""

import asyncio
import os
import ssl
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, cast

_BUFFER_BYTES = 256 << 10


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
    if isinstance(error, OSError) and not isinstance(error, ssl.SSLError) and (error.errno or 0) > 0:
        # asyncio's own words name the address, which a sandbox must not learn.
        return os.strerror(error.errno or 0).lower()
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
        if exc and (lost := self._transport.get_extra_info("socket")):
            # A server may refuse an upload and hang up. The next write fails, and asyncio drops the refusal.
            with suppress(OSError):
                self._chunks.extend(filter(None, [os.read(lost.fileno(), _BUFFER_BYTES)]))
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
