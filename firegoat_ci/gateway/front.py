"""What happens to each request on a connection that the gateway reads."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import cast

from firegoat_ci.gateway.chain import Chain, Passage
from firegoat_ci.gateway.handler import Request, Response, TooLarge, explain, no_answer
from firegoat_ci.gateway.hosts import host_of
from firegoat_ci.gateway.http1_server import Deliver
from firegoat_ci.gateway.log import FULL, Log, Tap
from firegoat_ci.gateway.wire import Broken, describe
from firegoat_ci.records.network import Exchange, Route

# HTTP/2 could carry a method or a path that means something else in HTTP/1.1.
_REQUEST_LINE = re.compile(r"(?!CONNECT )[A-Z_-]{1,32} /[^\x00-\x20\x7f]*")


@dataclass(frozen=True)
class ConnectionFront:
    chain: Chain
    log: Log
    scheme: str
    host: str  # that the connection was made to
    port: int

    def request(self, method: str, authority: str, target: str) -> Request:
        """A claimed host wins, whether the request or the connection names it."""
        host, named, chain = self.host, host_of(authority), self.chain
        if (
            named
            and named != host
            and (chain.claims(named) or (chain.reads(named) and not chain.claims(host)))
        ):
            host = named
        return Request(method, self.scheme, host, self.port, target.partition("#")[0])

    def refuse(self, reason: str) -> Response:
        self.log.add("blocked", self.host, self.port, scheme=self.scheme, error=reason)
        return explain(400, reason)

    async def exchange(self, request: Request, authority: str, deliver: Deliver) -> None:
        """Raises `OSError` if the response broke off, so that the client does not take it for whole."""
        handler = self.chain.claimant(request.host)
        # Stands until there is a response. A handler may say which route is its own.
        route = cast(Route, getattr(handler, "route", "internet"))
        entry = self.log.add(
            route,
            request.host,
            request.port,
            scheme=request.scheme,
            method=request.method,
            target=request.target,
        )
        if not entry:
            return await deliver(explain(429, FULL))
        watched = handler is not None or self.chain.reads(request.host)
        started = time.perf_counter()
        try:
            with Passage(self.chain, None if watched or not host_of(authority) else authority) as passage:
                return await self._relay(request, passage, entry, deliver, watched)
        except asyncio.CancelledError:
            entry.error = entry.error or "the client left before the response ended"
            raise
        except Exception as error:
            entry.error = f"the response broke off: {describe(error)}"
            raise Broken(entry.error) from error
        finally:
            entry.duration_ms = round((time.perf_counter() - started) * 1000, 2)

    async def _relay(
        self, request: Request, passage: Passage, entry: Exchange, deliver: Deliver, watched: bool
    ) -> None:
        is_dependency = entry.route == "package" and not self.chain.reads(request.host)
        sent = Tap(self.log, entry.phase, request.headers)
        request.body = sent.watch(request.body)
        response = await _answer(request, passage)
        entry.status, entry.route, entry.error = response.status, response.route, response.error
        entry.reached, entry.missed = response.reached, response.missed
        body = response.body
        # An install's other packages would use up the room that the product's own exchanges need.
        if watched and response.route != "model" and not (is_dependency and response.route == "internet"):
            received = Tap(self.log, entry.phase, response.headers)
            response.body = received.watch(body)
            entry.request, entry.response = sent.keep(), received.keep()
        try:
            await deliver(response)
        finally:
            if isinstance(body, AsyncGenerator):
                await body.aclose()


async def _answer(request: Request, passage: Passage) -> Response:
    if not _REQUEST_LINE.fullmatch(f"{request.method} {request.target}"):
        return explain(400, "the request must have a plain method and a path that starts with /", "blocked")
    try:
        return await passage(request)
    except TooLarge as error:
        return explain(502 if passage.releases else 413, str(error))
    except Exception as error:  # one bad request must not end the rollout's network
        return no_answer(request.host, error)
