"""Streams, WebSockets and gRPC, through the url-map and through a host that a check names."""

import asyncio
import random
import socket
import ssl
import threading

import grpc
import pytest
import websockets
from standins.sites import (
    Site,
    client_for,
    company_authority,
    connection_to,
    door,
    look_up,
    strict_context,
    url_map,
)

from firegoat_ci.definitions.plan import Secret, Target
from firegoat_ci.gateway.tls import TlsWire
from firegoat_ci.gateway.wire import TcpWire, splice
from firegoat_ci.urlmap.preflight import preflight

HOST, KEY = "api.acme.com", "bypass-0123456789"


@pytest.fixture(params=["mapped", "mapped-tls", "read"])
async def route(request, open_gateway):
    """Leads to a plain server on loopback, through a TLS front where the route has one."""
    fronts = []

    async def lead(port, alpn=("http/1.1",)):
        if request.param != "mapped":
            fronts.append(await tls_front(port, HOST if request.param == "read" else "localhost", alpn))
            port = fronts[-1].sockets[0].getsockname()[1]
        gateway = open_gateway({HOST: ["127.0.0.1"]}, allow=[f"{HOST}:{port}"])
        if request.param == "read":
            return gateway, gateway.session([], read=lambda host: host == HOST), port
        url = f"{'https' if fronts else 'http'}://localhost:{port}"
        lead.map = url_map({HOST: Target(url=url, headers={"x-key": Secret("KEY")})}, KEY=KEY)
        return gateway, gateway.session([lead.map]), 443

    lead.map = None
    yield lead
    for front in fronts:
        front.close()


async def tls_front(port, name, alpn):
    tasks = set()

    async def serve(wire):
        secure = TlsWire(wire, company_authority().server_context(name, alpn))
        _, server = await asyncio.get_running_loop().create_connection(TcpWire, "127.0.0.1", port)
        try:
            await secure.handshake(20)
            await splice(secure, server)
        except (OSError, ssl.SSLError):
            pass
        finally:
            wire.close()
            server.close()

    class Accepted(TcpWire):
        def connection_made(self, transport):
            super().connection_made(transport)
            tasks.add(asyncio.create_task(serve(self)))

    return await asyncio.get_running_loop().create_server(Accepted, "127.0.0.1", 0)


async def test_each_event_arrives_before_the_next_is_sent(route):
    seen = threading.Semaphore(0)

    def events():
        for number in range(3):
            yield b"data: %d https\n\n" % number
            assert seen.acquire(timeout=20)

    with Site(lambda visit: visit.stream(events(), content_type="text/event-stream")) as site:
        gateway, session, port = await route(site.port)
        async with (
            client_for(gateway, session) as client,
            client.stream("GET", f"https://{HOST}:{port}") as reply,
        ):
            lines = [line async for line in reply.aiter_lines() if line or seen.release()]
    assert lines == [f"data: {number} https" for number in range(3)]
    assert session.log[0].response.body.count("data:") == 3


async def test_a_response_streams_while_the_request_still_does(route):
    async def echo(reader, writer):
        try:
            await reader.readuntil(b"\r\n\r\n")
        except asyncio.IncompleteReadError:  # the look at its ALPN
            return writer.close()
        writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        while data := await reader.read(65536):
            writer.write(data)
        return writer.close()

    server = await asyncio.start_server(echo, "127.0.0.1", 0)
    gateway, session, port = await route(server.sockets[0].getsockname()[1])
    tls = {"tls": strict_context(gateway), "server_name": HOST}
    async with connection_to(session, await look_up(session, HOST), port, **tls) as (reader, writer):
        writer.write(b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")
        await reader.readuntil(b"\r\n\r\n")
        for chunk in (b"4\r\none\n\r\n", b"4\r\ntwo\n\r\n", b"0\r\nX-Sum: 2\r\n\r\n"):
            writer.write(chunk)
            assert await reader.readexactly(len(chunk)) == chunk
    server.close()


async def test_websockets(route):
    async def talk(connection):
        key = connection.request.headers.get("x-key", "none")
        await connection.send([key[:3], key[3:]])
        async for message in connection:
            await connection.send(message)

    async with websockets.serve(talk, "127.0.0.1", 0, max_size=None) as server:
        gateway, session, port = await route(server.sockets[0].getsockname()[1])
        async with (
            door(session, await look_up(session, HOST), port) as local,
            websockets.connect(
                f"wss://{HOST}:{port}/live",
                sock=socket.create_connection(("127.0.0.1", local)),
                ssl=strict_context(gateway),
                max_size=None,
            ) as connection,
        ):
            assert await connection.recv() == ("*" * len(KEY) if route.map else "none")
            for message in ("ends like a secret: by", "x" * 300, bytes(range(256)) * 5000):
                await connection.send(message)
                assert await connection.recv() == message
            await (await connection.ping())
        assert connection.close_code == 1000
    assert (session.log[0].target, session.log[0].status) == ("/live", 101)


async def test_grpc(route):
    async def chat(messages, context):
        key = dict(context.invocation_metadata()).get("x-key", "none")
        context.set_trailing_metadata([("x-echo", key)])
        yield key.encode() * 20
        async for message in messages:
            yield message

    async def refuse(message, context):
        await context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")

    methods = {
        "Chat": grpc.stream_stream_rpc_method_handler(chat),
        "Refuse": grpc.unary_unary_rpc_method_handler(refuse),
    }
    handlers = [grpc.method_handlers_generic_handler("acme", methods)]
    server = grpc.aio.server(handlers=handlers, compression=grpc.Compression.Gzip)
    gateway, session, port = await route(server.add_insecure_port("127.0.0.1:0"), alpn=("h2",))
    await server.start()
    if route.map:
        await preflight(route.map, gateway)
    credentials = grpc.ssl_channel_credentials(gateway.authority.pem)
    options = [("grpc.ssl_target_name_override", HOST), ("grpc.enable_http_proxy", 0)]
    async with (
        door(session, await look_up(session, HOST), port) as local,
        grpc.aio.secure_channel(f"127.0.0.1:{local}", credentials, options) as channel,
    ):
        call, echo = channel.stream_stream("/acme/Chat")(), "*" * len(KEY) if route.map else "none"
        assert await call.read() == echo.encode() * 20
        for message in (b"ends like a secret: by", random.Random(1).randbytes(1_500_000)):
            await call.write(message)
            assert await call.read() == message
        await call.done_writing()
        assert await call.read() is grpc.aio.EOF and await call.code() == grpc.StatusCode.OK
        assert (await call.trailing_metadata())["x-echo"] == echo
        refusals = [channel.unary_unary("/acme/Refuse")(b"") for _ in range(5)]
        for refusal in refusals * 2:
            assert (await refusal.code(), await refusal.details()) == (
                grpc.StatusCode.NOT_FOUND,
                "no such thing",
            )
    await server.stop(None)
    assert [(entry.target, entry.status) for entry in session.log[:2]] == [
        ("/acme/Chat", 200),
        ("/acme/Refuse", 200),
    ]
