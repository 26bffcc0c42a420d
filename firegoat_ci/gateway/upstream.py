"""Requests to real servers, on behalf of one connection from a sandbox.

Its connections are its own and end with it, as they would with no gateway between. So what one client leaves
on a connection, such as a body that the server did not read, never meets another client.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Protocol

from firegoat_ci.gateway.dialer import Dialer, Place
from firegoat_ci.gateway.handler import Request, Response
from firegoat_ci.gateway.http1_client import Http1Client
from firegoat_ci.gateway.tls import TlsWire

_REPEATABLE = ("GET", "HEAD", "OPTIONS")
_MAX_IDLE = 16
_IDLE_S = 30
# A request that cannot be sent twice must not meet a server's own idle time-out, which is often 2 or 5 s.
_SURELY_OPEN_S = 1.5


class Client(Protocol):
    async def send(self, request: Request, authority: str, target: str) -> Response: ...

    @property
    def reusable(self) -> bool: ...

    def close(self) -> None: ...


Key = tuple[Place, bool]  # and whether HTTP/2 was wanted


class Upstream:
    def __init__(self, dialer: Dialer, silence_s: float) -> None:
        self.dialer = dialer
        self._silence_s = silence_s
        self._idle: list[tuple[Key, float, Client]] = []  # oldest first

    async def send(
        self, request: Request, place: Place, authority: str, target: str
    ) -> tuple[Response, Callable[[], None]]:
        """The response, and what to call when done with it. Raises `OSError`."""
        grpc = request.headers.get("Content-Type", "").partition("+")[0] == "application/grpc"
        key = (place, grpc or (request.http2 and place.tls))
        repeatable = request.method in _REPEATABLE and isinstance(request.body, bytes)
        if client := self._take(key, _IDLE_S if repeatable else _SURELY_OPEN_S):
            try:
                return await self._send(client, key, request, authority, target)
            except OSError as error:
                if not repeatable or isinstance(error, TimeoutError):
                    raise
        return await self._send(await self._open(key), key, request, authority, target)

    async def _send(
        self, client: Client, key: Key, request: Request, authority: str, target: str
    ) -> tuple[Response, Callable[[], None]]:
        try:
            return await client.send(request, authority, target), partial(self._release, key, client)
        except BaseException:
            client.close()
            raise

    async def _open(self, key: Key) -> Client:
        place, http2 = key
        wire = await self.dialer.open(place, ("h2", "http/1.1") if http2 else ("http/1.1",))
        if wire.http2 if isinstance(wire, TlsWire) else http2:
            from firegoat_ci.gateway.http2_client import Http2Client

            return Http2Client(wire, self._silence_s)
        return Http1Client(wire, self._silence_s)

    def _take(self, key: Key, max_idle_s: float) -> Client | None:
        for index in reversed(range(len(self._idle))):
            if self._idle[index][0] == key:
                _, since, client = self._idle.pop(index)
                if client.reusable and time.monotonic() - since < max_idle_s:
                    return client
                client.close()
        return None

    def _release(self, key: Key, client: Client) -> None:
        if not client.reusable:
            return client.close()
        self._idle.append((key, time.monotonic(), client))
        if len(self._idle) > _MAX_IDLE:
            self._idle.pop(0)[2].close()
        return None

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[2].close()
