"""Opens connections to the outside, through the caller's proxy if there is one."""

import asyncio
import base64
import ssl
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from firegoat_ci.gateway.hosts import DEFAULT_PORTS, authority_of
from firegoat_ci.gateway.http1 import Reader
from firegoat_ci.gateway.names import Names
from firegoat_ci.gateway.policy import is_public
from firegoat_ci.gateway.wire import Broken, TcpWire, TlsWire, Wire

CONNECT_S = 20
_NEXT_ADDRESS_S = 4


@dataclass(frozen=True)
class Place:
    host: str
    port: int
    tls: bool
    # The vetted addresses, and the only ones dialled. None for a URL that the user configured.
    addresses: tuple[str, ...] | None = None


class Dialer:
    def __init__(self, names: Names, bundle: str, localhost: str | None) -> None:
        self._names = names
        self._bundle = bundle
        self._localhost = localhost
        self._proxies = getproxies_environment()

    @cached_property
    def _context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self._bundle)
        return context

    async def open(self, place: Place, protocols: tuple[str, ...] = ()) -> Wire:
        """`protocols` are offered by ALPN. Raises `OSError`."""
        async with asyncio.timeout(CONNECT_S):
            if proxy := self._proxy_for(place):
                wire = await self._tunnel(proxy, place)
            else:
                wire = await self._connect(place.addresses or await self._find(place.host), place.port)
            return await self._secure(wire, place.host, protocols) if place.tls else wire

    async def _find(self, host: str) -> tuple[str, ...]:
        if self._localhost and _is_local(host):
            host = self._localhost
        return tuple(await self._names.addresses("localhost" if host.endswith(".localhost") else host))

    async def _connect(self, addresses: tuple[str, ...], port: int) -> Wire:
        connect = asyncio.get_running_loop().create_connection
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
        if not url or _is_local(place.host) or proxy_bypass_environment(place.host, self._proxies):
            return None
        if not all(map(is_public, place.addresses or ())):
            return None
        return urlsplit(url if "://" in url else f"http://{url}")

    async def _tunnel(self, proxy: SplitResult, place: Place) -> Wire:
        if proxy.scheme not in DEFAULT_PORTS or not proxy.hostname:
            raise Broken("HTTPS_PROXY must be an http or https URL")
        wire = await self._connect(
            await self._find(proxy.hostname), proxy.port or DEFAULT_PORTS[proxy.scheme]
        )
        if proxy.scheme == "https":
            wire = await self._secure(wire, proxy.hostname, ())
        # The vetted address, since the proxy might resolve the name to another.
        target = authority_of("", place.addresses[0] if place.addresses else place.host, place.port)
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


def _is_local(host: str) -> bool:
    return host in ("localhost", "127.0.0.1", "::1", "0.0.0.0") or host.endswith(".localhost")


def basic_login(url: SplitResult) -> str | None:
    """The Authorization value for the user and password in a URL."""
    if url.username is None:
        return None
    login = f"{unquote(url.username)}:{unquote(url.password or '')}"
    return f"Basic {base64.b64encode(login.encode()).decode()}"
