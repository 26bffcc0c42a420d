"""Sends all of a network namespace's outbound TCP and DNS to two local ports.

This is what the following would do, spoken to the kernel directly so that no image needs those tools:

    ip address add OWN_ADDRESS/32 dev lo
    ip route add local default dev lo src OWN_ADDRESS
    nft add chain ip firegoat out '{ type nat hook output priority -100; }'
    nft add rule ... ip daddr != 127.0.0.0/8 ip daddr != OWN_ADDRESS meta l4proto tcp redirect to :TCP
    nft add rule ... meta l4proto udp udp dport 53 ip daddr != 127.0.0.0/8 redirect to :DNS
"""

import _socket
import os
import struct

# Without an address besides 127.0.0.1, getaddrinfo with AI_ADDRCONFIG asks for no IPv4 records.
OWN_ADDRESS = _socket.inet_aton("192.0.0.2")

_LOOPBACK = 1
_REQUEST, _ACK, _CREATE, _APPEND, _NESTED = 0x1, 0x4, 0x400, 0x800, 0x8000
_NEW_ADDRESS, _NEW_ROUTE = 20, 24
_BATCH_BEGIN, _BATCH_END, _NFTABLES = 16, 17, 10
_NEW_TABLE, _NEW_CHAIN, _NEW_RULE = (_NFTABLES << 8 | kind for kind in (0, 3, 6))
_EQUAL, _NOT_EQUAL = 0, 1
_NETWORK_HEADER, _TRANSPORT_HEADER = 1, 2
_REGISTER = 1


def capture(tcp_port: int, dns_port: int) -> _socket.socket:
    """Returns the netfilter socket. Closing it waits for the kernel's clean-up, so keep it open."""
    address = struct.pack("BBBBI", _socket.AF_INET, 32, 0, 0, _LOOPBACK) + _attribute(2, OWN_ADDRESS)
    # The main table, static, of host scope and local type.
    route = struct.pack("8BI", _socket.AF_INET, 0, 0, 0, 254, 4, 254, 2, 0)
    route += _attribute(4, struct.pack("I", _LOOPBACK)) + _attribute(7, OWN_ADDRESS)
    _send(0, [_message(_NEW_ADDRESS, address), _message(_NEW_ROUTE, route)], acks=2).close()

    table = struct.pack("!BBH", _socket.AF_INET, 0, 0) + _attribute(1, b"firegoat\0")
    output_hook = _nested(4, _number(1, 3), _number(2, -100))
    outbound = _header_is(_NETWORK_HEADER, 16, _NOT_EQUAL, b"\x7f")
    outbound += _header_is(_NETWORK_HEADER, 16, _NOT_EQUAL, OWN_ADDRESS)
    tcp = _header_is(_NETWORK_HEADER, 9, _EQUAL, bytes([_socket.IPPROTO_TCP]))
    dns = _header_is(_NETWORK_HEADER, 9, _EQUAL, bytes([_socket.IPPROTO_UDP]))
    dns += _header_is(_TRANSPORT_HEADER, 2, _EQUAL, struct.pack("!H", 53))
    changes = [
        _message(_NEW_TABLE, table),
        _message(_NEW_CHAIN, table + _attribute(3, b"out\0") + output_hook + _attribute(7, b"nat\0")),
        *(
            _message(
                _NEW_RULE, table + _attribute(2, b"out\0") + _nested(4, outbound, match, _redirect(port))
            )
            for match, port in ((tcp, tcp_port), (dns, dns_port))
        ),
    ]
    batch = struct.pack("!BBH", 0, 0, _NFTABLES)
    begin, end = (_message(kind, batch, _REQUEST) for kind in (_BATCH_BEGIN, _BATCH_END))
    return _send(12, [begin, *changes, end], acks=len(changes))


def _send(protocol: int, messages: list[bytes], acks: int) -> _socket.socket:
    link = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW, protocol)
    link.send(b"".join(messages))
    for _ in range(acks):
        if error := -struct.unpack_from("i", link.recv(65536), 16)[0]:
            raise OSError(error, f"the kernel refused to redirect its traffic: {os.strerror(error)}")
    return link


def _message(kind: int, body: bytes, flags: int = _REQUEST | _ACK | _CREATE | _APPEND) -> bytes:
    return struct.pack("IHHII", 16 + len(body), kind, flags, 0, 0) + body


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value + b"\0" * (-len(value) % 4)


def _nested(kind: int, *parts: bytes) -> bytes:
    return _attribute(kind | _NESTED, b"".join(parts))


def _number(kind: int, value: int) -> bytes:
    return _attribute(kind, struct.pack("!i", value))


def _expression(name: bytes, *parts: bytes) -> bytes:
    return _nested(1, _attribute(1, name + b"\0"), _nested(2, *parts))


def _header_is(header: int, offset: int, operator: int, value: bytes) -> bytes:
    fields = (_REGISTER, header, offset, len(value))
    load = _expression(b"payload", *(_number(kind, field) for kind, field in enumerate(fields, 1)))
    return load + _expression(
        b"cmp", _number(1, _REGISTER), _number(2, operator), _nested(3, _attribute(1, value))
    )


def _redirect(port: int) -> bytes:
    load = _expression(
        b"immediate", _number(1, _REGISTER), _nested(2, _attribute(1, struct.pack("!H", port)))
    )
    return load + _expression(b"redir", _number(1, _REGISTER))
