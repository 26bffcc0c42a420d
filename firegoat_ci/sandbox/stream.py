"""Our end of one stream through the tunnel, as an asyncio transport."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any

from firegoat_ci.sandbox.inside import frames

_HIGH_WATER = 256 << 10


class Stream(asyncio.Transport):
    _start_tls_compatible = True  # what `loop.start_tls` asks of a transport

    def __init__(self, send: Callable[[int, bytes], None], forget: Callable[[], object]) -> None:
        super().__init__({"peername": ("sandbox", 0), "sockname": ("gateway", 0)})
        self._loop = asyncio.get_running_loop()
        self._send = send
        self._forget = forget
        self._protocol: Any = None
        self._arrived: deque[bytes] = deque()
        self._window = frames.WINDOW_OUT  # what the sandbox may still send
        self._consumed = 0
        self._paused = False
        self._eof_arrived = self._eof_delivered = False
        self._unsent = bytearray()
        self._credit = frames.WINDOW_IN
        self._writer_paused = False
        self._eof_wanted = self._eof_sent = False
        self._closing = self._lost = False
        self._error: Exception | None = None

    # From the tunnel.

    def on_data(self, data: bytes) -> None:
        self._window -= len(data)
        if self._window < 0 or self._eof_arrived or not data:
            raise frames.Malformed("data past a stream's window or its end")
        if self._closing:
            # As a closed socket would answer.
            self.abort()
            return
        self._arrived.append(data)
        self._deliver()

    def on_eof(self) -> None:
        self._eof_arrived = True
        self._deliver()
        self._flush()

    def on_credit(self, credit: int) -> None:
        self._credit += credit
        if credit <= 0 or self._credit > frames.WINDOW_IN:
            raise frames.Malformed("credit for bytes that were never sent")
        self._flush()

    def on_lost(self, error: Exception | None) -> None:
        self._forget()
        self._eof_sent = self._closing = True
        self._unsent.clear()
        self._tell_lost(error)

    # Reading.

    def set_protocol(self, protocol: asyncio.BaseProtocol) -> None:
        self._protocol = protocol
        if self._lost:
            self._loop.call_soon(protocol.connection_lost, self._error)
        else:
            self._loop.call_soon(self._deliver)

    def get_protocol(self) -> asyncio.BaseProtocol:
        protocol: asyncio.BaseProtocol = self._protocol
        return protocol

    def is_reading(self) -> bool:
        return not self._paused and not self._closing

    def pause_reading(self) -> None:
        self._paused = True

    def resume_reading(self) -> None:
        self._paused = False
        self._loop.call_soon(self._deliver)

    def _deliver(self) -> None:
        try:
            while self._protocol and self.is_reading() and self._arrived:
                self._feed(self._arrived.popleft())
            if self._protocol and self.is_reading() and self._eof_arrived and not self._eof_delivered:
                self._eof_delivered = True
                if not self._protocol.eof_received():
                    self.close()
        except Exception as error:
            # One connection's trouble must not take the tunnel down.
            self._send(frames.RESET, b"")
            self.on_lost(error)
        if self._consumed >= frames.WINDOW_OUT // 4 and not self._closing:
            self._send(frames.CREDIT, frames.NUMBER.pack(self._consumed))
            self._window += self._consumed
            self._consumed = 0

    def _feed(self, data: bytes) -> None:
        if not isinstance(self._protocol, asyncio.BufferedProtocol):
            self._consumed += len(data)
            self._protocol.data_received(data)
            return
        buffer = memoryview(self._protocol.get_buffer(len(data)))
        size = min(len(buffer), len(data))
        buffer[:size] = data[:size]
        if size < len(data):
            self._arrived.appendleft(data[size:])
        self._consumed += size
        self._protocol.buffer_updated(size)

    # Writing.

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if self._eof_wanted or self._eof_sent or not data:
            return
        if not self._unsent and len(data) <= self._credit:
            self._credit -= len(data)
            self._send(frames.DATA, bytes(data))
            return
        self._unsent += data
        self._flush()
        if len(self._unsent) > _HIGH_WATER and not self._writer_paused and self._protocol:
            self._writer_paused = True
            self._protocol.pause_writing()

    def _flush(self) -> None:
        if size := min(self._credit, len(self._unsent)):
            self._credit -= size
            self._send(frames.DATA, bytes(memoryview(self._unsent)[:size]))
            del self._unsent[:size]
        if self._writer_paused and len(self._unsent) <= _HIGH_WATER // 4 and not self._lost:
            self._writer_paused = False
            self._protocol.resume_writing()
        if self._eof_wanted and not self._unsent and not self._eof_sent:
            self._eof_sent = True
            self._send(frames.EOF, b"")
        if self._closing and self._eof_sent:
            # Until the sandbox closes its side too, the stream is remembered, to refuse what it sends.
            if self._eof_arrived:
                self._forget()
            self._tell_lost(None)

    def can_write_eof(self) -> bool:
        return True

    def write_eof(self) -> None:
        self._eof_wanted = True
        self._flush()

    def get_write_buffer_size(self) -> int:
        return len(self._unsent)

    def get_write_buffer_limits(self) -> tuple[int, int]:
        return _HIGH_WATER // 4, _HIGH_WATER

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        """The window decides."""

    # Ending.

    def is_closing(self) -> bool:
        return self._closing

    def close(self) -> None:
        if self._arrived and not self._eof_arrived and self._window == 0:
            # Its sender is stuck behind data that nobody will read.
            self.abort()
            return
        self._closing = True
        self.write_eof()

    def abort(self) -> None:
        self._send(frames.RESET, b"")
        self.on_lost(None)

    def _force_close(self, error: Exception | None) -> None:
        """What asyncio's TLS layer calls in place of `abort`."""
        self._send(frames.RESET, b"")
        self.on_lost(error)

    def _tell_lost(self, error: Exception | None) -> None:
        if not self._lost:
            self._lost, self._error = True, error
            self._arrived.clear()
            if self._protocol:
                self._loop.call_soon(self._protocol.connection_lost, error)
