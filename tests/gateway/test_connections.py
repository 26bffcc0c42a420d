import asyncio
import contextlib
import re
import select
import socket
import ssl
import subprocess
import sys

import httpx
import pytest
from standins.sites import (
    Site,
    client_for,
    company_authority,
    connection_to,
    eventually,
    look_up,
    raw_get,
    strict_context,
    unchecked_context,
    url_map,
)

from firegoat_ci.definitions.plan import NetworkPolicy
from firegoat_ci.gateway.wire import TcpWire

LOOPBACK = ["127.0.0.1"]


def test_a_quiet_run_imports_no_network_library():
    script = """
import sys
from firegoat_ci.definitions.plan import NetworkPolicy
from firegoat_ci.gateway.gateway import Gateway
gateway = Gateway(NetworkPolicy())
gateway.session([])
assert gateway.trust.count(b"BEGIN CERT") > 1 and gateway.trust.endswith(gateway.authority.pem)
print({"aiohttp", "h2", "dns", "httptools"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


async def test_other_hosts_pass_untouched_and_checked_hosts_are_read(open_gateway):
    with Site(tls="other.dev") as site:
        gateway = open_gateway({"other.dev": LOOPBACK}, allow=[f"other.dev:{site.port}"])
        session = gateway.session([url_map({"docs.acme.com": site.url})])
        theirs = ssl.create_default_context(cadata=company_authority().pem.decode())
        address = await look_up(session, "other.dev")
        reply = await raw_get(session, address, site.port, "other.dev", tls=theirs, server_name="other.dev")
        assert reply.endswith(b"ok")
        assert [(e.route, e.host, e.method) for e in session.log] == [("internet", "other.dev", None)]

        reading = gateway.session([], read=lambda host: host == "other.dev")
        async with client_for(gateway, reading) as client:
            assert (await client.post(f"{site.url}/v1?x=1", content="hi")).text == "ok"
        (entry,) = reading.log
        assert (entry.method, entry.target, entry.status, entry.reached) == ("POST", "/v1?x=1", 200, None)
        assert (entry.request.body, entry.response.body) == ("hi", "ok")
        assert gateway.names.resolver.asked.count("other.dev") == 1


@pytest.mark.parametrize("read", [False, True])
@pytest.mark.parametrize("closed", ["private", "sealed"])
async def test_a_refused_server_gets_no_connection(open_gateway, read, closed):
    with Site() as site:
        allow = [f"inner.dev:{site.port}"] if closed == "sealed" else []
        gateway = open_gateway({"inner.dev": LOOPBACK}, allow=allow)
        session = gateway.session([], read=lambda host: read, sealed=closed == "sealed")
        for address in (gateway.names.stand_in("inner.dev"), "127.0.0.1"):
            assert (await raw_get(session, address, site.port, "inner.dev")).startswith(b"HTTP/1.1 403")
            async with connection_to(session, address, site.port) as (reader, writer):
                writer.write(b"\0not http")
                with contextlib.suppress(ConnectionResetError):
                    assert await reader.read() == b""
        assert site.connections == 0
        assert [entry.route for entry in session.log] == ["blocked"] * 4


async def test_a_server_may_speak_first_and_each_side_may_half_close(open_gateway):
    async def greet(reader, writer):
        writer.write(b"SSH-2.0\r\n")
        writer.write((await reader.read()).upper())
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        session = open_gateway(allow=[f"127.0.0.1:{port}"]).session([], read=lambda host: True)
        async with connection_to(session, "127.0.0.1", port) as (reader, writer):
            assert await reader.readline() == b"SSH-2.0\r\n"
            writer.write(b"abc" * 300_000)
            writer.write_eof()
            assert await reader.read() == b"ABC" * 300_000
        assert [(entry.port, entry.error) for entry in session.log] == [(port, None)]


async def test_a_mapped_host_never_falls_back_to_production(open_gateway):
    with (
        Site(lambda v: v.reply("preview", content_type="image/png")) as preview,
        Site() as plain,
        Site(tls="www.acme.com") as secure,
    ):
        hosts = {"docs.acme.com": LOOPBACK, "www.acme.com": LOOPBACK}
        gateway = open_gateway(hosts, allow=[f"127.0.0.1:{plain.port}", f"127.0.0.1:{secure.port}"])
        session = gateway.session([url_map({"docs.acme.com": preview.url})])
        docs, www = await look_up(session, "docs.acme.com"), await look_up(session, "www.acme.com")

        def named(name):
            return {"tls": unchecked_context(), "server_name": name}

        for address, port, host, target, tls in [
            (docs, plain.port, "docs.acme.com", "/", {}),
            (docs, 80, "www.acme.com", "/", {}),
            (docs, 22, "DOCS.acme.com.:22", "/", named("Docs.Acme.Com.")),
            (docs, secure.port, "www.acme.com", "/", named("www.acme.com")),
            (www, plain.port, "Docs.Acme.Com.:80", "/", {}),
            (www, plain.port, "www.acme.com", "http://docs.acme.com/", {}),
            (www, secure.port, "www.acme.com", "/", named("docs.acme.com")),
            (www, secure.port, "docs.acme.com", "/", named("www.acme.com")),
            ("127.0.0.1", plain.port, "docs.acme.com", "/", {}),
            ("127.0.0.1", secure.port, "docs.acme.com", "/", named("")),
            ("127.0.0.1", 443, "docs.acme.com", "/", named("")),
        ]:
            reply = await raw_get(session, address, port, host, target, **tls)
            assert reply.endswith(b"preview"), (address, port, host, tls)
        async with connection_to(session, www, plain.port) as (reader, writer):
            writer.write(b"GET /www HTTP/1.1\r\nHost: www.acme.com\r\n\r\n")
            writer.write(b"GET / HTTP/1.1\r\nHost: docs.acme.com\r\nConnection: close\r\n\r\n")
            assert (await reader.read()).endswith(b"preview")
        async with connection_to(session, docs, plain.port) as (reader, writer):
            writer.write(b"\0not http")
            await eventually(lambda: session.log[-1].route == "blocked")
        assert [seen.target for seen in plain.requests + secure.requests] == ["/www"]


async def test_failed_handshakes_on_either_side_are_logged(open_gateway):
    with Site(tls="not-localhost") as site:
        gateway = open_gateway()
        session = gateway.session([url_map({"docs.acme.com": f"https://localhost:{site.port}"})])
        address = await look_up(session, "docs.acme.com")
        with pytest.raises(ssl.SSLCertVerificationError):
            await raw_get(
                session, address, 443, "", tls=ssl.create_default_context(), server_name="docs.acme.com"
            )
        await eventually(lambda: session.log)
        assert "TLS handshake" in session.log[0].error
        async with client_for(gateway, session) as client:
            assert (await client.get("https://docs.acme.com")).status_code == 502
        assert "certificate is not trusted" in session.log[1].error
        assert session.log[1].reached is None and site.requests == []


async def test_alpn_offers_no_http2_for_a_target_that_lacks_it(open_gateway):
    with Site(tls="localhost") as site:
        gateway = open_gateway()
        session = gateway.session([url_map({"docs.acme.com": site.url})])
        tls = {"tls": strict_context(gateway, ["h2", "http/1.1"]), "server_name": "docs.acme.com"}
        async with connection_to(session, await look_up(session, "docs.acme.com"), 443, **tls) as (_, writer):
            assert writer.get_extra_info("ssl_object").selected_alpn_protocol() == "http/1.1"


async def test_unusual_http1_clients_are_served(open_gateway):
    with Site(lambda visit: visit.stream([b"got ", visit.body or b"-"])) as site:
        session = open_gateway().session([url_map({"api.acme.com": site.url})])
        address = await look_up(session, "api.acme.com")
        async with connection_to(session, address, 80) as (reader, writer):
            for piece in (b"PO", b"ST / HT", b"TP/1.1\r\nExpect: 100-continue\r\nContent-Length: 3\r\n\r\n"):
                writer.write(piece)
                await asyncio.sleep(0.01)
            assert await reader.readuntil(b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
            writer.write(b"one")
            await reader.readuntil(b"one")
            writer.write(
                b"POST / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 3\r\n\r\ntwo"
            )
            writer.write(b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nthree\r\n0\r\n\r\n")
            writer.write(b"GET / HTTP/1.0\r\n\r\n")
            writer.write_eof()
            assert (await reader.read()).endswith(b"\r\n\r\ngot -")
        assert [seen.body for seen in site.requests] == [b"one", b"two", b"three", b""]

        for bad in (
            b"POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
            b"GET / HTTP/1.1\r\nX: " + b"x" * 140_000 + b"\r\n\r\n",
            b"GET / HTTP/1.1\r\nContent-Length: 0\r\nContent-Length: 1\r\n\r\n",
            b"CONNECT other.dev:443 HTTP/1.1\r\n\r\n",
        ):
            async with connection_to(session, address, 80) as (reader, writer):
                writer.write(bad)
                assert (await reader.readline()).startswith(b"HTTP/1.1 400")
        assert len(site.requests) == 4
        assert [entry.route for entry in session.log[4:]] == ["blocked"] * 4

        async with connection_to(session, address, 80) as (reader, writer):
            writer.write(
                "GET /?q=café HTTP/1.1\r\nX-Name: Zoë\r\n\r\nGET /next HTTP/1.1\r\n\r\n?\r\n".encode()
            )
            assert re.findall(rb"HTTP/1.1 (\d+)", await reader.read()) == [b"200", b"200", b"400"]
        assert [seen.target.encode("latin-1").decode() for seen in site.requests[4:]] == ["/?q=café", "/next"]


async def test_a_server_may_end_its_lines_loosely(open_gateway):
    reply = b"HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n2 \r\nhi\r\n0\r\n\r\n"
    with Site(lambda visit: visit.wfile.write(reply)) as site:
        session = open_gateway().session([url_map({"api.acme.com": site.url})])
        assert b"\r\nhi" in await raw_get(session, "127.0.0.1", 80, "api.acme.com")


async def test_a_refusal_is_read_though_the_server_hung_up_on_the_upload():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        _, wire = await asyncio.get_running_loop().create_connection(TcpWire, *listener.getsockname())
        with listener.accept()[0] as server:
            wire.write(b"an upload that is never read")
            server.sendall(b"413")
    for _ in range(1000):  # with no turn of the loop, in which the refusal would be read
        wire.write(b"more")
    assert await wire.read() == b"413"
    wire.abort()


async def test_a_client_that_connects_early_leaves_no_unread_entry(open_gateway):
    with Site() as site:
        session = open_gateway(allow=[f"127.0.0.1:{site.port}"]).session([], read=lambda host: True)
        async with connection_to(session, "127.0.0.1", site.port) as (reader, writer):
            await eventually(lambda: site.connections)
            writer.write(b"GET /late HTTP/1.1\r\n\r\n")
            await reader.readuntil(b"ok")
    assert [entry.target for entry in session.log] == ["/late"]


async def test_a_strangers_target_is_vetted_whenever_it_is_dialled(open_gateway):
    with Site(tls="pr.dev") as site:
        for allow, status in [((), 502), ((f"pr.dev:{site.port}",), 200)]:
            gateway = open_gateway({"pr.dev": LOOPBACK}, untrusted={site.url: NetworkPolicy(allow)})
            async with client_for(gateway, gateway.session([url_map({"a.acme.com": site.url})])) as client:
                reply = await client.get("https://a.acme.com")
            assert (reply.status_code, bool(site.connections)) == (status, bool(allow))
            assert "127.0.0.1" not in reply.text


async def test_what_one_client_leaves_on_a_connection_meets_no_other(open_gateway):
    async def ignore_bodies(reader, writer):
        with contextlib.suppress(asyncio.IncompleteReadError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n" + head[:3])
        ended.append(writer.close())

    ended = []
    async with await asyncio.start_server(ignore_bodies, "127.0.0.1", 0) as server:
        gateway = open_gateway()
        mapped = url_map({"api.acme.com": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"})
        async with (
            connection_to(gateway.session([mapped]), "127.0.0.1", 80) as (reader, writer),
            client_for(gateway, gateway.session([mapped])) as other,
        ):
            writer.write(b"PUT / HTTP/1.1\r\nHost: api.acme.com\r\nContent-Length: 4\r\n\r\nleft")
            await reader.readuntil(b"PUT")
            assert (await other.get("https://api.acme.com")).text == "GET"
        # An idle connection would hold up a server that takes one at a time.
        await eventually(lambda: len(ended) == 2)


async def test_a_clients_connection_is_kept_and_only_safe_requests_are_repeated(open_gateway):
    def answer(visit):
        visit.reply("ok")

    with Site(answer) as site:
        gateway, mapped = open_gateway(), url_map({"api.acme.com": site.url})

        def hang_up_once(visit):
            site.answer, visit.close_connection = answer, True

        async with client_for(gateway, gateway.session([mapped])) as client:
            for _ in range(3):
                await client.get("https://api.acme.com")
            assert site.connections == 1
            site.answer = hang_up_once
            assert (await client.get("https://api.acme.com")).status_code == 200
            site.answer = hang_up_once
            assert (await client.post("https://api.acme.com")).status_code == 502
        assert [seen.method for seen in site.requests].count("POST") == 1


async def test_https_proxy_applies_to_every_target_but_a_local_one(open_gateway, monkeypatch):
    def tunnel(visit):
        with socket.create_connection(("127.0.0.1", far.port)) as server:
            visit.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {server: visit.connection, visit.connection: server}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)
        visit.close_connection = True

    with Site(tls="localhost") as near, Site(tls="pr-1.dev") as far, Site(tunnel) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:pw@runner.internal:{proxy.port}")
        gateway = open_gateway({"runner.internal": LOOPBACK})
        session = gateway.session([url_map({"a.acme.com": near.url, "b.acme.com": "https://pr-1.dev"})])
        async with client_for(gateway, session) as client:
            assert (await client.get("https://a.acme.com")).text == "ok"
            assert gateway.names.resolver.asked == ["localhost"] and proxy.requests == []
            assert (await client.get("https://b.acme.com")).text == "ok"
        seen = proxy.requests[-1]
        assert (seen.target, seen.headers["Proxy-Authorization"]) == ("pr-1.dev:443", "Basic bWU6cHc=")


async def test_closing_a_session_ends_its_requests(open_gateway):
    with Site(lambda visit: visit.rfile.read()) as site:
        gateway = open_gateway()
        session = gateway.session([url_map({"api.acme.com": site.url})])
        async with client_for(gateway, session) as client:
            waiting = asyncio.create_task(client.get("https://api.acme.com"))
            await eventually(lambda: site.requests)
            await session.close()
            with pytest.raises(httpx.TransportError):
                await waiting
        (entry,) = session.log
        assert (entry.route, entry.status, entry.reached) == ("preview", None, None) and entry.error
