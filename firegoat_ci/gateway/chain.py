"""Takes a request through the handlers and, after the last, to the real host."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from firegoat_ci.gateway.dialer import Place, place_of
from firegoat_ci.gateway.handler import Forwarder, Handler, Request, Response, explain, no_answer
from firegoat_ci.gateway.hosts import as_address, authority_of
from firegoat_ci.gateway.names import Names
from firegoat_ci.gateway.policy import Blocked, Egress
from firegoat_ci.gateway.upstream import Upstream


@dataclass(frozen=True)
class Chain:
    handlers: Sequence[Handler]
    reads: Callable[[str], bool]
    egress: Egress
    names: Names
    upstream: Upstream

    def claimant(self, host: str) -> Handler | None:
        for handler in self.handlers:
            if handler.claims(host):
                return handler
        return None

    def claims(self, host: str) -> bool:
        return self.claimant(host) is not None

    def watches(self, host: str) -> bool:
        return self.claims(host) or self.reads(host)

    async def vetted(self, host: str, port: int, *, tls: bool) -> Place:
        """Raises `Blocked` or `OSError`."""
        self.egress.check_name(host)
        return Place(host, port, tls, self.egress.vet(host, port, await self.names.addresses(host)))

    async def may_hide_production(self, host: str, port: int, server_name: str | None) -> bool:
        """Whether a Host header inside this TLS connection could reach a mapped host's real server."""
        mapped = [
            name for handler in self.handlers if isinstance(handler, Forwarder) for name in handler.hosts
        ]
        if not mapped:
            return False
        if port == 443 and as_address(server_name or host):
            return True
        try:
            place = await self.vetted(host, port, tls=True)
        except (Blocked, OSError):
            return False
        production = await asyncio.gather(*map(self.names.any_addresses, mapped))
        return any(address in addresses for addresses in production for address in place.addresses or ())

    async def protocols(self, host: str, port: int) -> tuple[str, ...]:
        """What to offer a client by ALPN, best first."""
        handler, place = self.claimant(host), None
        if isinstance(handler, Forwarder) and (url := handler.forwards_to(host)):
            place = place_of(url)
        elif not handler:
            try:
                place = await self.vetted(host, port, tls=True)
            except (Blocked, OSError):
                place = None
        http2 = await self.upstream.dialer.speaks_http2(place) if place and place.tls else None
        if http2 is None:  # no handshake tells, so HTTP/2 is for clients that take nothing else
            return ("http/1.1", "h2")
        return ("h2", "http/1.1") if http2 else ("http/1.1",)


def _split(url: str) -> tuple[Place, str, str]:
    """The place, authority and target of a URL. The target stays exactly as written."""
    scheme, _, rest = url.partition("://")
    authority = rest.partition("/")[0].partition("?")[0]
    target = rest[len(authority) :]
    place = place_of(f"{scheme}://{authority}")
    authority = authority_of(scheme.lower(), place.host, place.port)
    return place, authority, target if target.startswith("/") else f"/{target}"


@dataclass
class Passage:
    """One request's way along the chain: the `Onward` that handlers get. Leaving it frees its connections."""

    chain: Chain
    authority: str | None = None  # the Host header for the real host, where the client chose its own
    position: int = 0
    releases: list[Callable[[], None]] = field(default_factory=list)

    async def __call__(self, request: Request) -> Response:
        handlers = self.chain.handlers
        for position in range(self.position, len(handlers)):
            if handlers[position].claims(request.host):
                rest = Passage(self.chain, None, position + 1, self.releases)
                return await handlers[position].handle(request, rest)
        try:
            place = await self.chain.vetted(request.host, request.port, tls=request.scheme == "https")
        except Blocked as refusal:
            return explain(403, str(refusal), "blocked")
        except OSError as error:
            return no_answer(request.host, error)
        authority = self.authority or authority_of(request.scheme, request.host, request.port)
        return await self._send(request, place, authority, request.target)

    async def send(self, request: Request, url: str) -> Response:
        return await self._send(request, *_split(url))

    async def _send(self, request: Request, place: Place, authority: str, target: str) -> Response:
        try:
            # A copy, since an upload outlives this call and the handler may change its request.
            response, release = await self.chain.upstream.send(replace(request), place, authority, target)
        except OSError as error:
            return no_answer(request.host, error)
        self.releases.append(release)
        return response

    def __enter__(self) -> "Passage":
        return self

    def __exit__(self, *_: object) -> None:
        while self.releases:
            self.releases.pop()()
