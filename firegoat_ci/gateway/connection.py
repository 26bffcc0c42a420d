"""Decides what becomes of one connection from a sandbox: read, passed through untouched, or refused."""

import asyncio
import time

from firegoat_ci.gateway.certificates import Authority
from firegoat_ci.gateway.chain import Chain
from firegoat_ci.gateway.dialer import CONNECT_S
from firegoat_ci.gateway.front import ConnectionFront
from firegoat_ci.gateway.http1_server import serve_http1
from firegoat_ci.gateway.log import FULL, Log
from firegoat_ci.gateway.policy import Blocked
from firegoat_ci.gateway.sniffing import Speech, server_name, sniff
from firegoat_ci.gateway.tls import TlsWire
from firegoat_ci.gateway.wire import Broken, Wire, describe, splice
from firegoat_ci.records.network import Exchange

_WEB_PORTS = (80, 443)
# Elsewhere the server may be the one to speak first, as in SSH and MySQL.
_CLIENT_FIRST_S = 0.2


class Connection:
    def __init__(
        self, chain: Chain, log: Log, authority: Authority, wire: Wire, host: str, port: int
    ) -> None:
        self._chain = chain
        self._log = log
        self._authority = authority
        self._wire = wire
        self._host = host
        self._port = port
        self._tls = False  # whether the gateway has ended it
        self._server: Wire | None = None
        self._entry: Exchange | None = None
        self._reading = False  # then each exchange has an entry of its own
        self._task: asyncio.Task[object] | None = None

    def client_left(self) -> None:
        # Everything else reads from the client, so it notices, and logs a failed handshake.
        if self._reading and self._task:
            self._task.cancel()

    async def serve(self) -> None:
        started = time.perf_counter()
        try:
            await self._route()
            self._wire.close()
        except Blocked as refusal:
            self._fail(str(refusal), blocked=True)
        except OSError as error:
            self._fail(describe(error), blocked=False)
        except BaseException:
            self._hang_up()
            raise
        finally:
            self._chain.upstream.close()
            if self._server:
                self._server.close()
            if self._entry:
                self._entry.duration_ms = round((time.perf_counter() - started) * 1000, 2)

    def _fail(self, reason: str, *, blocked: bool) -> None:
        if not self._reading and (entry := self._entry or self._log.add("internet", self._host, self._port)):
            entry.error = reason
            entry.route = "blocked" if blocked else entry.route
        self._hang_up()

    def _hang_up(self) -> None:
        # A response that is cut short must not end like a whole one.
        self._wire.abort()
        if self._server:
            self._server.abort()

    async def _route(self) -> None:
        speech = await self._first_speaker()
        if speech == "tls" and await self._end_tls():
            speech = await self._first_speaker()
        # A lenient server on port 80 might find a Host header in what does not look like HTTP.
        if speech in ("http1", "http2") or (speech == "other" and self._port == 80):
            await self._read(speech)
        elif speech != "nothing":
            await splice(self._wire, await self._dial())

    async def _first_speaker(self) -> Speech:
        if self._port in _WEB_PORTS:
            return await sniff(self._wire)
        client = asyncio.create_task(sniff(self._wire))
        waits: list[asyncio.Task[object]] = [client]
        try:
            # A claimed host has no server to wait for, and its client may open a connection ahead of need.
            await asyncio.wait(waits, timeout=CONNECT_S if self._is_claimed else _CLIENT_FIRST_S)
            if not client.done():
                waits.append(asyncio.create_task(sniff(await self._dial())))
                await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in waits:
                task.cancel()
            await asyncio.gather(*waits, return_exceptions=True)
        return "other" if client.cancelled() else client.result()

    @property
    def _is_claimed(self) -> bool:
        return self._chain.claims(self._host)

    async def _end_tls(self) -> bool:
        chain = self._chain
        try:
            name = await server_name(self._wire)
            if name and (chain.claims(name) or (chain.reads(name) and not self._is_claimed)):
                self._host = name
            if not (
                chain.watches(self._host) or await chain.may_hide_production(self._host, self._port, name)
            ):
                return False
            self._drop_server()
            protocols = await chain.protocols(self._host, self._port)
            wire = TlsWire(self._wire, self._authority.server_context(name or self._host, protocols))
            await wire.handshake(CONNECT_S)
        except OSError as error:
            raise Broken(f"the TLS handshake with the sandbox's client failed: {describe(error)}") from error
        self._wire, self._tls = wire, True
        return True

    def _drop_server(self) -> None:
        """It was dialled in case it spoke first, and was sent nothing."""
        if self._server:
            self._server.abort()
        if self._entry:  # a check would take it for traffic that went unread
            self._log.withdraw(self._entry)
        self._server = self._entry = None

    async def _read(self, speech: Speech) -> None:
        self._drop_server()
        self._reading, self._task = True, asyncio.current_task()
        front = ConnectionFront(
            self._chain, self._log, "https" if self._tls else "http", self._host, self._port
        )
        if speech == "http2":
            from firegoat_ci.gateway.http2_server import serve_http2

            await serve_http2(self._wire, front)
        else:
            await serve_http1(self._wire, front)

    async def _dial(self) -> Wire:
        if self._server:
            return self._server
        if self._is_claimed:
            raise Blocked(f"only HTTP reaches {self._host} from this sandbox")
        self._entry = self._entry or self._log.add("internet", self._host, self._port)
        if not self._entry:
            raise Blocked(FULL)
        place = await self._chain.vetted(self._host, self._port, tls=self._tls)
        self._server = await self._chain.upstream.dialer.open(place)
        return self._server
