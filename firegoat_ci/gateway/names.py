"""Real look-ups, and the stand-in addresses that sandboxes get in their place."""

import asyncio
import socket
import time
import zlib
from typing import TYPE_CHECKING

from firegoat_ci.gateway.hosts import as_address
from firegoat_ci.gateway.policy import STAND_INS

if TYPE_CHECKING:
    from dns.rrset import RRset

_KEEP_S = 60
_PATIENCE_S = 8


class NoSuchName(OSError):
    def __init__(self, name: str) -> None:
        super().__init__(f"the name {name} does not exist")


class Resolver:
    """Asks what the caller's own programs would ask. Both calls raise `NoSuchName` or another `OSError`."""

    def __init__(self) -> None:
        # Look-ups hold threads of the loop's executor, which the rest of the run needs too.
        self._turns = asyncio.Semaphore(4)

    async def addresses(self, name: str) -> list[str]:
        try:
            async with self._turns:
                found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
        except UnicodeError:
            raise NoSuchName(name) from None
        except socket.gaierror as error:
            if error.errno in (socket.EAI_NONAME, socket.EAI_NODATA):
                raise NoSuchName(name) from None
            raise
        return list(dict.fromkeys(str(entry[4][0]) for entry in found))

    async def records(self, name: str, kind: int) -> "list[RRset]":
        import dns.asyncresolver
        import dns.exception
        import dns.rdatatype
        import dns.resolver

        try:
            answer = await dns.asyncresolver.resolve(
                f"{name}.", dns.rdatatype.RdataType.make(kind), raise_on_no_answer=False
            )
        except dns.resolver.NXDOMAIN:
            raise NoSuchName(name) from None
        except dns.exception.DNSException as error:
            raise OSError(f"the look-up of {name} failed") from error
        return answer.response.answer


class Names:
    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver
        self._known: dict[str, tuple[float, list[str]]] = {}
        self._settled: dict[str, list[str]] = {}
        self._stand_ins: dict[str, str] = {}

    async def addresses(self, host: str) -> list[str]:
        expires, addresses = self._known.get(host, (0.0, []))
        if expires < time.monotonic():
            async with asyncio.timeout(_PATIENCE_S):
                addresses = [host] if as_address(host) else await self.resolver.addresses(host)
            self._known[host] = (time.monotonic() + _KEEP_S, addresses)
        return addresses

    async def any_addresses(self, host: str) -> list[str]:
        """Looked up once a run. Empty if the look-up fails."""
        if host not in self._settled:
            try:
                self._settled[host] = await self.addresses(host)
            except OSError:
                self._settled[host] = []
        return self._settled[host]

    def stand_in(self, name: str) -> str:
        """The same for the whole run, since a snapshot may remember it."""
        number = zlib.crc32(name.encode())
        while True:
            address = str(STAND_INS[number % STAND_INS.num_addresses])
            if not address.endswith((".0", ".255")) and self._stand_ins.setdefault(address, name) == name:
                return address
            number += 1

    def host_at(self, address: str) -> str:
        """The name that a stand-in stands for. Any other address is its own host."""
        return self._stand_ins.get(address, address)
