import asyncio
import random
from ipaddress import ip_address

import dns.message
import dns.rcode
import dns.rrset
from standins.sites import ask, eventually, look_up, url_map

HOSTS = {"real.dev": ["192.0.2.1", "2606:4700::1"], "db.corp": ["127.0.0.1"]}
RECORDS = [
    dns.rrset.from_text("_db._tcp.real.dev.", 60, "IN", "SRV", "0 0 5432 real.dev."),
    dns.rrset.from_text("real.dev.", 60, "IN", "TXT", '"hello"'),
]
MAP = {"docs.acme.com": "http://127.0.0.1:1"}


async def test_names_get_stable_public_stand_ins_and_real_records(open_gateway):
    gateway = open_gateway(HOSTS, records=RECORDS)
    session, other = gateway.session([url_map(MAP)]), gateway.session([])
    real, mapped = await look_up(session, "real.dev"), await look_up(session, "DOCS.Acme.com.")
    assert ip_address(real).is_global and ip_address(mapped).is_global
    assert len({real, mapped, "192.0.2.1"}) == 3
    assert await look_up(other, "REAL.dev") == real
    assert "docs.acme.com" not in gateway.names.resolver.asked
    for kind in ("AAAA", "HTTPS"):
        reply = await ask(session, "real.dev", kind)
        assert (reply.rcode(), reply.answer) == (dns.rcode.NOERROR, [])
    for kind in ("A", "AAAA", "TXT"):
        assert (await ask(session, "missing.dev", kind)).rcode() == dns.rcode.NXDOMAIN
    assert (await ask(session, "_db._tcp.real.dev", "SRV")).answer == RECORDS[:1]
    assert (await ask(session, "real.dev", "TXT")).answer == RECORDS[1:]
    assert await look_up(session, "app.localhost") == "127.0.0.1"


async def test_no_query_leaves_a_closed_network(open_gateway):
    gateway = open_gateway(HOSTS, internet=False, allow=["db.corp:5432"])
    closed, sealed = gateway.session([url_map(MAP)]), gateway.session([url_map(MAP)], sealed=True)
    for session in (closed, sealed):
        for kind in ("A", "TXT"):
            assert (await ask(session, "real.dev", kind)).rcode() == dns.rcode.NXDOMAIN
            assert (await ask(session, "docs.acme.com", kind)).rcode() == dns.rcode.NOERROR
        assert [(entry.route, entry.host) for entry in session.log] == [("blocked", "real.dev")]
    assert await look_up(sealed, "db.corp") is None
    assert gateway.names.resolver.asked == []
    assert await look_up(closed, "db.corp")


async def test_one_rollouts_slow_names_leave_turns_for_another(open_gateway):
    async def addresses(name):
        async with turns:
            if name != "real.dev":
                waiting.append(name)
                await asyncio.Event().wait()
            return HOSTS[name]

    gateway, turns, waiting = open_gateway(), asyncio.Semaphore(4), []
    gateway.names.resolver.addresses = addresses
    slow, other = gateway.session([]), gateway.session([])
    queries = [asyncio.create_task(look_up(slow, f"{number}.slow.dev")) for number in range(20)]
    await eventually(lambda: waiting)
    assert await look_up(other, "real.dev") and not any(query.done() for query in queries)
    for query in queries:
        query.cancel()


async def test_a_damaged_query_is_dropped_or_answered(open_gateway):
    session, dice = open_gateway(HOSTS, records=RECORDS).session([url_map(MAP)]), random.Random(1)
    query = dns.message.make_query("docs.acme.com", "A", use_edns=True, id=7).to_wire()
    for _ in range(1500):
        damaged = bytearray(query[: dice.randint(10, 60)])
        for _ in range(dice.randint(1, 3)):
            damaged[dice.randrange(len(damaged))] = dice.randrange(256)
        assert (await session.resolve(bytes(damaged)))[:2] in (b"", damaged[:2])
