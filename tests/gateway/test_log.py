import gzip

from standins.sites import Site, client_for, connection_to, look_up, url_map

from firegoat_ci.gateway import log
from firegoat_ci.gateway.handler import Response

BODIES = {
    "/text": ("héllo".encode(), [], "héllo"),
    "/gzip": (gzip.compress(b"packed"), [("Content-Encoding", "gzip")], "packed"),
    "/long": (b"x" * 200_000, [], "x" * 200_000),
    "/large": (b"x" * 300_000, [], None),
    "/binary": (b"\xff\0", [], None),
    "/bomb": (gzip.compress(bytes(50 << 20)), [("Content-Encoding", "gzip")], None),
}


class Answers:
    def __init__(self, handle):
        self.handle = handle

    def claims(self, host):
        return host == "api.acme.com"


async def test_an_exchange_is_whole_when_the_client_has_seen_it(open_gateway):
    def answer(visit):
        session.phase = "check"
        visit.reply(BODIES[visit.path][0], headers=BODIES[visit.path][1])

    with Site(answer) as site:
        gateway = open_gateway(allow=[f"127.0.0.1:{site.port}"])
        session = gateway.session([], read=lambda host: True)
        async with client_for(gateway, session) as client:
            for path, (sent, _, kept) in BODIES.items():
                session.phase = "agent"
                async with client.stream("GET", site.url + path, headers={b"X-Odd": b"\xff"}) as response:
                    assert b"".join([data async for data in response.aiter_raw()]) == sent
                entry = session.log[-1]
                assert (entry.phase, entry.status, entry.response.size) == ("agent", 200, len(sent))
                assert entry.response.body == kept and entry.model_dump_json()
            session.phase = "agent"
            for _ in range(45):
                session.phase = "agent"
                await client.get(f"{site.url}/long")
        assert sum(len(entry.response.body or "") for entry in session.log) <= log.MAX_KEPT_BYTES
        assert (session.log[-1].status, session.log[-1].response.body) == (200, None)


async def test_model_traffic_is_not_kept_and_a_handlers_errors_are_answers(open_gateway):
    async def handle(request, onward):
        if await request.read(1000) == b"crash":
            raise KeyError("oops")
        return Response(200, route="model", body=b"reply")

    gateway = open_gateway()
    session = gateway.session([Answers(handle)])
    async with client_for(gateway, session) as client:
        for body, status in [(b"x" * 2_000_000, 413), (b"crash", 502), (b"prompt", 200)]:
            assert (await client.post("https://api.acme.com", content=body)).status_code == status
    assert (session.log[-1].route, session.log[-1].request, session.log[-1].response) == ("model", None, None)


async def test_a_full_log_refuses_requests_and_drops_none(open_gateway):
    with Site(lambda visit: visit.reply()) as site:
        session = open_gateway().session([url_map({"api.acme.com": site.url})])
        async with connection_to(session, await look_up(session, "api.acme.com"), 80) as (reader, writer):

            async def get():
                writer.write(b"GET /%b HTTP/1.1\r\n\r\n" % (b"x" * 60_000))
                head = await reader.readuntil(b"\r\n\r\n")
                if b" 200 " not in head:
                    await reader.readline()
                return int(head.split()[1])

            statuses = [await get() for _ in range(140)]
            assert statuses[-1] == 429 and session.log[-1].error == log.FULL
            assert statuses.count(200) == len(site.requests) == len(session.log) - 1
            session.phase = "agent"
            assert await get() == 200 and session.log[-1].reached == "api.acme.com"
