"""TLS on top of another wire, from either side."""

import ssl
from contextlib import suppress

from firegoat_ci.gateway.wire import Broken, Wire

_RECORD_BYTES = 16 << 10


class TlsWire:
    """Unlike `loop.start_tls`, this can start after the client's hello has been looked at."""

    def __init__(self, inner: Wire, context: ssl.SSLContext, server_name: str | None = None) -> None:
        """It is the server's side unless `server_name` is given."""
        self._inner = inner
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)
        self._unread = b""
        self._ended = False

    async def handshake(self, timeout_s: float) -> None:
        while True:
            try:
                return self._tls.do_handshake()
            except ssl.SSLWantReadError:
                pass
            finally:
                self._flush()
            if not (data := await self._inner.read(timeout_s)):
                raise Broken("the connection was closed during the handshake")
            self._incoming.write(data)

    @property
    def http2(self) -> bool:
        return self._tls.selected_alpn_protocol() == "h2"

    @property
    def idle(self) -> bool:
        return self._inner.idle and not (self._ended or self._unread or self._incoming.pending)

    async def read(self, timeout_s: float | None = None) -> bytes:
        data, self._unread = self._unread, b""
        while not (data := data or self._decrypt()) and not self._ended:
            if sealed := await self._inner.read(timeout_s):
                self._incoming.write(sealed)
            else:
                self._ended = True
        return data

    def _decrypt(self) -> bytes:
        records = []
        try:
            while self._incoming.pending and not self._ended:
                records.append(self._tls.read(_RECORD_BYTES))
                self._ended = not records[-1]
        except ssl.SSLWantReadError:
            self._flush()
        except ssl.SSLZeroReturnError:
            self._ended = True
        return b"".join(records)

    def _flush(self) -> None:
        self._inner.write(self._outgoing.read())

    def unread(self, data: bytes) -> None:
        self._unread = data + self._unread

    def write(self, data: bytes) -> None:
        if data:
            self._tls.write(data)
            self._flush()

    async def drain(self) -> None:
        await self._inner.drain()

    def write_eof(self) -> None:
        with suppress(ssl.SSLError):
            self._tls.unwrap()
        self._flush()

    def close(self) -> None:
        self.write_eof()
        self._inner.close()

    def abort(self) -> None:
        self._inner.abort()
