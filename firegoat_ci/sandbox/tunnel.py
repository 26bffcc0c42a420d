"""Our end of the pipe to a sandbox's supervisor. Its frames are hostile: a wrong one ends the sandbox."""

import asyncio
import marshal
import socket
import struct
from collections.abc import Callable
from functools import partial
from typing import Any

from firegoat_ci.sandbox.inside import frames
from firegoat_ci.sandbox.protocol import Network, SandboxDied
from firegoat_ci.sandbox.stream import Stream
from firegoat_ci.text import one_line

# The most that a sandbox which stopped reading can make us hold for it.
_MAX_BACKLOG = 128 << 20


class Tunnel(asyncio.Protocol):
    def __init__(self, network: Network, unwrap: Callable[[bytes], bytes] = bytes) -> None:
        """`unwrap` takes off any framing that the back end puts around the supervisor's stdout."""
        loop = asyncio.get_running_loop()
        self._network = network
        self._unwrap = unwrap
        self._decoder = frames.Decoder(frames.MAX_PAYLOAD)
        self._streams: dict[int, Stream] = {}
        self._exits: dict[int, asyncio.Future[int | None]] = {}
        self._queries: set[asyncio.Task[None]] = set()
        self._next_stream = 1
        self._pipe: asyncio.Transport
        self._ready: asyncio.Future[str] = loop.create_future()
        self.breaches: list[str] = []
        self.hung_up = False
        self.ended: asyncio.Future[str] = loop.create_future()  # with the reason

    async def start(self, settings: dict[str, Any]) -> None:
        self._send(0, frames.START, marshal.dumps(settings, 4))
        if problem := await self._ready:
            raise SandboxDied(problem)

    def open(self, kind: str, arguments: tuple[Any, ...], merge_stderr: bool = False) -> "Opened":
        self.check_alive()
        stream = self._next_stream
        self._next_stream += 4
        self._send(stream, frames.OPEN, marshal.dumps((kind, arguments, merge_stderr), 4))
        self._exits[stream] = asyncio.get_running_loop().create_future()
        return Opened(self, stream, self._add(stream), self._add(stream + 2), self._exits[stream])

    def kill(self, stream: int, last_old_pid: int, age_s: float) -> None:
        self._send(stream, frames.KILL, marshal.dumps((last_old_pid, age_s), 4))

    def check_alive(self) -> None:
        if self.ended.done():
            raise SandboxDied(self.ended.result())

    def close(self, reason: str = "The sandbox was closed.") -> None:
        if self.ended.done():
            return
        self.ended.set_result(reason)
        self._pipe.abort()
        if not self._ready.done():
            self._ready.set_result(reason)
        for exit_code in self._exits.values():
            if not exit_code.done():
                exit_code.set_result(None)
        for query in self._queries:
            query.cancel()
        for number, stream in list(self._streams.items()):
            stream.on_lost(None if number % 2 else ConnectionResetError(reason))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._pipe = transport

    def connection_lost(self, exc: Exception | None) -> None:
        self.hung_up = not self.ended.done()
        self.close("The sandbox ended.")

    def data_received(self, data: bytes) -> None:
        try:
            for kind, stream, payload in self._decoder.feed(self._unwrap(data)):
                if not self.ended.done():
                    self._dispatch(kind, stream, payload)
        except (frames.Malformed, struct.error) as error:
            self.close(f"The sandbox broke its protocol: {error}.")

    def _dispatch(self, kind: int, number: int, payload: bytes) -> None:
        stream = self._streams.get(number)
        if kind == frames.DATA and stream:
            stream.on_data(payload)
        elif kind == frames.CREDIT and stream:
            stream.on_credit(*frames.NUMBER.unpack(payload))
        elif kind == frames.EOF and stream:
            stream.on_eof()
        elif kind == frames.RESET and stream:
            stream.on_lost(ConnectionResetError("The sandbox reset the connection."))
        elif kind == frames.EXIT:
            (code,) = frames.NUMBER.unpack(payload)
            if (exit_code := self._exits.pop(number, None)) and not exit_code.done():
                exit_code.set_result(code)
        elif kind == frames.OPEN:
            self._accept(number, *frames.DESTINATION.unpack(payload))
        elif kind == frames.DNS and len(self._queries) < 2 * frames.MAX_QUERIES:
            query = asyncio.create_task(self._resolve(number, payload))
            self._queries.add(query)
            query.add_done_callback(self._queries.discard)
        elif kind == frames.START and not self._ready.done():
            self._ready.set_result(payload.decode(errors="replace"))
        elif kind == frames.BREACH and len(self.breaches) < 100:
            self.breaches.append(one_line(payload.decode(errors="replace")))

    def _accept(self, number: int, port: int, address: bytes) -> None:
        if number % 2 or number in self._streams:
            raise frames.Malformed("a stream's number is taken")
        # Streams that the sandbox has closed and we have not yet count here, and not there.
        if len(self._streams) > 2 * frames.MAX_CONNECTIONS:
            self._send(number, frames.RESET, b"")
        else:
            self._network.accept(self._add(number), socket.inet_ntoa(address), port)

    async def _resolve(self, number: int, query: bytes) -> None:
        reply = b""
        try:
            reply = await self._network.resolve(query)
        finally:
            self._send(number, frames.DNS, reply)

    def _add(self, number: int) -> Stream:
        stream = Stream(partial(self._send, number), partial(self._streams.pop, number, None))
        self._streams[number] = stream
        return stream

    def _send(self, stream: int, kind: int, payload: bytes) -> None:
        if self.ended.done() or self._pipe.is_closing():
            return
        self._pipe.write(frames.HEADER.pack(kind, stream, len(payload)) + payload)
        if self._pipe.get_write_buffer_size() > _MAX_BACKLOG:
            self.close("The sandbox stopped reading.")


