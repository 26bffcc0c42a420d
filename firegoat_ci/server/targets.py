"""A caller's `urlMap` leads only where a sandbox could go, or where the operator allows."""

import socket
from collections.abc import Mapping
from contextlib import suppress

from firegoat_ci.definitions import values
from firegoat_ci.definitions.plan import NetworkPolicy
from firegoat_ci.gateway.dialer import place_of
from firegoat_ci.gateway.hosts import as_address, authority_of
from firegoat_ci.gateway.policy import Blocked, Egress
from firegoat_ci.server.refusals import invalid
from firegoat_ci.server.settings import Settings

# From the range for documentation, which the policy counts as public. It is never dialled.
_SOME_PUBLIC_ADDRESS = "192.0.2.1"


def untrusted(url_map: Mapping[str, str], settings: Settings) -> dict[str, NetworkPolicy]:
    """For the gateway, which vets the addresses of these URLs each time that it dials one."""
    return {values.target_url(url): NetworkPolicy(allow=settings.allow_target) for url in url_map.values()}


def refuse_if_private(url: str, policy: NetworkPolicy) -> None:
    """As far as can be told with no look-up, so that the usual mistake is known at once."""
    try:
        place = place_of(url)
    except UnicodeError:
        raise invalid("urlMap", "A target's host is not a valid name.") from None
    addresses = [place.host if as_address(place.host) else _SOME_PUBLIC_ADDRESS]
    if values.is_loopback(place.host.rstrip(".")):
        addresses = ["127.0.0.1"]
    # The system also reads forms such as `127.1` as addresses.
    with suppress(OSError, ValueError):
        addresses = [
            str(each[4][0]) for each in socket.getaddrinfo(place.host, None, flags=socket.AI_NUMERICHOST)
        ]
    try:
        Egress(policy, sealed=False).vet(place.host, place.port, addresses)
    except Blocked:
        where = authority_of("", place.host, place.port)
        raise invalid(
            "urlMap",
            f"{where} is not a public address on port 80 or 443. "
            f"The server's operator can open it with `--allow-target {where}`.",
        ) from None
