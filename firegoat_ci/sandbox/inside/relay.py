"""Carries every DNS query and TCP connection of the sandbox out to the gateway."""

import _socket
import os
import select

from . import frames, netlink
from .channels import Connection, Loop

_ORIGINAL_DESTINATION = 80  # SO_ORIGINAL_DST


class Relay:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._last_stream = 0
        self._askers: dict[int, tuple[str, int]] = {}
        self._last_query = 0
        self._tcp, self._dns = _bound(_socket.SOCK_STREAM), _bound(_socket.SOCK_DGRAM)
        self._tcp.listen(4096)
        self._netfilter = netlink.capture(self._tcp.getsockname()[1], self._dns.getsockname()[1])
        loop.watch(self._dns.fileno(), select.EPOLLIN, self._ask)

    def admit(self) -> None:
        """Past the limit, connections wait in the kernel's queue until others end."""
        room = len(self._loop.channels) < frames.MAX_CONNECTIONS
        self._loop.watch(self._tcp.fileno(), select.EPOLLIN if room else 0, self._accept)

    def answer(self, query: int, reply: bytes) -> None:
        if (asker := self._askers.pop(query, None)) and reply:
            try:
                self._dns.sendto(reply, asker)
            except OSError:
                return  # as UDP may

    def _accept(self) -> None:
        try:
            connection = _socket.socket(fileno=self._tcp._accept()[0])  # type: ignore[attr-defined]
            destination = connection.getsockopt(_socket.SOL_IP, _ORIGINAL_DESTINATION, 16)[2:8]
        except OSError:
            return
        # Streams that start here are even, and those that start outside are odd.
        self._last_stream += 2
        self._loop.send(frames.OPEN, self._last_stream, destination)
        Connection(self._loop, self._last_stream, connection.detach())

    def _ask(self) -> None:
        try:
            query, asker = self._dns.recvfrom(4096)
        except OSError:
            return
        if len(self._askers) < frames.MAX_QUERIES:
            self._last_query += 1
            self._askers[self._last_query] = asker
            self._loop.send(frames.DNS, self._last_query, query)


def dial(port: int) -> int:
    """A descriptor connected to a server of the sandbox's own, on either loopback address."""
    error = 0
    for family, address in ((_socket.AF_INET, "127.0.0.1"), (_socket.AF_INET6, "::1")):
        try:
            connection = _socket.socket(family)
            connection.settimeout(2)
            # As bytes, since text would need the idna codec.
            connection.connect((address.encode(), port))
            return connection.detach()
        except OSError as failure:
            error = error or failure.errno or 110
    raise OSError(error, os.strerror(error))


def _bound(kind: int) -> _socket.socket:
    server = _socket.socket(_socket.AF_INET, kind)
    server.bind((b"127.0.0.1", 0))
    server.setblocking(False)
    return server
