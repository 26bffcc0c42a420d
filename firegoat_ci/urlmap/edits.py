"""Search and replace in a body that arrives in pieces."""

import re
from bisect import bisect_left
from collections.abc import AsyncIterator, Callable, Iterable

from firegoat_ci.gateway.handler import Body

_GLIMPSE_BYTES = 4  # shorter than any link


class Edit:
    def __init__(self, apply: Callable[[bytes], bytes], needles: Iterable[bytes]) -> None:
        """`needles` are what `apply` must see in one piece."""
        self.apply = apply
        self._whole = set(needles)
        self._needles = sorted(self._whole)
        self._lengths = set(map(len, self._whole))
        self._longest = max(self._lengths)
        self._first_byte = re.compile(b"[%b]" % re.escape(bytes({needle[0] for needle in self._needles})))

    def on(self, body: Body) -> Body:
        return self.apply(body) if isinstance(body, bytes) else self._stream(body)

    async def _stream(self, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Holds back only an end that may begin a needle, so a stream of events or lines is never delayed."""
        held = b""
        async for piece in body:
            data = held + piece
            cut = self._safe_length(data)
            held = data[cut:]
            if cut:
                # What follows a link decides whether it is one, so `apply` gets a glimpse of that.
                glimpse = held[:_GLIMPSE_BYTES]
                edited = self.apply(data[:cut] + glimpse)
                yield edited[: len(edited) - len(glimpse)]
        if held:
            yield self.apply(held)

    def _safe_length(self, data: bytes) -> int:
        cut = self._open_needle(data)
        # Nor may the cut fall inside a whole needle.
        while cut < len(data) and (earlier := self._needle_across(data, cut)) < cut:
            cut = earlier
            if len(data) - cut > 4 * self._longest:  # needles that overlap without end: any cut spoils them
                break
        return cut

    def _open_needle(self, data: bytes) -> int:
        """Where the longest end of the data that begins a needle starts."""
        for found in self._first_byte.finditer(data, max(0, len(data) - self._longest)):
            tail = data[found.start() :]
            index = bisect_left(self._needles, tail + b"\0")
            if index < len(self._needles) and self._needles[index].startswith(tail):
                return found.start()
        return len(data)

    def _needle_across(self, data: bytes, cut: int) -> int:
        for found in self._first_byte.finditer(data, max(0, cut - self._longest), cut):
            start = found.start()
            if any(
                start + size > cut and data[start : start + size] in self._whole for size in self._lengths
            ):
                return start
        return cut
