"""Any amount of any bytes, kept as a bounded, readable text."""

import asyncio
from collections.abc import Callable

KEPT_BYTES = 64 << 10  # of the start, and as much again of the end
# Dropped beside the gap after redaction, so that no part of a secret that the gap cut in two is left.
_MARGIN = 16 << 10


class Output:
    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self._kept = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        half = KEPT_BYTES + _MARGIN
        if (excess := len(self._kept) - 2 * half) > 0:
            del self._kept[half : half + excess]
            self._dropped += excess

    async def drain(self, reader: asyncio.StreamReader) -> None:
        while data := await reader.read(1 << 20):
            self.add(data)

    def text(self) -> str:
        if not self._dropped:
            return self._clean(self._kept)
        half = len(self._kept) // 2
        start, end = self._clean(self._kept[:half])[:-_MARGIN], self._clean(self._kept[half:])[_MARGIN:]
        return f"{start}\n[... about {self._dropped + 2 * _MARGIN:,} bytes left out ...]\n{end}"

    def _clean(self, data: bytearray) -> str:
        return self._redact(data.decode(errors="replace"))
