"""A container's stdin and stdout, as a socket that asyncio can use."""

import contextlib
import socket
import struct
import threading
from typing import Any

import docker

_HEADER = struct.Struct("!BxxxI")  # stream, length
_STDOUT = 1


def attach(api: docker.APIClient, container: str) -> socket.socket:
    """Call before the container starts, or docker-py may swallow its first bytes."""
    attached: Any = api.attach_socket(container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
    connection = getattr(attached, "_sock", attached)
    if type(connection) is socket.socket:
        own: socket.socket = connection.dup()
        attached._response.close()
        return own
    # Over TLS, SSH or a named pipe, only docker-py's own object can read it.
    ours, theirs = socket.socketpair()
    connection.settimeout(None)
    for source, sink in ((connection, theirs), (theirs, connection)):
        threading.Thread(target=_pump, args=(source, sink, attached), daemon=True).start()
    return ours


def _pump(source: Any, sink: Any, attached: Any) -> None:
    with contextlib.suppress(OSError, ValueError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


class Demultiplexer:
    """The engine sends stdout and stderr down one connection, in labelled pieces."""

    def __init__(self) -> None:
        self.stderr = b""
        self._header = b""
        self._stream = self._left = 0

    def __call__(self, data: bytes) -> bytes:
        stdout = []
        rest = memoryview(data)
        while rest:
            if self._left:
                piece, rest = rest[: self._left], rest[self._left :]
                self._left -= len(piece)
                if self._stream == _STDOUT:
                    stdout.append(piece)
                else:
                    self.stderr = (self.stderr + piece)[-2000:]
                continue
            wanted = _HEADER.size - len(self._header)
            self._header, rest = self._header + rest[:wanted], rest[wanted:]
            if len(self._header) == _HEADER.size:
                self._stream, self._left = _HEADER.unpack(self._header)
                self._header = b""
        return b"".join(stdout)
