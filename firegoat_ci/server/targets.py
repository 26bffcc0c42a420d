"""A caller's `urlMap` leads only where a sandbox could go, or where the operator allows."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from firegoat_ci.definitions.plan import NetworkPolicy
from firegoat_ci.errors import UsageError
from firegoat_ci.gateway.hosts import DEFAULT_PORTS, as_address, authority_of
from firegoat_ci.gateway.policy import Blocked, Egress

# From the range for documentation, which the policy counts as public. It is never dialled.
_SOME_PUBLIC_ADDRESS = "192.0.2.1"


def _name(host: str) -> str:
    return host.encode("idna").decode().lower().rstrip(".")


class Destination:
    def __init__(self, url: str, allow: Sequence[str]) -> None:
        parts = urlsplit(url.strip())
        try:
            self.host = _name(parts.hostname or "")
        except UnicodeError:
            raise UsageError("A target's host is not a valid name.") from None
        self._port = parts.port or DEFAULT_PORTS[parts.scheme]
        self._egress = Egress(NetworkPolicy(allow=tuple(allow)), sealed=False)

    def vet(self, addresses: Sequence[str]) -> tuple[str, ...]:
        try:
            return self._egress.vet(self.host, self._port, addresses)
        except Blocked:
            place = authority_of("", self.host, self._port)
            raise UsageError(
                f"{place} is not a public address on port 80 or 443. "
                f"The server's operator can open it with `--allow-target {place}`."
            ) from None

    def vet_as_written(self) -> None:
        """All that can be told with no look-up. The system reads `127.1` as an address too."""
        addresses = [self.host if as_address(self.host) else _SOME_PUBLIC_ADDRESS]
        if f".{self.host}".endswith(".localhost"):
            addresses = ["127.0.0.1"]
        with suppress(OSError, ValueError):
            addresses = _addresses(socket.getaddrinfo(self.host, None, flags=socket.AI_NUMERICHOST))
        self.vet(addresses)


def _addresses(answers: Iterable[Any]) -> list[str]:
    return [str(answer[4][0]) for answer in answers]


class VettingLoop(asyncio.SelectorEventLoop):
    """The gateway dials what its loop resolves. This one vets each answer for a target that a caller chose,
    so a name cannot be public when it is checked and private when it is used.
    """

    def __init__(self) -> None:
        super().__init__()
        self._watched: list[Destination] = []

    @asynccontextmanager
    async def vetting(self, destinations: Sequence[Destination]) -> AsyncIterator[None]:
        # First by itself, so that naming a private host does not close it to the operator's own runs.
        for destination in destinations:
            destination.vet_as_written()
            with suppress(OSError):  # the preflight reports a name that does not resolve
                destination.vet(_addresses(await self.look_up(destination.host, None)))
        self._watched += destinations
        try:
            yield
        finally:
            for destination in destinations:
                self._watched.remove(destination)

    async def look_up(self, host: Any, port: Any, **hints: int) -> Any:
        return await super().getaddrinfo(host, port, **hints)

    async def getaddrinfo(self, host: Any, port: Any, **hints: int) -> Any:
        answers = await self.look_up(host, port, **hints)
        name = _name(host.decode() if isinstance(host, bytes) else host or "")
        for destination in self._watched:
            if destination.host == name:
                try:
                    vetted = destination.vet(_addresses(answers))
                except UsageError as error:
                    raise OSError(str(error)) from None
                answers = [answer for answer in answers if answer[4][0] in vetted]
        return answers
