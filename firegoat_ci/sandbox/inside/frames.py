"""The frames that carry every stream over the supervisor's stdin and stdout."""

import struct

HEADER = struct.Struct("!BII")  # kind, stream, length of the payload
NUMBER = struct.Struct("!i")
DESTINATION = struct.Struct("!H4s")  # port, IPv4 address

# Towards the sandbox, START, OPEN and KILL carry marshalled values. Nothing that comes out does.
START = 1  # in: the settings. Out: ready, or why not
OPEN = 2  # in: a process, a job or a connection to make. Out: a connection, with its DESTINATION
DATA = 3
EOF = 4
RESET = 5  # the stream is gone in both directions
CREDIT = 6  # this many more bytes may be sent
EXIT = 7  # the exit code of a stream's process, or the errno of its connection
KILL = 8
DNS = 9  # a query or its reply; `stream` pairs them
BREACH = 10  # a limit was passed, as a sentence

MAX_PAYLOAD = 256 << 10
# Bytes in flight on one stream. What comes out is held in our process, so it gets the smaller window.
WINDOW_IN = 2 << 20
WINDOW_OUT = 256 << 10
MAX_CONNECTIONS = 512
MAX_QUERIES = 256


class Malformed(Exception):
    pass


class Decoder:
    def __init__(self, max_payload: int) -> None:
        self._max_payload = max_payload
        self._rest = bytearray()

    def feed(self, data: bytes) -> list[tuple[int, int, bytes]]:
        """The frames that these bytes complete."""
        self._rest += data
        frames = []
        start = 0
        with memoryview(self._rest) as view:
            while len(view) - start >= HEADER.size:
                kind, stream, length = HEADER.unpack_from(view, start)
                if length > self._max_payload:
                    raise Malformed(f"a frame of {length} bytes")
                end = start + HEADER.size + length
                if end > len(view):
                    break
                frames.append((kind, stream, bytes(view[end - length : end])))
                start = end
        del self._rest[:start]
        return frames
