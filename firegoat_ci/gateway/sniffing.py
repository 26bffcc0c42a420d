"""Tells what a client speaks from its first bytes, and leaves them to be read again."""

import re
import ssl
from typing import Literal

from firegoat_ci.gateway.hosts import host_of
from firegoat_ci.gateway.http1_reader import MAX_HEAD_BYTES
from firegoat_ci.gateway.wire import Broken, Wire, describe

Speech = Literal["tls", "http1", "http2", "other", "nothing"]

_HTTP = re.compile(rb"[\r\n]*[A-Za-z_-]+ +[^ \r\n]+ +HTTP/")
_HTTP_SO_FAR = re.compile(rb"[\r\n]*(?:[A-Z_-]{1,32}(?: +(?:[/*h][^ \r\n]*(?: +(?:H|HT|HTT|HTTP)?)?)?)?)?")


async def sniff(wire: Wire) -> Speech:
    seen = b""
    try:
        while _HTTP_SO_FAR.fullmatch(seen) and (data := await wire.read()):
            seen += data
            if len(seen) > MAX_HEAD_BYTES:
                break
    finally:
        wire.unread(seen)
    if seen.startswith(b"\x16"):
        return "tls"
    if seen.startswith(b"PRI * HTTP/"):
        return "http2"
    if _HTTP.match(seen) or (seen and _HTTP_SO_FAR.fullmatch(seen)):
        return "http1"
    return "other" if seen else "nothing"


async def server_name(wire: Wire) -> str | None:
    """The name in a TLS client's hello, as OpenSSL reads it. Raises `OSError` if it cannot."""
    names: list[str | None] = []

    def note(_socket: object, name: str | None, _context: object) -> int:
        names.append(name)
        return ssl.ALERT_DESCRIPTION_INTERNAL_ERROR  # this handshake has served its purpose

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sni_callback = note
    incoming, seen = ssl.MemoryBIO(), b""
    reader = context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True)
    while not names:
        data = await wire.read()
        seen += data
        if not data or len(seen) > 4 * MAX_HEAD_BYTES:
            raise Broken("the client's hello is incomplete")
        incoming.write(data)
        try:
            reader.do_handshake()
        except ssl.SSLWantReadError:
            continue
        except ssl.SSLError as error:
            if not names:
                raise Broken(describe(error)) from error
    wire.unread(seen)
    return host_of(names[0] or "")
