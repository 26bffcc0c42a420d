"""The gateway of a run, and each sandbox's session on it. The rest is imported when traffic first comes."""

import asyncio
import ssl
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from firegoat_ci.definitions.plan import NetworkPolicy
from firegoat_ci.gateway.certificates import Authority
from firegoat_ci.gateway.handler import Handler
from firegoat_ci.gateway.log import Log
from firegoat_ci.gateway.names import Names, Resolver
from firegoat_ci.gateway.policy import Egress
from firegoat_ci.gateway.wire import TcpWire
from firegoat_ci.records.network import Exchange
from firegoat_ci.records.trace import Phase

if TYPE_CHECKING:
    from firegoat_ci.gateway.chain import Chain
    from firegoat_ci.gateway.dialer import Dialer
    from firegoat_ci.gateway.lookups import Lookups
    from firegoat_ci.gateway.upstream import Upstream


def never(host: str) -> bool:
    return False


def _callers_bundle() -> str:
    if file := ssl.get_default_verify_paths().cafile:  # SSL_CERT_FILE, if that is set
        return file
    import certifi

    return certifi.where()


class Gateway:
    def __init__(
        self,
        policy: NetworkPolicy,
        *,
        resolver: Resolver | None = None,
        silence_s: float = 300,
        untrusted: Mapping[str, NetworkPolicy] = {},
    ) -> None:
        """`silence_s` bounds waits for a server.

        `untrusted` holds the URLs of targets that a stranger chose, each with the policy that must allow
        its addresses whenever it is dialled.
        """
        self.policy = policy
        self.names = Names(resolver or Resolver())
        self.authority = Authority()
        self._bundle = _callers_bundle()
        self.trust = Path(self._bundle).read_bytes().rstrip() + b"\n" + self.authority.pem
        self.sessions: set[Session] = set()
        self._silence_s = silence_s
        self._untrusted = untrusted

    @cached_property
    def _dialer(self) -> "Dialer":
        from firegoat_ci.gateway.dialer import Dialer

        return Dialer(self.names, self._bundle, self._untrusted)

    def new_upstream(self) -> "Upstream":
        from firegoat_ci.gateway.upstream import Upstream

        return Upstream(self._dialer, self._silence_s)

    def session(
        self, handlers: Sequence[Handler], *, read: Callable[[str], bool] = never, sealed: bool = False
    ) -> "Session":
        """`read` picks unclaimed hosts to log in full. If `sealed`, only `onward.send` gets out."""
        return Session(self, tuple(handlers), read, sealed)

    async def close(self) -> None:
        for session in list(self.sessions):
            await session.close()
        await asyncio.sleep(0)  # transports close on the loop's next turn


class Session:
    """The `Network` of one rollout's sandboxes."""

    def __init__(
        self, gateway: Gateway, handlers: Sequence[Handler], read: Callable[[str], bool], sealed: bool
    ) -> None:
        self._gateway = gateway
        self._handlers = handlers
        self._read = read
        self._sealed = sealed
        self._log = Log()
        self._connections: dict[asyncio.Task[None], TcpWire] = {}
        gateway.sessions.add(self)

    @property
    def phase(self) -> Phase:
        return self._log.phase

    @phase.setter
    def phase(self, phase: Phase) -> None:
        self._log.phase = phase

    @property
    def log(self) -> list[Exchange]:
        return self._log.entries

    @cached_property
    def chain(self) -> "Chain":
        from firegoat_ci.gateway.chain import Chain

        egress = Egress(self._gateway.policy, sealed=self._sealed)
        return Chain(self._handlers, self._read, egress, self._gateway.names, self._gateway.new_upstream())

    @cached_property
    def _lookups(self) -> "Lookups":
        from firegoat_ci.gateway.lookups import Lookups

        return Lookups(self._gateway.names, self.chain, self._log)

    async def resolve(self, query: bytes) -> bytes:
        return await self._lookups.reply(query) if self in self._gateway.sessions else b""

    def accept(self, connection: asyncio.Transport, address: str, port: int) -> None:
        from firegoat_ci.gateway.connection import Connection

        wire = TcpWire()
        wire.connection_made(connection)
        connection.set_protocol(wire)
        if self not in self._gateway.sessions:
            wire.abort()
            return
        host = self._gateway.names.host_at(address)
        chain = replace(self.chain, upstream=self._gateway.new_upstream())
        served = Connection(chain, self._log, self._gateway.authority, wire, host, port)
        task = asyncio.create_task(served.serve())
        self._connections[task] = wire
        task.add_done_callback(self._connections.pop)
        wire.on_lost = served.client_left

    async def close(self) -> None:
        self._gateway.sessions.discard(self)
        connections = dict(self._connections)
        for task, wire in connections.items():
            task.cancel()
            wire.abort()
        await asyncio.gather(*connections, return_exceptions=True)
        if "chain" in vars(self):
            self.chain.upstream.close()
