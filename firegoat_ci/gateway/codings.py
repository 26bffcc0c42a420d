"""Undoes Content-Encoding a piece at a time, so that a compression bomb never fills memory."""

import zlib
from collections.abc import Iterator

from multidict import CIMultiDict

from firegoat_ci.gateway.handler import TooLarge
from firegoat_ci.gateway.wire import Broken

INFLATABLE = ("gzip", "x-gzip", "deflate")
_PIECE_BYTES = 256 << 10


def coding_of(headers: CIMultiDict[str]) -> str:
    """Empty if the body is not encoded."""
    coding = ",".join(headers.getall("Content-Encoding", ())).strip().lower()
    return "" if coding == "identity" else coding


class Inflater:
    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._zlib = zlib.decompressobj(zlib.MAX_WBITS | 32)  # either gzip's header or zlib's

    @property
    def complete(self) -> bool:
        return self._zlib.eof

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Raises `Broken`."""
        piece = b""
        while data or (len(piece) == _PIECE_BYTES and not self.complete):
            if self.complete:  # gzip allows one member after another
                self._start()
            try:
                piece = self._zlib.decompress(data, _PIECE_BYTES)
            except zlib.error as error:
                raise Broken("the body is not compressed as its headers say") from error
            data = self._zlib.unused_data if self.complete else self._zlib.unconsumed_tail
            yield piece


def inflate(data: bytes, limit: int) -> bytes:
    """Raises `Broken` or `TooLarge`."""
    inflater, whole = Inflater(), bytearray()
    for piece in inflater.feed(data):
        whole += piece
        if len(whole) > limit:
            raise TooLarge(f"the body is larger than {limit} bytes")
    if data and not inflater.complete:
        raise Broken("the compressed body is cut short")
    return bytes(whole)
