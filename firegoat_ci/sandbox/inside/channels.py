"""The sandbox's end of a stream: a socket, or a process's pipes."""

from __future__ import annotations

import _socket
import fcntl
import os
import select
import struct

from . import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_BYTES_WAITING = 0x541B  # FIONREAD


class Loop:
    """Calls back when descriptors are ready, and sends the frames that they give rise to together."""

    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._watched: dict[int, tuple[int, Callable[[], None]]] = {}
        self._outgoing: list[bytes] = []
        self.channels: dict[int, Channel] = {}

    def watch(self, descriptor: int, events: int, callback: Callable[[], None]) -> None:
        """No events means not at all: epoll reports a hang-up even to those who ask for nothing."""
        before = self._watched.pop(descriptor, (0,))[0]
        if events:
            self._watched[descriptor] = (events, callback)
            if events != before:
                (self._epoll.modify if before else self._epoll.register)(descriptor, events)
        elif before:
            self._epoll.unregister(descriptor)

    def send(self, kind: int, stream: int, payload: bytes = b"") -> None:
        self._outgoing += (frames.HEADER.pack(kind, stream, len(payload)), payload)

    def flush(self) -> None:
        rest = memoryview(b"".join(self._outgoing))
        self._outgoing.clear()
        while rest:
            rest = rest[os.write(1, rest) :]

    def turn(self, timeout_s: float) -> None:
        self.flush()
        for descriptor, _ in self._epoll.poll(timeout_s):
            if watched := self._watched.get(descriptor):
                watched[1]()


class Channel:
    """Copies `source` out and the stream's data into `sink`, each only as fast as the other end takes it."""

    def __init__(self, loop: Loop, stream: int, source: int, sink: int | None) -> None:
        self._loop = loop
        self._stream = stream
        self._source: int | None = source
        self._sink = sink
        self._credit = frames.WINDOW_OUT
        self._unwritten = bytearray()
        self._written = 0
        self._ended = False
        for descriptor in (source, sink):
            if descriptor is not None:
                os.set_blocking(descriptor, False)
        loop.channels[stream] = self
        self._update()

    def receive(self, data: bytes) -> None:
        self._unwritten += data
        self._write()

    def end(self) -> None:
        self._ended = True
        self._write()

    def grant(self, credit: int) -> None:
        self._credit += credit
        self._update()

    def reset(self) -> None:
        raise NotImplementedError

    def _read(self) -> None:
        raise NotImplementedError

    def _wants_to_read(self) -> bool:
        return self._credit > 0

    def _forward(self, data: bytes) -> None:
        self._credit -= len(data)
        self._loop.send(frames.DATA, self._stream, data)

    def _write(self) -> None:
        written = len(self._unwritten)
        try:
            if self._sink is not None and self._unwritten:
                written = os.write(self._sink, self._unwritten)
        except BlockingIOError:
            written = 0
        except OSError:
            self._sink_failed()
        del self._unwritten[:written]
        self._written += written
        if self._written >= frames.WINDOW_IN // 4:
            self._loop.send(frames.CREDIT, self._stream, frames.NUMBER.pack(self._written))
            self._written = 0
        if self._ended and not self._unwritten:
            self._close_sink()
        self._update()

    def _sink_failed(self) -> None:
        self._close_sink()

    def _close_sink(self) -> None:
        self._sink = self._close(self._sink)

    def _close(self, descriptor: int | None) -> int | None:
        if descriptor is not None:
            self._loop.watch(descriptor, 0, self._update)
            os.close(descriptor)
        return None

    def _update(self) -> None:
        if self._source is not None:
            self._loop.watch(self._source, select.EPOLLIN if self._wants_to_read() else 0, self._read)
        if self._sink is not None:
            self._loop.watch(self._sink, select.EPOLLOUT if self._unwritten else 0, self._write)
        elif self._source is None:
            self._loop.channels.pop(self._stream, None)


class Connection(Channel):
    def __init__(self, loop: Loop, stream: int, descriptor: int) -> None:
        connection = _socket.socket(fileno=descriptor)
        connection.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        super().__init__(loop, stream, connection.detach(), os.dup(descriptor))

    def reset(self) -> None:
        for descriptor in (self._source, self._sink):
            # With no lingering, closing sends a reset, so a cut reply cannot pass for a whole one.
            self._with_socket(
                descriptor,
                lambda s: s.setsockopt(_socket.SOL_SOCKET, _socket.SO_LINGER, struct.pack("ii", 1, 0)),
            )
        self._source, self._sink = self._close(self._source), self._close(self._sink)
        self._update()

    def _read(self) -> None:
        if self._source is None or self._credit <= 0:
            return
        try:
            data = os.read(self._source, min(self._credit, frames.MAX_PAYLOAD))
        except BlockingIOError:
            return
        except OSError:
            self._sink_failed()
            return
        if data:
            self._forward(data)
        else:
            self._loop.send(frames.EOF, self._stream)
            self._source = self._close(self._source)
        self._update()

    def _sink_failed(self) -> None:
        self._loop.send(frames.RESET, self._stream)
        self.reset()

    def _close_sink(self) -> None:
        self._with_socket(self._sink, lambda s: s.shutdown(_socket.SHUT_WR))
        super()._close_sink()

    @staticmethod
    def _with_socket(descriptor: int | None, action: Callable[[_socket.socket], None]) -> None:
        if descriptor is None:
            return
        connection = _socket.socket(fileno=descriptor)
        try:
            action(connection)
        except OSError:
            pass  # its peer has gone already
        finally:
            connection.detach()


class Pipes(Channel):
    """Ends when its process does. What background children print later is dropped, so they live on."""

    _left: int | None = None  # of the output that was waiting when the process ended

    def process_ended(self) -> None:
        self._close_sink()
        if self._source is not None and self._left is None:
            self._left = struct.unpack("i", fcntl.ioctl(self._source, _BYTES_WAITING, b"\0" * 4))[0]
            if not self._left:
                self._loop.send(frames.EOF, self._stream)
        self._update()

    def reset(self) -> None:
        self._left = 0
        self._close_sink()
        self._update()

    def _wants_to_read(self) -> bool:
        return self._left == 0 or self._credit > 0

    def _read(self) -> None:
        if self._source is None or not self._wants_to_read():
            return
        dropping = self._left == 0
        try:
            wanted = min(self._credit, self._left or frames.MAX_PAYLOAD)
            data = os.read(self._source, 1 << 16 if dropping else wanted)
        except BlockingIOError:
            return
        if not data:
            self._source = self._close(self._source)
        if not dropping:
            if data:
                self._forward(data)
            if self._left:
                self._left -= len(data)
            if not data or self._left == 0:
                self._loop.send(frames.EOF, self._stream)
        self._update()