class Opened:
    """A process, a job or a connection in the sandbox. It is a `protocol.Process`."""

    def __init__(
        self, tunnel: Tunnel, number: int, main: Stream, errors: Stream, code: asyncio.Future[int | None]
    ) -> None:
        self._tunnel = tunnel
        self._number = number
        self._code = code
        self._main, self._errors = main, errors
        self.stdout, self.stdin = _attach(main)
        self.stderr, self._error_writer = _attach(errors)
        errors.write_eof()

    async def write(self, data: bytes) -> None:
        """What a process that has ended cannot take is dropped."""
        if self._code.done():
            return
        self.stdin.write(data)
        if self._main.get_write_buffer_size():
            drained: asyncio.Future[Any] = asyncio.ensure_future(self.stdin.drain())
            try:
                await asyncio.wait([drained, self._code], return_when=asyncio.FIRST_COMPLETED)
            finally:
                if not drained.cancel():
                    drained.exception()

    def close_stdin(self) -> None:
        self.stdin.write_eof()

    async def wait(self) -> int:
        code = await asyncio.shield(self._code)
        if code is None:
            raise SandboxDied(self._tunnel.ended.result())
        return code

    async def kill(self) -> None:
        self.kill_soon()
        await self.gone()

    async def gone(self) -> None:
        """Waits for a kill to take effect, but not on a sandbox that has stopped answering."""
        await asyncio.wait([self._code], timeout=5)

    def kill_soon(self, last_old_pid: int = 0, age_s: float = 0) -> None:
        """Descendants that were there `age_s` ago, when `last_old_pid` was the newest, are spared."""
        if not self._code.done():
            self._tunnel.kill(self._number, last_old_pid, age_s)

    def release(self) -> None:
        """Nobody will read any more. Whatever still writes is not held up."""
        self._main.abort()
        self._errors.abort()

    def ignore_output(self) -> None:
        for stream in (self._main, self._errors):
            stream.set_protocol(asyncio.Protocol())
            stream.resume_reading()

    def as_connection(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        self._errors.on_lost(None)
        return self.stdout, self.stdin


def _attach(stream: Stream) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    reader = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    stream.set_protocol(protocol)
    protocol.connection_made(stream)
    return reader, asyncio.StreamWriter(stream, protocol, reader, asyncio.get_running_loop())
