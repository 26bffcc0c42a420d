"""The classifier alone: nothing here opens a socket."""

import errno

import pytest

from firegoat_ci.definitions.plan import NetworkPolicy
from firegoat_ci.gateway.dialer import dialable
from firegoat_ci.gateway.policy import Blocked, Egress, is_public
from firegoat_ci.gateway.wire import describe

REFUSED = """0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.100.100.200 127.0.0.1 127.9.9.9 168.63.129.16
169.254.169.254 172.16.0.1 172.31.255.255 192.0.0.192 192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1
255.255.255.255 28.1.2.3 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 ::ffff:168.63.129.16 64:ff9b::10.0.0.1
64:ff9b::169.254.169.254 64:ff9b:1::1 2002:7f00:1:: 2001::1 fc00::1 fd00:ec2::254 fe80::1 fe80::1%eth0
fec0::1 ff02::1"""
PUBLIC = """8.8.8.8 172.32.0.1 100.128.0.1 192.0.2.1 198.51.100.1 203.0.113.1 2606:4700::1 ::ffff:8.8.8.8
64:ff9b::8.8.8.8"""


def test_addresses_are_classified():
    assert [address for address in REFUSED.split() if is_public(address)] == []
    assert [address for address in PUBLIC.split() if not is_public(address)] == []


def test_a_stand_in_address_is_never_dialable():
    assert dialable(("28.1.2.3", "8.8.8.8", "::ffff:28.1.2.3", "a.dev")) == ("8.8.8.8", "a.dev")
    with pytest.raises(OSError, match="stand in"):
        dialable(("28.1.2.3",))


def test_a_failure_to_connect_names_no_address():
    assert describe(OSError(errno.EHOSTUNREACH, "Connect call failed ('10.0.0.5', 80)")) == "no route to host"


def egress(*allow, internet=True, sealed=False):
    return Egress(NetworkPolicy(allow, internet), sealed=sealed)


def test_only_a_names_public_addresses_are_dialled():
    for port in (22, 80, 443):
        assert egress().vet("a.dev", port, ["10.0.0.1", "8.8.8.8"]) == ("8.8.8.8",)


def test_allow_opens_private_hosts_and_other_ports():
    policy = egress("DB.corp.:5432", "*.corp.dev:443", "10.0.0.7:9000", "[fc00::1]:80", internet=False)
    for host, port, address in [
        ("db.corp", 5432, "10.0.0.1"),
        ("a.b.corp.dev", 443, "10.0.0.1"),
        ("10.0.0.7", 9000, "10.0.0.7"),
        ("fc00::1", 80, "fc00::1"),
    ]:
        policy.check_name(host)
        assert policy.vet(host, port, [address]) == (address,)


@pytest.mark.parametrize(
    ("policy", "host", "port", "address", "reason"),
    [
        (egress(), "a.dev", 25, "8.8.8.8", "port 25 is closed; to open it, add a.dev:25"),
        (egress(), "a.dev", 443, "10.0.0.1", "does not have a public address"),
        (egress("db.corp:5432"), "db.corp", 5433, "10.0.0.1", "port 5433"),
        (egress("*.corp.dev:443"), "evilcorp.dev", 443, "10.0.0.1", "public address"),
        (egress("*.corp.dev:80"), "x.corp.dev", 80, "169.254.169.254", "metadata"),
        (egress("a.dev:443"), "a.dev", 443, "28.1.2.3", "stands in"),
        (egress("28.1.2.3:443"), "28.1.2.3", 443, "28.1.2.3", "stands in"),
        (egress(internet=False), "8.8.8.8", 443, "8.8.8.8", "`network.internet` is false"),
        (egress("a.dev:443", sealed=True), "a.dev", 443, "8.8.8.8", "sealed"),
    ],
)
def test_refusals_say_why(policy, host, port, address, reason):
    with pytest.raises(Blocked, match=reason):
        policy.vet(host, port, [address])
