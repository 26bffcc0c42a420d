"""An HTTP/2 connection, from either side. h2 keeps the protocol's state."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from typing import Any

import h2.events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import H2Error
from h2.settings import SettingCodes
from multidict import CIMultiDict

from firegoat_ci.gateway.handler import Body
from firegoat_ci.gateway.http1 import chunks_of, decode, encode
from firegoat_ci.gateway.wire import Broken, Wire

_STREAM_WINDOW = 512 << 10
_CONNECTION_WINDOW = 16 << 20


class _Connection(H2Connection):
    going_away = False

    def _receive_goaway_frame(self, frame: Any) -> tuple[list[Any], list[h2.events.Event]]:
        # h2 would refuse every later frame, though a graceful GOAWAY lets open streams finish.
        self.going_away = True
        return super()._receive_goaway_frame(frame) if frame.error_code else ([], [])


def _fields(pairs: Iterable[tuple[Any, Any]]) -> CIMultiDict[str]:
    return CIMultiDict((decode(name), decode(value)) for name, value in pairs)


class Stream:
    def __init__(self, link: "Link", stream_id: int) -> None:
        self.id = stream_id
        self.head: CIMultiDict[str] | None = None  # pseudo-headers too
        self.trailers: CIMultiDict[str] = CIMultiDict()
        self.ended = False  # by the peer
        self.on_reset: Callable[[], object] | None = None
        self._link = link
        self._data = bytearray()
        self._owed = 0  # flow-control credit to give back once `_data` is taken
        self._error: OSError | None = None
        self._changed = asyncio.Event()

    def receive(self, event: h2.events.Event) -> None:
        if isinstance(event, h2.events.DataReceived):
            self._data += event.data
            self._owed += event.flow_controlled_length
        elif isinstance(event, h2.events.RequestReceived | h2.events.ResponseReceived):
            self.head = _fields(event.headers)
        elif isinstance(event, h2.events.TrailersReceived):
            self.trailers.extend(_fields(event.headers))
        elif isinstance(event, h2.events.StreamEnded):
            self.ended = True
        elif isinstance(event, h2.events.StreamReset):
            self.fail(Broken("the HTTP/2 stream was reset"))
        self.wake()

    def wake(self) -> None:
        self._changed.set()

    def fail(self, error: OSError) -> None:
        self._error = error
        self.wake()
        if self.on_reset:
            self.on_reset()

    async def until(self, ready: Callable[[], object]) -> None:
        if not ready():
            async with asyncio.timeout(self._link.silence_s):
                while not ready():
                    if self._error:
                        raise self._error
                    self._changed.clear()
                    await self._changed.wait()

    def body(self) -> Body:
        return bytes(self._data) if self.ended else self._chunks()

    async def _chunks(self) -> AsyncIterator[bytes]:
        while self._data or not self.ended:
            await self.until(lambda: self._owed or self.ended)
            data, owed = bytes(self._data), self._owed
            self._data, self._owed = bytearray(), 0
            if owed and not self.ended:
                with suppress(H2Error, KeyError):
                    self._link.h2.increment_flow_control_window(owed, self.id)
                self._link.flush()
            if data:
                yield data

    async def send(self, head: CIMultiDict[str], body: Body, trailers: CIMultiDict[str]) -> None:
        """Raises `OSError`."""
        try:
            # gRPC reports an error in a head that ends its stream.
            bare = body == b"" and not trailers
            self._send_fields(head, end=bare)
            if bare:
                return
            async for data in chunks_of(body):
                await self._send_data(memoryview(data))
            if trailers:
                self._send_fields(trailers, end=True)
            else:
                self._link.h2.end_stream(self.id)
                self._link.flush()
        except H2Error as error:
            raise Broken(f"the HTTP/2 stream broke ({type(error).__name__})") from error

    def _send_fields(self, fields: CIMultiDict[str], *, end: bool) -> None:
        pairs = [(encode(name.lower()), encode(value)) for name, value in fields.items()]
        self._link.h2.send_headers(self.id, pairs, end_stream=end)
        self._link.flush()

    async def _send_data(self, data: memoryview) -> None:
        connection = self._link.h2
        while data:
            await self.until(lambda: connection.local_flow_control_window(self.id) > 0)
            size = min(connection.local_flow_control_window(self.id), connection.max_outbound_frame_size)
            connection.send_data(self.id, bytes(data[:size]))
            data = data[size:]
            self._link.flush()
            await self._link.wire.drain()

    def close(self, *, failed: bool) -> None:
        """Resets it, unless both sides have ended."""
        self._link.streams.pop(self.id, None)
        with suppress(H2Error):
            self._link.h2.reset_stream(self.id, ErrorCodes.CANCEL if failed else ErrorCodes.NO_ERROR)
        with suppress(OSError):
            self._link.flush()


class Link:
    def __init__(self, wire: Wire, *, client: bool, silence_s: float | None = None) -> None:
        self.wire = wire
        self.silence_s = silence_s
        self.streams: dict[int, Stream] = {}
        self.h2 = _Connection(H2Configuration(client_side=client))
        self.h2.initiate_connection()
        self.h2.update_settings(
            {SettingCodes.INITIAL_WINDOW_SIZE: _STREAM_WINDOW, SettingCodes.ENABLE_PUSH: 0}
        )
        self.h2.increment_flow_control_window(_CONNECTION_WINDOW)
        self._owed = 0
        self.flush()

    def flush(self) -> None:
        self.wire.write(self.h2.data_to_send())

    def open(self, stream_id: int) -> Stream:
        self.streams[stream_id] = Stream(self, stream_id)
        return self.streams[stream_id]

    async def run(self, on_request: Callable[[Stream], None] | None = None) -> None:
        """Reads until the connection ends, then fails the streams that are left."""
        ending: OSError = Broken("the connection was closed before the response ended")
        try:
            while data := await self.wire.read():
                for event in self.h2.receive_data(data):
                    self._dispatch(event, on_request)
                self.flush()
                await self.wire.drain()
        except H2Error as error:
            ending = Broken(f"it is not valid HTTP/2 ({type(error).__name__})")
        except OSError as error:
            ending = error
        finally:
            for stream in list(self.streams.values()):
                stream.fail(ending)

    def _dispatch(self, event: h2.events.Event, on_request: Callable[[Stream], None] | None) -> None:
        if isinstance(event, h2.events.DataReceived):
            # Each stream's own window bounds memory, so a slow one need not hold up the others.
            self._owed += event.flow_controlled_length
            if self._owed > _CONNECTION_WINDOW // 2:
                self.h2.increment_flow_control_window(self._owed)
                self._owed = 0
        if isinstance(event, h2.events.RequestReceived) and on_request:
            self.open(event.stream_id).receive(event)
            on_request(self.streams[event.stream_id])
        elif isinstance(event, h2.events.WindowUpdated | h2.events.RemoteSettingsChanged):
            for waiting in self.streams.values():
                waiting.wake()
        elif stream := self.streams.get(getattr(event, "stream_id", 0)):
            stream.receive(event)


def regular(head: CIMultiDict[str]) -> CIMultiDict[str]:
    return CIMultiDict((name, value) for name, value in head.items() if not name.startswith(":"))
