"""Edits WebSocket and gRPC streams a message at a time, so that no whole message is ever held back."""

import struct
from collections.abc import AsyncIterator, Callable

from firegoat_ci.gateway.codings import inflate
from firegoat_ci.gateway.handler import Body, TooLarge
from firegoat_ci.gateway.http1 import chunks_of
from firegoat_ci.gateway.wire import Broken

MAX_MESSAGE_BYTES = 64 << 20
_FINAL, _TEXT, _FIRST_CONTROL = 0x80, 1, 8

Change = Callable[[bytes], bytes]


class _Bytes:
    def __init__(self, body: Body) -> None:
        self._pieces = chunks_of(body)
        self._buffer = bytearray()

    async def has(self, size: int) -> bool:
        while len(self._buffer) < size:
            if (piece := await anext(self._pieces, None)) is None:
                return False
            self._buffer += piece
        return True

    async def take(self, size: int, already: int = 0) -> bytes:
        if already + size > MAX_MESSAGE_BYTES:
            raise TooLarge(f"a message is larger than {MAX_MESSAGE_BYTES >> 20} MB")
        if not await self.has(size):
            raise Broken("the stream ended inside a message")
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data


async def grpc_messages(body: Body, change: Change) -> AsyncIterator[bytes]:
    source = _Bytes(body)
    while await source.has(1):
        flags, size = struct.unpack("!BI", await source.take(5))
        message = await source.take(size)
        message = change(inflate(message, MAX_MESSAGE_BYTES) if flags & 1 else message)
        yield struct.pack("!BI", flags & ~1, len(message)) + message


def _frame(opcode: int, payload: bytes) -> bytes:
    size = len(payload)
    if size < 126:
        return struct.pack("!BB", _FINAL | opcode, size) + payload
    layout, marker = ("!BBH", 126) if size < 1 << 16 else ("!BBQ", 127)
    return struct.pack(layout, _FINAL | opcode, marker, size) + payload


async def websocket_messages(body: Body, change_text: Change, change_binary: Change) -> AsyncIterator[bytes]:
    """A server's frames, as RFC 6455 lays them out, with fragments joined."""
    source, kind, message = _Bytes(body), 0, bytearray()
    while await source.has(1):
        first, size = await source.take(2)
        if first & 0x70 or size & 0x80:
            raise Broken("a WebSocket frame is compressed or masked, which was not agreed")
        if size >= 126:
            size = int.from_bytes(await source.take(2 if size == 126 else 8))
        opcode, payload = first & 0x0F, await source.take(size, len(message))
        if opcode >= _FIRST_CONTROL:
            yield _frame(opcode, change_binary(payload))
            continue
        kind = opcode or kind
        message += payload
        if first & _FINAL:
            yield _frame(kind, (change_text if kind == _TEXT else change_binary)(bytes(message)))
            message.clear()
