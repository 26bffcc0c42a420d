"""Opens connections to the outside, through the caller's proxy if there is one."""

import asyncio
import base64
import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from firegoat_ci.definitions.plan import NetworkPolicy
from firegoat_ci.definitions.values import is_loopback
from firegoat_ci.gateway.hosts import DEFAULT_PORTS, as_address, authority_of
from firegoat_ci.gateway.http1_reader import Reader
from firegoat_ci.gateway.names import Names
from firegoat_ci.gateway.policy import Blocked, Egress, is_public, is_stand_in
from firegoat_ci.gateway.tls import TlsWire
from firegoat_ci.gateway.wire import Broken, TcpWire, Wire

CONNECT_S = 20
_NEXT_ADDRESS_S = 4
_PROBE_S = 5


@dataclass(frozen=True)
class Place:
    host: str
    port: int
    tls: bool
    # The vetted addresses, and the only ones dialled. None for a URL that the user configured.
    addresses: tuple[str, ...] | None = None


@lru_cache(maxsize=256)
def place_of(url: str) -> Place:
    parts = urlsplit(url)
    host, port = parts.hostname or "", parts.port or DEFAULT_PORTS[parts.scheme]
    return Place(host if host.isascii() else host.encode("idna").decode(), port, parts.scheme == "https")


class Dialer:
    def __init__(self, names: Names, bundle: str, untrusted: Mapping[str, NetworkPolicy]) -> None:
        self._names = names
        self._bundle = bundle
        self._proxies = getproxies_environment()
        self._guards = {place_of(url): Egress(policy, sealed=False) for url, policy in untrusted.items()}
        self._speaks_http2: dict[Place, bool] = {}

    @cached_property
    def _context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self._bundle)
        return context

    async def open(self, place: Place, protocols: tuple[str, ...] = ()) -> Wire:
        """`protocols` are offered by ALPN. Raises `OSError`."""
        async with asyncio.timeout(CONNECT_S):
            place = await self._guarded(place)
            if proxy := self._proxy_for(place):
                wire = await self._tunnel(proxy, place)
            else:
                wire = await self._connect(place.addresses or await self._find(place.host), place.port)
            return await self._secure(wire, place.host, protocols) if place.tls else wire

    async def speaks_http2(self, place: Place) -> bool | None:
        """What its TLS handshake says, or None if that fails."""
        if place not in self._speaks_http2:
            with suppress(OSError):
                async with asyncio.timeout(_PROBE_S):
                    wire = await self.open(place, ("h2", "http/1.1"))
                self._speaks_http2[place] = isinstance(wire, TlsWire) and wire.http2
                wire.close()
        return self._speaks_http2.get(place)

    async def _guarded(self, place: Place) -> Place:
        if not (guard := self._guards.get(place)):
            return place
        try:
            return replace(place, addresses=guard.vet(place.host, place.port, await self._find(place.host)))
        except Blocked:
            raise OSError("it leads to an address or port that this target may not use") from None

    async def _find(self, host: str) -> tuple[str, ...]:
        return tuple(await self._names.addresses("localhost" if host.endswith(".localhost") else host))

    async def _connect(self, addresses: tuple[str, ...], port: int) -> Wire:
        connect, addresses = asyncio.get_running_loop().create_connection, dialable(addresses)
        for address in addresses[:-1]:
            try:
                async with asyncio.timeout(_NEXT_ADDRESS_S):
                    return (await connect(TcpWire, address, port))[1]
            except OSError:
                continue
        return (await connect(TcpWire, addresses[-1], port))[1]

    async def _secure(self, wire: Wire, host: str, protocols: tuple[str, ...]) -> Wire:
        try:
            self._context.set_alpn_protocols(protocols)  # each connection takes a copy as it is made
            secured = TlsWire(wire, self._context, host)
            await secured.handshake(CONNECT_S)
        except BaseException:
            wire.close()
            raise
        return secured

    def _proxy_for(self, place: Place) -> SplitResult | None:
        url = self._proxies.get("https") if place.tls or place.port == 443 else None
        if not url or is_loopback(place.host) or proxy_bypass_environment(place.host, self._proxies):
            return None
        if not all(map(is_public, place.addresses or ())):
            return None
        return urlsplit(url if "://" in url else f"http://{url}")

    async def _tunnel(self, proxy: SplitResult, place: Place) -> Wire:
        if proxy.scheme not in DEFAULT_PORTS or not proxy.hostname:
            raise Broken("HTTPS_PROXY must be an http or https URL")
        # The vetted address, since the proxy might resolve the name to another.
        target = authority_of("", dialable(place.addresses or (place.host,))[0], place.port)
        wire = await self._connect(
            await self._find(proxy.hostname), proxy.port or DEFAULT_PORTS[proxy.scheme]
        )
        if proxy.scheme == "https":
            wire = await self._secure(wire, proxy.hostname, ())
        lines = [f"CONNECT {target} HTTP/1.1", f"Host: {target}"]
        if login := basic_login(proxy):
            lines.append(f"Proxy-Authorization: {login}")
        try:
            wire.write("\r\n".join([*lines, "", ""]).encode())
            head = await Reader(wire, requests=False).head()
            if not head or head.status != 200:
                raise Broken(f"the proxy in HTTPS_PROXY answered {head.status if head else 'nothing'}")
        except BaseException:
            wire.close()
            raise
        return wire


def dialable(hosts: tuple[str, ...]) -> tuple[str, ...]:
    """Every connection passes here, so no setting and no DNS answer leads to a stand-in address."""
    if real := tuple(host for host in hosts if not (as_address(host) and is_stand_in(host))):
        return real
    raise OSError("its address is one of those that stand in for names inside a sandbox")


def basic_login(url: SplitResult) -> str | None:
    """The Authorization value for the user and password in a URL."""
    if url.username is None:
        return None
    login = f"{unquote(url.username)}:{unquote(url.password or '')}"
    return f"Basic {base64.b64encode(login.encode()).decode()}"
