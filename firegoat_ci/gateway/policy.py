"""Where a sandbox may connect."""

from collections.abc import Sequence
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from firegoat_ci.definitions.plan import NetworkPolicy
from firegoat_ci.gateway.hosts import Address, as_address, authority_of, host_of

OPEN_PORTS = (22, 80, 443)
# Sandboxes are given addresses from here. It counts as global, but no public service lives in it.
STAND_INS = ip_network("28.0.0.0/8")

# Listed here since `is_global` differs between Python releases. The documentation ranges are left
# out, so count as public: transparent caches answer with them.
_METADATA = (
    "169.254.0.0/16",
    "168.63.129.16/32",  # Azure
    "100.100.100.200/32",  # Alibaba
    "192.0.0.192/32",  # Oracle
    "fd00:ec2::/32",
    "fd20:ce::254/128",  # Google
    "fe80::/10",
)
_NOT_PUBLIC = (
    *_METADATA,
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.88.99.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "224.0.0.0/3",
    str(STAND_INS),
    # All but 2000::/3, and from that the protocol assignments (Teredo too) and documentation.
    "::/3",
    "4000::/2",
    "8000::/1",
    "2001::/23",
    "2001:db8::/32",
    "3fff::/20",
)


class Blocked(Exception):
    """The policy refuses it. The message says why."""


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that a mapped, 6to4 or NAT64 address leads to."""
    if not isinstance(address, IPv6Address):
        return address
    if address in ip_network("64:ff9b::/96"):
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


@lru_cache(maxsize=4096)
def _within(address: str, networks: tuple[str, ...]) -> bool:
    plain = _unwrapped(ip_address(address))
    return any(plain in ip_network(network) for network in networks)


def is_public(address: str) -> bool:
    return not _within(address, _NOT_PUBLIC)


def is_stand_in(address: str) -> bool:
    return _within(address, (str(STAND_INS),))


class Egress:
    def __init__(self, policy: NetworkPolicy, *, sealed: bool) -> None:
        self._internet = policy.internet and not sealed
        self._closed_because = "this prompt's world is sealed" if sealed else "`network.internet` is false"
        entries = () if sealed else (entry.rpartition(":") for entry in policy.allow)
        self._allowed = [(host_of(host) or host.lower().rstrip("."), port) for host, _, port in entries]

    def _lists(self, host: str, port: int | None = None) -> bool:
        return any(
            (host == pattern or (pattern.startswith("*.") and host.endswith(pattern[1:])))
            and (port is None or allowed_port == str(port))
            for pattern, allowed_port in self._allowed
        )

    def check_name(self, host: str) -> None:
        """A look-up carries data out too, so it needs leave. Raises `Blocked`."""
        if not (self._internet or self._lists(host)):
            raise Blocked(f"{host} is out of reach: {self._closed_because}")

    def vet(self, host: str, port: int, addresses: Sequence[str]) -> tuple[str, ...]:
        """Those of the host's addresses that may be dialled. Raises `Blocked` if there are none."""
        if not (addresses := [address for address in addresses if not is_stand_in(address)]):
            raise Blocked(f"{host} leads into {STAND_INS}, which only stands in for names inside a sandbox")
        listed = self._lists(host, port)
        is_open = self._internet and port in OPEN_PORTS
        vetted = tuple(
            address
            for address in addresses
            if (is_open and is_public(address))
            # Whoever controls a listed name could point it at the cloud's credentials.
            or (listed and not _within(address, _METADATA))
            or self._lists(address, port)
        )
        if vetted:
            return vetted
        if listed:
            raise Blocked(f"{host} leads to a link-local or cloud metadata address")
        if not self._internet:
            raise Blocked(f"{host}:{port} is out of reach: {self._closed_because}")
        verb = "is not" if as_address(host) else "does not have"
        cause = f"{host} {verb} a public address" if is_open else f"port {port} is closed"
        raise Blocked(f"{cause}; to open it, add {authority_of('', host, port)} to `network.allow`")
