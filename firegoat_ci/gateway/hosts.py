"""One spelling for each host."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address

Address = IPv4Address | IPv6Address
DEFAULT_PORTS = {"http": 80, "https": 443}

_AUTHORITY = re.compile(r"(?:([a-z0-9_-][a-z0-9_.-]{0,252}?)\.*|\[([0-9a-f:.]{2,45})\])(?::[0-9]{0,5})?")


def host_of(authority: str) -> str | None:
    """Lower case, with no port and no trailing dot. None if it is no host."""
    found = _AUTHORITY.fullmatch(authority.strip().lower())
    return (found[1] or found[2]) if found else None


def authority_of(scheme: str, host: str, port: int) -> str:
    name = f"[{host}]" if ":" in host else host
    return name if DEFAULT_PORTS.get(scheme) == port else f"{name}:{port}"


def as_address(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None
